#include "fusion/excerpt.h"

#include "tensor/builtin_kernels.h"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <set>
#include <vector>

namespace metalloid::fusion {
namespace {

/// Lines up to a blank one that is outside any braces.
struct Paragraph {
  std::string text;
  std::vector<std::string_view> defined;
  std::vector<std::string_view> used;
  /// It has directives or a namespace's braces, and so is always kept.
  bool is_frame = false;
  bool is_kept = false;
};

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string_view without_comment(std::string_view line) { return line.substr(0, line.find("//")); }

/// Less those of the standard library's namespaces.
std::vector<std::string_view> names_in(std::string_view code) {
  const auto is_letter = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  std::vector<std::string_view> names;
  for (auto start = std::ranges::find_if(code, is_letter); start != code.end();) {
    const auto end = std::find_if_not(start, code.end(), is_letter);
    const std::string_view before(code.begin(), start);
    if (!before.ends_with("precise::") && !before.ends_with("metal::")) names.emplace_back(start, end);
    start = std::find_if(end, code.end(), is_letter);
  }
  return names;
}

/// For a line that is outside any braces. Empty if it defines nothing.
std::string_view defined_name(std::string_view code) {
  if (code.empty() || code.starts_with("template") || code.starts_with(' ')) return {};
  const bool is_type = code.starts_with("struct") || code.starts_with("enum") || code.starts_with("using");
  const std::vector<std::string_view> names = names_in(code.substr(0, code.find_first_of(is_type ? "{=" : "(=")));
  return names.empty() ? std::string_view() : names.back();
}

/// Resolves the conditionals on FLOAT64, for a value of 0.
std::string without_float64(std::string_view text) {
  std::string result;
  int depth = 0;
  bool is_taken = false;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (depth == 0 && (line == "#if FLOAT64" || line == "#if FLOAT64 == 0")) {
      depth = 1;
      is_taken = line.ends_with('0');
    } else if (depth == 1 && (line == "#else" || line == "#endif")) {
      depth = int{line == "#else"};
      is_taken = !is_taken;
    } else {
      if (depth > 0) depth += int{line.starts_with("#if")} - int{line == "#endif"};
      if (depth == 0 || is_taken) result.append(line).push_back('\n');
    }
  }
  return result;
}

std::vector<Paragraph> paragraphs_of(std::string_view text) {
  std::vector<Paragraph> paragraphs(1);
  bool is_header = true;
  std::ptrdiff_t depth = 0;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    const bool is_mark = line.starts_with("#line");
    if (is_mark) is_header = line.ends_with(".h\"");
    if (is_mark || !is_header || (line.empty() && depth == 0)) {
      if (!paragraphs.back().text.empty()) paragraphs.emplace_back();
      continue;
    }
    Paragraph& paragraph = paragraphs.back();
    paragraph.text.append(line).push_back('\n');
    const std::string_view code = without_comment(line);
    const auto frames = {"#", "namespace", "using namespace", "}"};
    if (depth == 0 && std::ranges::any_of(frames, [&](const char* start) { return code.starts_with(start); })) {
      paragraph.is_frame = true;
      continue;
    }
    if (depth == 0) paragraph.defined.push_back(defined_name(code));
    std::ranges::copy(names_in(code), std::back_inserter(paragraph.used));
    depth += std::ranges::count(code, '{') - std::ranges::count(code, '}');
  }
  return paragraphs;
}

/// The generated text defines all its macros, so their defaults are of no use.
bool is_needless_frame(const Paragraph& paragraph) {
  return paragraph.text.find("#ifndef THREADS") != std::string::npos;
}

}  // namespace

std::string excerpt_for(std::string_view user, std::span<const std::string_view> files, bool has_float64) {
  const std::string whole = has_float64 ? tensor::builtin_text(files) : without_float64(tensor::builtin_text(files));
  std::vector<Paragraph> paragraphs = paragraphs_of(whole);
  std::set<std::string_view> needed;
  while (!user.empty())
    std::ranges::copy(names_in(without_comment(take_line(user))), std::inserter(needed, needed.end()));

  // Nothing is used before it is defined, so one pass backwards finds all.
  for (Paragraph& paragraph : std::views::reverse(paragraphs)) {
    paragraph.is_kept = paragraph.is_frame
                            ? !is_needless_frame(paragraph)
                            : std::ranges::any_of(paragraph.defined, [&](auto name) { return needed.contains(name); });
    if (paragraph.is_kept) needed.insert(paragraph.used.begin(), paragraph.used.end());
  }

  std::vector<std::string_view> kept;
  for (const Paragraph& paragraph : paragraphs) {
    if (!paragraph.is_kept) continue;
    const std::string_view last = kept.empty() ? "" : kept.back();
    // An empty block goes, and so does the gap between two of the one namespace.
    const bool cancels = (paragraph.text == "#endif\n" && last == "#if FLOAT64\n") ||
                         (paragraph.text.starts_with('}') && last.starts_with("namespace")) ||
                         (paragraph.text == "namespace op {\n" && last == "}  // namespace op\n");
    if (cancels) {
      kept.pop_back();
    } else {
      kept.emplace_back(paragraph.text);
    }
  }
  std::string text;
  for (const std::string_view paragraph : kept) text.append(paragraph).push_back('\n');
  return text;
}

}  // namespace metalloid::fusion
