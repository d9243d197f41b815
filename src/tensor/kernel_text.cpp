#include "tensor/kernel_text.h"

#include "tensor/builtin_kernels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

namespace metalloid::tensor {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kMaxPortableBuffers = 31;

constexpr std::array kVectorBuiltins = {"dispatch_threads_per_threadgroup"sv,
                                        "grid_origin"sv,
                                        "grid_size"sv,
                                        "thread_position_in_grid"sv,
                                        "thread_position_in_threadgroup"sv,
                                        "threadgroup_position_in_grid"sv,
                                        "threadgroups_per_grid"sv,
                                        "threads_per_grid"sv,
                                        "threads_per_threadgroup"sv};
constexpr std::array kScalarBuiltins = {"dispatch_quadgroups_per_threadgroup"sv,
                                        "dispatch_simdgroups_per_threadgroup"sv,
                                        "quadgroup_index_in_threadgroup"sv,
                                        "quadgroups_per_threadgroup"sv,
                                        "simdgroup_index_in_threadgroup"sv,
                                        "simdgroups_per_threadgroup"sv,
                                        "thread_execution_width"sv,
                                        "thread_index_in_quadgroup"sv,
                                        "thread_index_in_simdgroup"sv,
                                        "thread_index_in_threadgroup"sv,
                                        "threads_per_simdgroup"sv};

// A part of a name, and the file that a text with it needs.
constexpr auto kHelpers = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Limits", "custom/numbers.h"},
    {"log1p", "custom/numbers.h"},
    {"elem_to_loc", "custom/offsets.h"},
    {"LoopedElemToLoc", "custom/offsets.h"},
    {"ReversedInput", "custom/offsets.h"},
    {"shuffle", "custom/shuffles.h"},
    {"bf", "custom/bfloat.h"},
    {"complex64", "custom/complex.h"},
});

// Keywords, and the types that a signature is written with. A space is on each side of every word.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t class compl const"
    " const_cast constant constexpr continue decltype default delete device do double dynamic_cast else enum explicit"
    " export extern false float for fragment friend goto if inline int kernel long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast return short signed sizeof"
    " static static_assert static_cast struct switch template this thread thread_local threadgroup throw true try"
    " typedef typeid typename union unsigned using vertex virtual void volatile wchar_t while xor xor_eq"
    " atomic half uint uint3 int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t float16_t bfloat16_t"
    " complex64_t ";

