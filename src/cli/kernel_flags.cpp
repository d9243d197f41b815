#include "cli/kernel_flags.h"

#include "cli/errors.h"
#include "harness/numbers.h"
#include "harness/text.h"

#include <metalloid/library_file.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <vector>

namespace metalloid::cli {
namespace {

constexpr std::size_t kMaxNamesShown = 20;

Library load_library(const Device& device, const KernelFlags& flags) {
  if (!flags.include_dirs.empty() || !flags.defines.empty() || !flags.math.empty() || !flags.dialect.empty() ||
      flags.tf32 || flags.debug) {
    refuse("{} is a library file, whose -I, -D, --math, --dialect, --tf32 and --debug were fixed when it was written",
           flags.file);
  }
  try {
    return device.load(flags.file);
  } catch (const ArgumentError& error) {
    fail("{}", error.what());
  }
}

}  // namespace

CompileOptions compile_options(const KernelFlags& flags) {
  static const std::map<std::string, MathMode> kMathModes = {
      {"", MathMode::safe}, {"safe", MathMode::safe}, {"relaxed", MathMode::relaxed}, {"fast", MathMode::fast}};
  CompileOptions options = {.include_dirs = {flags.include_dirs.begin(), flags.include_dirs.end()},
                            .math = kMathModes.at(flags.math),
                            .dialect = flags.dialect == "native" ? Dialect::native : Dialect::portable,
                            .tf32 = flags.tf32,
                            .debug = flags.debug};
  for (const std::string& define : flags.defines) {
    const std::size_t equals = define.find('=');
    options.defines[define.substr(0, equals)] = equals == std::string::npos ? "1" : define.substr(equals + 1);
  }
  return options;
}

Source read_source(const std::string& path) {
  try {
    return Source::from_file(path);
  } catch (const ArgumentError& error) {
    fail("{}", error.what());
  }
}

std::optional<Size3> parse_size(std::string_view flag, std::string_view text) {
  if (text.empty()) return std::nullopt;
  std::vector<std::uint32_t> extents;
  for (const std::string_view extent : split(text, ',')) {
    extents.push_back(static_cast<std::uint32_t>(
        parse_count(extent, fmt::format("{} X[,Y,Z]", flag), std::numeric_limits<std::uint32_t>::max())));
  }
  if (extents.size() > 3) refuse("{} takes at most three numbers, not '{}'", flag, text);
  extents.resize(3, 1);
  return Size3{extents[0], extents[1], extents[2]};
}

Constants parse_constants(const KernelFlags& flags) {
  Constants constants;
  for (const std::string& text : flags.constants) {
    const auto [name, value] = split_assignment("--constant", text);
    std::vector<Number> components;
    for (const std::string_view component : split(value, ',')) components.push_back(parse_number(component, name));
    if (!constants.emplace(name, ConstantValue(components)).second) refuse("--constant {} is given twice", name);
  }
  return constants;
}

void begin_compiling(const Worker& worker, const std::string& what, const KernelFlags& flags) {
  if (!(flags.timeout >= 0)) refuse("--timeout takes a number of seconds, not {}", flags.timeout);
  worker.step("compiling " + what, flags.timeout);
}

void print_warnings(const std::vector<Diagnostic>& warnings) {
  for (const Diagnostic& warning : warnings) fmt::print(stderr, "{}\n", to_string(warning));
}

Library compile_file(const Worker& worker, const Device& device, const KernelFlags& flags) {
  begin_compiling(worker, flags.file, flags);
  if (is_library_file(flags.file)) return load_library(device, flags);
  Library library = device.compile(read_source(flags.file), compile_options(flags));
  print_warnings(library.warnings());
  return library;
}

std::string choose_kernel(const Library& library, const KernelFlags& flags) {
  if (!flags.kernel.empty()) return flags.kernel;
  std::vector<std::string> names = library.kernel_names();
  if (names.size() == 1) return names.front();
  if (names.empty()) fail("{} has no kernel; a template needs an explicit instantiation", flags.file);
  const std::size_t count = names.size();
  names.resize(std::min(count, kMaxNamesShown));
  refuse("{} has {} kernels, so name one with --kernel: {}{}", flags.file, count, fmt::join(names, ", "),
         count > names.size() ? ", ..." : "");
}

void print_json(const Json& json) { fmt::print("{}\n", json.dump(-1, ' ', false, Json::error_handler_t::replace)); }

}  // namespace metalloid::cli
