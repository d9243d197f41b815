#include "source/flatten.h"

#include "core/embedded.h"
#include "source/directives.h"

#include <metalloid/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace metalloid {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxFlattenedBytes = 64 << 20;
constexpr std::size_t kMaxIncludeDepth = 200;
/// How often a header with no guard may be open at once. Only its conditions end such a cycle.
constexpr int kMaxSelfInclusion = 4;
constexpr int kMaxMacroHops = 16;
/// How the names start of the headers in msl/ that any compiler can take, and that only ours has.
constexpr std::string_view kPortableHeaders = "metalloid/float64";

bool opens_conditional(const Directive& directive) {
  return directive.name == "if" || directive.name == "ifdef" || directive.name == "ifndef";
}

bool starts_branch(const Directive& directive) {
  return directive.name == "else" || directive.name.starts_with("elif");
}

bool is_include(const Directive& directive) {
  return directive.name == "include" || directive.name == "include_next" || directive.name == "import";
}

bool is_pragma_once(const Directive& directive) { return directive.name == "pragma" && directive.operand == "once"; }

/// X, if the text is all inside `#ifndef X`, `#define X` and `#endif`.
std::string find_guard(const ScannedText& text) {
  const std::vector<Directive>& directives = text.directives;
  if (!text.is_enclosed || directives.size() < 3 || directives[1].name != "define") return {};
  std::string guard(first_word(directives[1].operand));
  std::string test = directives[0].name + directives[0].operand;
  std::erase_if(test, [](char c) { return c == ' ' || c == '(' || c == ')'; });
  if (test != "ifndef" + guard && test != "if!defined" + guard) return {};
  if (directives[1].operand != guard && directives[1].operand != guard + " 1") return {};
  int depth = 0;
  for (const Directive& directive : directives) {
    if (opens_conditional(directive)) ++depth;
    if (depth == 1 && starts_branch(directive)) return {};
    if (directive.name == "endif" && --depth == 0) return &directive == &directives.back() ? guard : "";
  }
  return {};
}

