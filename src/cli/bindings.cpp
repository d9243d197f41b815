#include "cli/bindings.h"

#include "cli/errors.h"
#include "cli/listing.h"
#include "harness/numbers.h"
#include "harness/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <system_error>

namespace metalloid::cli {
namespace {

constexpr std::size_t kMaxRank = 32;

/// Everything that the command line says about one buffer argument.
struct Request {
  bool output = false;
  std::string file;
  // At most one of these three is set.
  std::optional<ValueBuilder> values;
  std::optional<Contents> contents;
  const ArgumentInfo* same_as = nullptr;
};

bool is_inline_json(std::string_view text) { return text.starts_with('{') || text.starts_with('['); }

bool is_array_file(std::string_view text) {
  if (is_inline_json(text) || has_extension(text, ".json")) return false;
  return has_extension(text, ".npy") || has_extension(text, ".npz") || text.find('/') != std::string_view::npos;
}

Json read_json_file(const std::string& path) {
  try {
    std::ifstream file(path);
    if (!file) fail("{}", std::generic_category().message(errno));
    return parse_json(std::string(std::istreambuf_iterator<char>(file), {}));
  } catch (const std::runtime_error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

Json read_values(std::string_view name, std::string_view text) {
  if (has_extension(text, ".json")) return read_json_file(std::string(text));
  if (!is_inline_json(text)) return split(text, ',');
  try {
    return parse_json(text);
  } catch (const Error& error) {
    refuse("the value of {} is not valid JSON: {}", name, error.what());
  }
}

/// What comes before the first colon, which is removed from `text` with it.
std::string_view take_until_colon(std::string_view& text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  return std::exchange(text, text.substr(std::min(colon + 1, text.size()))).substr(0, colon);
}

/// Where `:OUT.npy` starts in the value of --inout. File names and JSON may have colons of their own.
std::size_t find_output_file(std::string_view text) {
  for (const std::string_view ending : {".npy:", ".json:", "}:", "]:"}) {
    if (const std::size_t at = text.find(ending); at != std::string_view::npos) return at + ending.size() - 1;
  }
  std::error_code unusable;
  return is_inline_json(text) || std::filesystem::exists(text, unusable) ? std::string_view::npos : text.find(':');
}

class Reader {
 public:
  explicit Reader(const KernelInfo& kernel) : kernel_(&kernel) {}

  void in(std::string_view text) {
    const auto [target, value] = split_assignment("--in", text);
    input(target, value);
  }

  void inout(std::string_view text) {
    const auto [target, value] = split_assignment("--inout", text);
    const std::size_t colon = find_output_file(value);
    Request& request = input(target, value.substr(0, colon));
    if (request.same_as != nullptr) refuse("--inout {}: use --in for an argument that shares a buffer", text);
    set_output(request, colon == std::string_view::npos ? "" : value.substr(colon + 1), text);
  }

  void out(std::string_view text) {
    auto [name, rest] = split_assignment("--out", text);
    const ArgumentInfo& argument = find_buffer(name);
    npy::Shape shape;
    for (const std::string_view extent : split(take_until_colon(rest), 'x')) {
      shape.push_back(parse_count(extent, fmt::format("--out {} must start with a shape such as 4x8", text)));
    }
    if (shape.size() > kMaxRank) refuse("--out {} has over {} dimensions", name, kMaxRank);
    std::string_view after_dtype = rest;
    const std::optional<DType> dtype = parse_dtype(take_until_colon(after_dtype));

    Request& request = claim(argument);
    set_output(request, dtype ? after_dtype : rest, text);
    request.contents = contents_of_zeros(argument, shape, dtype);
  }

  void threadgroup_memory(std::string_view text) {
    const auto [name, bytes] = split_assignment("--threadgroup-memory", text);
    const ArgumentInfo& argument = find(name, /*threadgroup=*/true);
    if (lengths_.contains(&argument)) refuse("{} is given twice", argument.name);
    lengths_[&argument] = parse_count(bytes, fmt::format("--threadgroup-memory {}", name));
  }

  Bindings finish() && {
    require_all();
    std::multimap<const ArgumentInfo*, const ArgumentInfo*> sharers;
    for (const auto& [argument, request] : requests_) {
      if (request.same_as != nullptr) sharers.emplace(owner(argument), argument);
    }
    Bindings bindings = {{}, {lengths_.begin(), lengths_.end()}};
    for (auto& [argument, request] : requests_) {
      if (request.values)
        request.contents = contents_of_values(*argument, std::move(*request.values).finish("--in {}=0"));
      if (!request.contents) continue;
      Binding binding = {{argument}, std::move(*request.contents), request.output, request.file};
      for (auto [it, end] = sharers.equal_range(argument); it != end; ++it) binding.arguments.push_back(it->second);
      if (binding.output && !binding.writable()) {
        refuse("the kernel only reads `{}`, so it is no output; give it with --in", declaration(*argument));
      }
      bindings.buffers.push_back(std::move(binding));
    }
    return bindings;
  }

 private:
  /// By name, or else by binding index.
  const ArgumentInfo& find(std::string_view name, bool threadgroup) const {
    std::vector<std::string> names;
    for (const ArgumentInfo& argument : kernel_->arguments) {
      const bool right_kind = (argument.space == AddressSpace::threadgroup) == threadgroup;
      if (right_kind && (name == argument.name || name == fmt::to_string(argument.index))) return argument;
      if (name == argument.name) refuse("`{}` is given with {}", declaration(argument), flag_for(argument));
      names.push_back(argument.name);
    }
    refuse("kernel '{}' has no argument '{}'; it takes {}", kernel_->name, name,
           names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")));
  }

  const ArgumentInfo& find_buffer(std::string_view name) const { return find(name, /*threadgroup=*/false); }

  static std::string flag_for(const ArgumentInfo& argument) {
    const std::string& name = argument.name;
    if (argument.space == AddressSpace::threadgroup) return fmt::format("--threadgroup-memory {}=BYTES", name);
    if (argument.writable) return fmt::format("--out {0}=SHAPE, --inout {0}=VALUE or --in {0}=VALUE", name);
    return fmt::format("--in {}=VALUE", name);
  }

  /// For the flag that gives the whole argument, which comes before any that change a part.
  Request& claim(const ArgumentInfo& argument) {
    const auto [entry, added] = requests_.try_emplace(&argument);
    if (!added) refuse("{} is given twice, or as a whole after one of its parts", argument.name);
    return entry->second;
  }

  Request& input(std::string_view target, std::string_view value) {
    const std::size_t path_start = std::min(target.find_first_of(".["), target.size());
    const ArgumentInfo& argument = find_buffer(target.substr(0, path_start));
    const std::string_view path = target.substr(path_start);
    Request& request = path.empty() ? claim(argument) : requests_[&argument];
    const bool takes_values = !value.starts_with('@') && !is_array_file(value);
    if (!path.empty() && (!takes_values || request.contents || request.same_as != nullptr)) {
      refuse("{}: a part of an argument takes values or JSON, and only if the rest does too", target);
    }
    if (takes_values) {
      if (!request.values) request.values.emplace(argument);
      request.values->assign(path, read_values(target, value));
    } else if (value.starts_with('@')) {
      request.same_as = &find_buffer(value.substr(1));
    } else {
      request.contents = contents_of_array(argument, npy::read(value), std::string(value));
    }
    return request;
  }

  static void set_output(Request& request, std::string_view file, std::string_view text) {
    if (!file.empty() && !has_extension(file, ".npy")) {
      refuse("'{}' in {} is neither a dtype such as float32 nor a file that ends in .npy", file, text);
    }
    request.output = true;
    request.file = file;
  }

  void require_all() const {
    std::string missing;
    for (const ArgumentInfo& argument : kernel_->arguments) {
      if (requests_.contains(&argument) || lengths_.contains(&argument)) continue;
      missing += fmt::format("\n  {}: give {}", declaration(argument), flag_for(argument));
    }
    if (!missing.empty()) refuse("missing arguments of kernel '{}':{}", kernel_->name, missing);
  }

  /// Follows `@` to the argument that has the contents.
  const ArgumentInfo* owner(const ArgumentInfo* argument) const {
    for (std::size_t hops = 0; hops < requests_.size(); ++hops) {
      const ArgumentInfo* next = requests_.at(argument).same_as;
      if (next == nullptr) return argument;
      argument = next;
    }
    refuse("{} shares a buffer with itself, and so has no contents", argument->name);
  }

  const KernelInfo* kernel_;
  // The keys point into one vector, so these are in the order of the signature.
  std::map<const ArgumentInfo*, Request> requests_;
  std::map<const ArgumentInfo*, std::size_t> lengths_;
};

}  // namespace

bool Binding::writable() const { return std::ranges::any_of(arguments, &ArgumentInfo::writable); }

Bindings read_bindings(const KernelInfo& kernel, const RunFlags& flags) {
  Reader reader(kernel);
  for (const std::string& text : flags.out) reader.out(text);
  for (const std::string& text : flags.inout) reader.inout(text);
  for (const std::string& text : flags.in) reader.in(text);
  for (const std::string& text : flags.threadgroup_memory) reader.threadgroup_memory(text);
  return std::move(reader).finish();
}

}  // namespace metalloid::cli
