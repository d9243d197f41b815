#include "tensor/builtin_kernels.h"

#include "core/embedded.h"

#include <metalloid/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace metalloid {
/// The build defines it (cmake/Embed.cmake).
std::span<const EmbeddedFile> builtin_kernel_files();
}  // namespace metalloid

namespace metalloid::tensor {
namespace {

void append(std::string& text, const std::string& path, std::set<std::string>& included) {
  constexpr std::string_view kInclude = "#include \"";
  if (!included.insert(path).second) return;
  const auto files = builtin_kernel_files();
  const auto file = std::ranges::find(files, path, &EmbeddedFile::path);
  if (file == files.end()) throw InternalError(fmt::format("there is no built-in file '{}'", path));

  const auto mark = [&](int number) { text += fmt::format("#line {} \"kernels/{}\"\n", number, path); };
  mark(1);
  std::string_view rest = file->text;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with(kInclude)) {
      const std::string_view name = line.substr(kInclude.size(), line.rfind('"') - kInclude.size());
      append(text, (std::filesystem::path(path).parent_path() / name).lexically_normal().string(), included);
      mark(number + 1);
    } else {
      text.append(line == "#pragma once" ? "" : line).push_back('\n');
    }
  }
}

}  // namespace

std::string builtin_text(std::span<const std::string_view> paths) {
  std::string text;
  std::set<std::string> included;
  for (const std::string_view path : paths) append(text, std::string(path), included);
  return text;
}

}  // namespace metalloid::tensor