bool occurs(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_character(char c) { return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

bool is_identifier(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_word_character);
}

std::string_view type_name(DType dtype) {
  static constexpr std::array kNames = {"bool",       "int8_t",   "uint8_t", "int16_t",    "uint16_t",
                                        "int32_t",    "uint32_t", "int64_t", "uint64_t",   "float16_t",
                                        "bfloat16_t", "float",    "double",  "complex64_t"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

/// The names that a kernel's signature declares.
class Names {
 public:
  explicit Names(const KernelDefinition& definition) : kernel_(definition.name) {
    for (const std::string_view name : kVectorBuiltins) owners_.emplace(name, "a built-in");
    for (const std::string_view name : kScalarBuiltins) owners_.emplace(name, "a built-in");
    for (const std::string& name : definition.input_names) add("input_names", name);
    for (const std::string& name : definition.output_names) add("output_names", name);
  }

  void add(std::string_view argument, const std::string& name) {
    const auto refuse = [&](std::string_view reason) {
      throw ArgumentError(fmt::format("metal_kernel '{}': '{}' in {} {}", kernel_, name, argument, reason));
    };
    if (!is_identifier(name)) refuse("is not an identifier");
    if (occurs(kReserved, " " + name + " ")) refuse("is a reserved word, not an identifier");
    const auto [entry, is_new] = owners_.emplace(name, fmt::format("in {}", argument));
    if (!is_new) refuse(fmt::format("is already {}", entry->second));
  }

  /// A name that is made from an input's.
  void add_derived(const std::string& input, std::string_view suffix) {
    const auto [entry, is_new] = owners_.emplace(input + std::string(suffix), fmt::format("made from '{}'", input));
    if (is_new) return;
    throw ArgumentError(fmt::format("metal_kernel '{}': '{}' {} is also the name of a property of input '{}'", kernel_,
                                    entry->first, entry->second, input));
  }

 private:
  std::string_view kernel_;
  std::map<std::string, std::string> owners_;
};

/// Whether each use of the name, outside comments, is `name[`.
bool is_only_indexed(std::string_view text, std::string_view name) {
  while (!text.empty()) {
    std::size_t length = 1;
    if (text.starts_with("//")) {
      length = text.find('\n');
    } else if (text.starts_with("/*")) {
      length = std::min(text.find("*/", 2), text.size()) + 2;
    } else if (is_word_character(text[0]) || text[0] == '.') {
      // A member, as in `position.x`, takes its dot with it.
      length = std::find_if_not(text.begin() + 1, text.end(), is_word_character) - text.begin();
      const std::size_t next = text.find_first_not_of(" \t\r\n", length);
      if (text.substr(0, length) == name && (next == std::string_view::npos || text[next] != '[')) return false;
    }
    text.remove_prefix(std::min(length, text.size()));
  }
  return true;
}

std::string source_name(const KernelDefinition& definition) { return definition.name + ".source"; }

class Writer {
 public:
  Writer(const KernelDefinition& definition, const CallTypes& types)
      : definition_(definition), types_(types), names_(definition), entry_("custom_kernel_" + definition.name) {}

  KernelText write() {
    for (const TemplateArgument& argument : types_.templates) add_template(argument);
    for (std::size_t i = 0; i < types_.inputs.size(); ++i) add_input(definition_.input_names[i], types_.inputs[i]);
    for (std::size_t i = 0; i < types_.outputs.size(); ++i) add_output(definition_.output_names[i], types_.outputs[i]);
    for (std::string& parameter : offset_parameters_) add_buffer(std::move(parameter));
    if (is_portable() && parameters_.size() > kMaxPortableBuffers) {
      refuse(fmt::format("its inputs, their shapes and its outputs take {} buffers, over the limit of {}",
                         parameters_.size(), kMaxPortableBuffers));
    }
    add_builtins("uint3", kVectorBuiltins);
    add_builtins("uint", kScalarBuiltins);

    // The blank lines end a last line that has a backslash.
    std::string text;
    if (!definition_.header.empty()) {
      text = fmt::format("#line 1 \"{}.header\"\n{}\n\n", definition_.name, definition_.header);
    }
    text += fmt::format("#line 1 \"{}.signature\"\n", definition_.name);
    if (!template_values_.empty()) text += fmt::format("template <{}>\n", fmt::join(template_parameters_, ", "));
    const std::string function = template_values_.empty() ? entry_ : "custom_kernel_" + definition_.name;
    text += fmt::format("[[kernel]] void {}(\n    {}) {{\n{}#line 1 \"{}\"\n{}\n\n}}\n", function,
                        fmt::join(parameters_, ",\n    "), prologue_, source_name(definition_), definition_.source);
    if (!template_values_.empty()) {
      text += fmt::format("template [[host_name(\"{0}\")]] [[kernel]] decltype({1}<{2}>) {1}<{2}>;\n", entry_, function,
                          fmt::format("{}", fmt::join(template_values_, ", ")));
    }
    return {entry_, preamble_for(text), text};
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    throw ArgumentError(fmt::format("metal_kernel '{}': {}", definition_.name, reason));
  }

  bool is_portable() const { return definition_.options.dialect == Dialect::portable; }

  std::string_view checked_type(std::string_view role, std::string_view name, DType dtype) {
    const bool is_software = dtype == DType::float64 && is_portable();
    if (is_software && !occurs(definition_.header, "metalloid/float64.h")) {
      refuse(
          fmt::format("{} '{}' is float64, but Metal has no double: convert it to float32, or put "
                      "#include <metalloid/float64.h> in the header",
                      role, name));
    }
    entry_.append("_").append(type_name(dtype));
    return is_software ? "metalloid::float64" : type_name(dtype);
  }

  void add_buffer(std::string declaration) {
    parameters_.push_back(std::move(declaration) + fmt::format(" [[buffer({})]]", parameters_.size()));
  }

  void add_template(const TemplateArgument& argument) {
    names_.add("template", argument.name);
    std::string_view kind = "typename";
    if (const auto* dtype = std::get_if<DType>(&argument.value)) {
      template_values_.emplace_back(checked_type("template argument", argument.name, *dtype));
    } else {
      const auto* flag = std::get_if<bool>(&argument.value);
      kind = flag != nullptr ? "bool" : "int";
      std::string value = flag != nullptr ? fmt::to_string(*flag) : fmt::to_string(std::get<1>(argument.value));
      template_values_.push_back(value);
      std::ranges::replace(value, '-', 'n');
      entry_ += "_" + value;
    }
    template_parameters_.push_back(fmt::format("{} {}", kind, argument.name));
  }

  void add_input(const std::string& name, const InputType& input) {
    const std::string_view type = checked_type("input", name, input.dtype);
    if (input.passing == Passing::reference) {
      entry_ += "s";
      add_buffer(fmt::format("const constant {}& {}", type, name));
      return;
    }
    if (input.passing == Passing::constant) entry_ += "c";
    const std::string pointer =
        fmt::format("const {} {}*", input.passing == Passing::device ? "device" : "constant", type);
    if (input.reversed) {
      entry_ += "r";
      add_buffer(fmt::format("{} metalloid_lowest_{}", pointer, name));
      offset_parameters_.push_back("const constant int64_t& metalloid_first_" + name);
      const bool wraps = input.short_offsets && is_only_indexed(definition_.source, name);
      prologue_ += fmt::format("  {0} {1} = {{metalloid_lowest_{1} + metalloid_first_{1}}};\n",
                               wraps ? fmt::format("const ReversedInput<{}>", pointer) : pointer, name);
    } else {
      add_buffer(fmt::format("{} {}", pointer, name));
    }

    const auto add_property = [&](std::string_view declaration, std::string_view suffix) {
      names_.add_derived(name, suffix);
      add_buffer(fmt::format("const constant {} {}{}", declaration, name, suffix));
    };
    const LayoutArguments wanted = layout_arguments(definition_, name);
    if (wanted.shape) add_property("int*", "_shape");
    if (wanted.strides) add_property("int64_t*", "_strides");
    if (wanted.ndim) add_property("int&", "_ndim");
  }

  void add_output(const std::string& name, DType dtype) {
    const std::string_view type = checked_type("output", name, dtype);
    if (!definition_.atomic_outputs) {
      add_buffer(fmt::format("device {}* {}", type, name));
      return;
    }
    const bool has_atomic =
        size_of(dtype) >= 4 ? dtype <= (is_portable() ? DType::float32 : DType::float64) : dtype == DType::boolean;
    if (!has_atomic) {
      refuse(fmt::format("output '{}' is {}, but with atomic_outputs it must be float32, int32, uint32, uint64 or bool",
                         name, to_string(dtype)));
    }
    add_buffer(fmt::format("device atomic<{}>* {}", type, name));
  }

  void add_builtins(std::string_view type, std::span<const std::string_view> names) {
    for (const std::string_view name : names) {
      if (occurs(definition_.source, name)) parameters_.push_back(fmt::format("{0} {1} [[{1}]]", type, name));
    }
  }

  /// Leaves out what the text cannot reach, as that would be a large share of a small kernel's compilation.
  std::string preamble_for(std::string_view text) const {
    const bool has_unseen_text = occurs(text, "include") || !definition_.options.defines.empty();
    std::vector<std::string_view> paths = {"custom/helpers.h"};
    for (const auto& [word, path] : kHelpers) {
      if (has_unseen_text || occurs(text, word)) paths.push_back(path);
    }
    return builtin_text(paths);
  }

  const KernelDefinition& definition_;
  const CallTypes& types_;
  Names names_;
  std::string entry_;
  std::vector<std::string> template_parameters_;
  std::vector<std::string> template_values_;
  std::vector<std::string> parameters_;
  std::vector<std::string> offset_parameters_;
  std::string prologue_;
};

/// The last line that is not blank, as a place.
Diagnostic end_of(std::string file, std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  const std::string_view line = text.substr(text.rfind('\n') + 1);
  return {.file = std::move(file),
          .line = static_cast<std::uint32_t>(std::ranges::count(text, '\n') + 1),
          .column = static_cast<std::uint32_t>(line.size() + 1),
          .message = {},
          .source_line = std::string(line)};
}

void move_to(Diagnostic& message, const Diagnostic& place) {
  message.file = place.file;
  message.line = place.line;
  message.column = place.column;
  message.source_line = place.source_line;
}

}  // namespace

LayoutArguments layout_arguments(const KernelDefinition& definition, const std::string& input) {
  return {occurs(definition.source, input + "_shape"), occurs(definition.source, input + "_strides"),
          occurs(definition.source, input + "_ndim")};
}

void check_names(const KernelDefinition& definition) {
  if (!is_identifier(definition.name)) {
    throw ArgumentError(fmt::format("metal_kernel: the name '{}' is not an identifier", definition.name));
  }
  if (definition.output_names.empty()) {
    throw ArgumentError(fmt::format("metal_kernel '{}': output_names is empty", definition.name));
  }
  const Names checked(definition);
}

KernelText write_kernel(const KernelDefinition& definition, const CallTypes& types) {
  return Writer(definition, types).write();
}

CompileError blame_user(const CompileError& error, const KernelDefinition& definition, const CallTypes& types) {
  const Diagnostic body_end = end_of(source_name(definition), definition.source);
  const auto follows_body = [&](const Diagnostic& at) { return at.file == body_end.file && at.line > body_end.line; };
  const auto is_in_signature = [&](const Diagnostic& at) { return at.file == definition.name + ".signature"; };
  const auto is_ours = [&](const Diagnostic& at) {
    return follows_body(at) || is_in_signature(at) || at.file.starts_with("kernels/custom/");
  };

  std::vector<Diagnostic> messages;
  std::size_t last_error = 0;
  for (const Diagnostic& message : error.diagnostics()) {
    if (message.severity != Diagnostic::Severity::note || messages.empty()) {
      last_error = messages.size();
      messages.push_back(message);
    } else if (!is_ours(message) && is_ours(messages[last_error])) {
      move_to(messages[last_error], message);
    } else if (!follows_body(message)) {
      messages.push_back(message);
    }
  }
  for (Diagnostic& message : messages) {
    if (follows_body(message)) move_to(message, body_end);
    // The names have been checked, so only the header can have broken the signature.
    if (is_in_signature(message) && message.severity == Diagnostic::Severity::error && !definition.header.empty()) {
      message.message += " (in the kernel's signature, which follows the header: is something here left open?)";
      move_to(message, end_of(definition.name + ".header", definition.header));
    }
  }

  // A body that works for large inputs can fail for small ones, which is hard to guess.
  for (std::size_t i = 0; i < types.inputs.size(); ++i) {
    const std::string& name = definition.input_names[i];
    const auto concerns_input = [&](const Diagnostic& message) {
      return occurs(message.message, "constant") && occurs(message.source_line, name);
    };
    if (types.inputs[i].passing == Passing::device || std::ranges::none_of(messages, concerns_input)) continue;
    messages.push_back({.severity = Diagnostic::Severity::note,
                        .file = body_end.file,
                        .message = fmt::format("input '{}' has {}", name,
                                               types.inputs[i].passing == Passing::reference
                                                   ? "no dimensions, so it is a value and not a pointer"
                                                   : "fewer than 8 elements, so it is in constant memory"),
                        .source_line = {}});
  }
  return CompileError(std::move(messages));
}

}  // namespace metalloid::tensor