/// Without a byte order mark, and with every line ended by "\n".
std::string plain_lines(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string lines;
  for (std::size_t i = 0; i < text.size(); ++i) {
    lines += text[i] == '\r' ? '\n' : text[i];
    if (text.substr(i).starts_with("\r\n")) ++i;
  }
  // The second newline ends a last line that has a backslash.
  return lines + "\n\n";
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = c != '"' && c != '\\' && static_cast<unsigned char>(c) >= ' ';
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

/// One file, however its path is spelled.
struct File {
  std::size_t number = 0;
  std::string text;
  std::vector<Directive> directives;
  std::string guard;
  /// Whether a `#pragma once` or an `#import` may have closed it.
  bool may_be_once = false;
  /// Whether its `#pragma once` is outside every condition.
  bool is_once = false;
  int times_open = 0;
};

/// Where a file was found.
struct Header {
  File* file = nullptr;
  std::string path;
  /// The folder of the include path at which `#include_next` goes on.
  std::size_t next_folder = 0;
  bool is_ours = false;
};

struct HeaderName {
  std::string name;
  bool quoted = false;
};

/// What the directives so far may have made of a macro.
struct Macro {
  std::set<std::string> bodies;
  /// Null stands for the options.
  std::set<const File*> definers;
  bool was_undefined = false;
};

class Flattener {
 public:
  Flattener(SourceFiles& files, const CompileOptions& options) : sources_(files), folders_(options.include_dirs) {
    for (const auto& [name, value] : options.defines) macros_[name] = {.bodies = {value}, .definers = {nullptr}};
  }

  std::string run() && {
    const std::string path = sources_.main().path.string();
    write_file({.file = &file_at(path, sources_.main().text), .path = path});
    return std::move(result_);
  }

 private:
  /// One branch of a conditional, or all that is outside them.
  struct Branch {
    /// The files that have surely been entered when the preprocessor gets here. Passing over those that have guards
    /// keeps the text from growing with the number of ways to reach a header.
    std::set<const File*> entered;
    bool is_guard = false;
    /// The size of `result_` after the last `#line` before the conditional.
    std::size_t marker = 0;
  };

  /// The state of one copy of a file.
  struct Copy {
    Header header;
    /// As `#line` spells it.
    std::string name;
    std::size_t line = 1;
    /// The branches that were open before it.
    std::size_t outer_branches = 0;
  };

  File& file_at(const std::string& path, std::string_view text) {
    std::error_code ignored;
    const std::string identity = fs::weakly_canonical(fs::absolute(path, ignored), ignored).string();
    const auto [entry, is_new] = files_.try_emplace(identity.empty() ? path : identity);
    File& file = entry->second;
    if (!is_new) return file;
    file.number = files_.size();
    file.text = plain_lines(text);
    ScannedText scanned = scan_directives(file.text);
    file.guard = find_guard(scanned);
    file.directives = std::move(scanned.directives);
    file.may_be_once = std::ranges::any_of(file.directives, is_pragma_once);
    return file;
  }

  /// `"a.h"`, `<a.h>`, or a macro that can only be one of those.
  std::optional<HeaderName> header_name(std::string_view operand) const {
    for (int hop = 0; hop < kMaxMacroHops; ++hop) {
      if (operand.starts_with('"') || operand.starts_with('<')) {
        const std::size_t end = operand.find(operand.front() == '"' ? '"' : '>', 1);
        if (end == std::string_view::npos) break;
        return HeaderName{std::string(operand.substr(1, end - 1)), operand.front() == '"'};
      }
      const auto macro = macros_.find(operand);
      if (macro == macros_.end() || macro->second.bodies.size() != 1) break;
      operand = *macro->second.bodies.begin();
    }
    return std::nullopt;
  }

  std::optional<Header> find(const HeaderName& name, const Header& includer, bool is_next) {
    const auto look_in = [&](const fs::path& folder, std::size_t next_folder) -> std::optional<Header> {
      const std::string path = ((folder.empty() ? "." : folder) / name.name).string();
      const std::string* text = sources_.read(path);
      if (text == nullptr) return std::nullopt;
      return Header{&file_at(path, *text), path, next_folder};
    };
    std::optional<Header> found;
    if ((name.quoted && !is_next) || fs::path(name.name).is_absolute()) {
      found = look_in(fs::path(includer.path).parent_path(), includer.next_folder);
    }
    for (std::size_t i = is_next ? includer.next_folder : 0; !found && i < folders_.size(); ++i) {
      found = look_in(folders_[i], i + 1);
    }
    return found ? found : find_portable(name.name);
  }

  std::optional<Header> find_portable(const std::string& name) {
    const auto headers = msl_headers();
    const auto header = std::ranges::find(headers, name, &EmbeddedFile::path);
    if (!name.starts_with(kPortableHeaders) || header == headers.end()) return std::nullopt;
    return Header{&file_at("<" + name + ">", header->text), name, folders_.size(), true};
  }

  bool has_working_guard(const File& file) { return !file.guard.empty() && !macros_[file.guard].was_undefined; }

  bool was_entered(const File& file) const {
    return std::ranges::any_of(branches_, [&](const Branch& branch) { return branch.entered.contains(&file); });
  }

  void write(std::string_view text) {
    result_ += text;
    if (result_.size() <= kMaxFlattenedBytes) return;
    Diagnostic error;
    error.file = sources_.main().path.string();
    error.message = fmt::format("the source is larger than {} MiB with its includes", kMaxFlattenedBytes >> 20);
    throw CompileError({error});
  }

  void write_marker(const Copy& copy) {
    write(fmt::format("#line {} {}\n", copy.line, copy.name));
    marker_ = result_.size();
  }

  void write_file(const Header& header) {
    File& file = *header.file;
    Copy copy{.header = header, .name = string_literal(header.path), .outer_branches = branches_.size()};
    const std::string_view text = file.text;
    ++file.times_open;
    ++depth_;
    write_marker(copy);
    std::size_t done = 0;
    for (const Directive& directive : file.directives) {
      write(text.substr(done, directive.begin - done));
      copy.line += std::ranges::count(text.substr(done, directive.end - done), '\n');
      done = directive.end;
      write_directive(directive, copy);
    }
    write(text.substr(done));
    branches_.resize(copy.outer_branches);
    --depth_;
    --file.times_open;
  }

  /// `copy.line` is that of the line after it.
  void write_directive(const Directive& directive, Copy& copy) {
    File& file = *copy.header.file;
    const std::string_view original =
        std::string_view(file.text).substr(directive.begin, directive.end - directive.begin);
    const auto replace = [&](const std::string& line) {
      write(line + std::string(std::ranges::count(original, '\n'), '\n'));
    };
    if (is_include(directive)) {
      if (const auto instead = include(directive, copy)) replace(*instead);
    } else if (is_pragma_once(directive)) {
      if (branches_.size() == copy.outer_branches) file.is_once = true;
      replace(fmt::format("#define __metalloid_once_{}", file.number));
    } else if (directive.name != "error" && directive.operand.find("__has_include") != std::string::npos) {
      replace(fmt::format("#{} {}", directive.name, answer_has_include(directive.operand, copy.header)));
    } else {
      write(original);
    }
    if (directive.name == "define" || directive.name == "undef") follow_macro(directive, file);
    if (directive.name == "line") follow_line(directive, copy);
    follow_conditional(directive, copy);
  }

  /// Writes the header, or returns a line to stand in its place.
  std::optional<std::string> include(const Directive& directive, const Copy& includer) {
    const bool names_itself = directive.operand == "__FILE__";
    const std::optional<HeaderName> name = header_name(directive.operand);
    if (!name && !names_itself) {
      return "#error this include cannot be stored; name the file, or use a macro whose one definition is the name";
    }
    const std::optional<Header> header =
        names_itself ? includer.header : find(*name, includer.header, directive.name == "include_next");
    // With angle brackets, nothing beside the stored path can be mistaken for it.
    if (!header) return fmt::format("#include <{}>", name->name);

    File& file = *header->file;
    const bool is_import = directive.name == "import";
    file.may_be_once = file.may_be_once || is_import;
    std::string close = is_import ? fmt::format("#define __metalloid_once_{}", file.number) : "";
    if (was_entered(file) && (is_import || file.is_once || has_working_guard(file))) return close;

    // Our compiler takes its own copy, which the user's macros and math mode do not reach.
    const bool has_alternative = header->is_ours && !includer.header.is_ours;
    if (has_alternative) write(fmt::format("#ifdef __METALLOID__\n#include <{}>\n#else\n", header->path));
    const bool is_wrapped = file.may_be_once;
    if (is_wrapped) write(fmt::format("#ifndef __metalloid_{}_{}\n", is_import ? "seen" : "once", file.number));
    write(fmt::format("#define __metalloid_seen_{}\n", file.number));
    if (is_import) write(close + "\n");
    if (file.times_open >= kMaxSelfInclusion || depth_ >= kMaxIncludeDepth) {
      write(fmt::format("#line {} {}\n#error includes are nested too deeply to be stored\n", includer.line - 1,
                        includer.name));
    } else {
      branches_.back().entered.insert(&file);
      // A copy inside another may be disabled before the outer one has done its own includes.
      const bool is_inner = file.times_open > 0;
      if (is_inner) branches_.emplace_back();
      write_file(*header);
      if (is_inner) branches_.pop_back();
    }
    if (is_wrapped) write("#endif\n");
    if (has_alternative) write("#endif\n");
    if (is_import) write(close + "\n");
    write_marker(includer);
    return std::nullopt;
  }

  std::string answer_has_include(std::string_view rest, const Header& asker) {
    std::string answered;
    for (std::size_t at = 0; (at = rest.find("__has_include")) != std::string_view::npos;) {
      answered += rest.substr(0, at);
      const std::string_view word = first_word(rest.substr(at));
      rest.remove_prefix(at + word.size());
      const std::string_view call = trim_blanks(rest);
      const std::size_t end = call.find(')');
      const auto name = call.starts_with('(') && end != std::string_view::npos
                            ? header_name(trim_blanks(call.substr(1, end - 1)))
                            : std::nullopt;
      if (!name) {
        answered += word;
        continue;
      }
      answered += find(*name, asker, word.ends_with("_next")) ? "1" : fmt::format("__has_include(<{}>)", name->name);
      rest = call.substr(end + 1);
    }
    return answered + std::string(rest);
  }

  void follow_macro(const Directive& directive, const File& file) {
    const std::string_view name = first_word(directive.operand);
    Macro& macro = macros_[std::string(name)];
    if (std::all_of(branches_.begin() + 1, branches_.end(), [](const Branch& branch) { return branch.is_guard; })) {
      macro.bodies.clear();
    }
    if (directive.name == "undef") {
      macro.was_undefined = true;
    } else {
      macro.bodies.emplace(trim_blanks(std::string_view(directive.operand).substr(name.size())));
      macro.definers.insert(&file);
    }
  }

  static void follow_line(const Directive& directive, Copy& copy) {
    const std::string_view number = first_word(directive.operand);
    std::from_chars(number.data(), number.data() + number.size(), copy.line);
    const std::string_view name = trim_blanks(std::string_view(directive.operand).substr(number.size()));
    if (name.starts_with('"')) copy.name = name;
  }

  void follow_conditional(const Directive& directive, const Copy& copy) {
    const File& file = *copy.header.file;
    if (opens_conditional(directive)) {
      // A guard that only this file defines hides nothing but what an earlier copy has already done.
      const bool is_guard = &directive == &file.directives.front() && has_working_guard(file) &&
                            std::ranges::all_of(macros_[file.guard].definers, [&](auto* by) { return by == &file; });
      branches_.push_back({.entered = {}, .is_guard = is_guard, .marker = marker_});
      return;
    }
    if (branches_.size() == copy.outer_branches || !(starts_branch(directive) || directive.name == "endif")) return;
    Branch branch = std::move(branches_.back());
    branches_.pop_back();
    if (branch.is_guard) branches_.back().entered.merge(branch.entered);
    if (starts_branch(directive)) branches_.push_back({.entered = {}, .is_guard = false, .marker = branch.marker});
    // The markers of a disabled branch are not obeyed, but its lines are counted.
    if (marker_ != branch.marker) write_marker(copy);
  }

  SourceFiles& sources_;
  std::vector<fs::path> folders_;
  /// By canonical path.
  std::map<std::string, File> files_;
  std::map<std::string, Macro, std::less<>> macros_;
  std::vector<Branch> branches_ = std::vector<Branch>(1);
  std::size_t depth_ = 0;
  std::size_t marker_ = 0;
  std::string result_;
};

}  // namespace

std::string flatten(SourceFiles& files, const CompileOptions& options) { return Flattener(files, options).run(); }

}  // namespace metalloid
