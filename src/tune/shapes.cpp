#include "tune/shapes.h"

#include "harness/refuse.h"
#include "harness/text.h"
#include "tensor/files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <istream>

namespace metalloid::tune {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{4} << 20;
constexpr std::size_t kMaxCases = 1000;
constexpr std::size_t kMaxSizes = 64;

using Row = std::vector<std::string>;
using Size = std::pair<std::string, Value>;

/// Whatever ends them: LF, CRLF or CR.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  return lines;
}

/// Without the byte order mark, and with ordinary spaces for no-break ones.
std::string plain(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string result;
  for (std::size_t at = 0; (at = text.find("\xC2\xA0")) != std::string_view::npos; text.remove_prefix(at + 2)) {
    result.append(text.substr(0, at)) += ' ';
  }
  return result.append(text);
}

bool same_letters(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

void add_size(Case& shape, std::string_view name, std::string_view text) {
  if (std::ranges::count(shape.sizes, name, &Size::first) != 0) refuse("{}: '{}' is given twice", shape.place, name);
  if (shape.sizes.size() == kMaxSizes) refuse("{}: a shape may have at most {} sizes", shape.place, kMaxSizes);
  // 4.000 is four thousand to some spreadsheets.
  const bool is_ambiguous = text.size() <= 7 && text.ends_with(".000") && !text.starts_with('0');
  if (is_ambiguous) refuse("{}: {} is '{}', which is ambiguous; write it with no point", shape.place, name, text);
  Value value = parse_value(text);
  if (std::holds_alternative<double>(value) && text.ends_with(".0"))
    value = parse_value(text.substr(0, text.size() - 2));
  shape.sizes.emplace_back(name, std::move(value));
}

/// What follows `key=` at the start of a line, after any indent, bullet or other markup.
std::optional<std::string_view> after_key(std::string_view line, std::string_view key) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t-*+>#`.0123456789"), line.size()));
  if (!line.starts_with(key)) return std::nullopt;
  line = trim(line.substr(key.size()));
  return line.starts_with('=') ? std::optional(line.substr(1)) : std::nullopt;
}

std::string_view before_colon(std::string_view text) { return trim(text.substr(0, text.find_first_of(":`*"))); }

Cases parse_list(const std::vector<std::string_view>& lines, const std::string& file) {
  Cases cases;
  std::optional<Case> open;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (const auto backend = after_key(lines[i], "backend"); backend && open && open->backend.empty()) {
      open->backend = split(before_colon(*backend), '|').front();
    }
    const auto rest = after_key(lines[i], "op");
    if (!rest || rest->find('|') == std::string_view::npos) continue;
    if (open) cases.add(*std::exchange(open, std::nullopt));
    Case shape = {{}, fmt::format("{}:{}", file, i + 1)};
    const std::string fields = fmt::format("op={}", before_colon(*rest));
    // Without its colon, a line may have lost digits, unless it ends in the last flag.
    const bool is_whole =
        rest->find(':') != std::string_view::npos || fields.ends_with("tB=0") || fields.ends_with("tB=1");
    if (!is_whole) {
      cases.warnings.push_back(shape.place + ": this shape is left out, as its line does not end in a colon");
      continue;
    }
    for (const std::string_view field : split(fields, '|')) {
      const std::vector<std::string_view> parts = split(field, '=');
      if (parts.size() != 2 || !is_identifier(parts[0]) || parts[1].empty()) {
        refuse("{}: expected NAME=VALUE, but got '{}'", shape.place, field);
      }
      add_size(shape, parts[0], parts[1]);
    }
    open = std::move(shape);
  }
  if (open) cases.add(*std::move(open));
  return cases;
}

/// The row that starts at `lines[at]`. A quoted cell may go on in later lines, and `at` moves to the last of them.
Row take_row(const std::vector<std::string_view>& lines, std::size_t& at, char separator) {
  Row cells(1);
  for (bool quoted = false;; cells.back() += ' ') {
    const std::string_view line = lines[at];
    for (std::size_t i = 0; i < line.size(); ++i) {
      if (quoted && line.substr(i, 2) == "\"\"") {
        cells.back() += line[i++];
      } else if (line[i] == '"' && (quoted || trim(cells.back()).empty())) {
        quoted = !quoted;
      } else if (line[i] == separator && !quoted) {
        cells.emplace_back();
      } else {
        cells.back() += line[i];
      }
    }
    if (!quoted || at + 1 == lines.size()) break;
    ++at;
  }
  for (std::string& cell : cells) cell = std::string(trim(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

bool is_number(const std::string& cell) { return !std::holds_alternative<std::string>(parse_value(cell)); }
bool is_comment(std::string_view line) { return trim(line).starts_with('#'); }

struct Header {
  char separator = ',';
  Row names;
  /// The line after it.
  std::size_t end = 0;
};

/// The last row before the first that has a number, as titles may come before it. Without numbers, the first row.
Header find_header(const std::vector<std::string_view>& lines, char separator) {
  Header header = {separator, {}};
  Header first = header;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    if (is_comment(lines[at])) continue;
    Row row = take_row(lines, at, separator);
    if (std::ranges::any_of(row, is_number) && !header.names.empty()) return header;
    if (std::ranges::any_of(row, is_identifier) && std::ranges::none_of(row, is_number)) {
      header = {separator, std::move(row), at + 1};
      if (first.names.empty() && std::ranges::all_of(header.names, is_identifier)) first = header;
    }
  }
  return first;
}

Cases parse_csv(const std::vector<std::string_view>& lines, const std::string& file) {
  Header header;
  for (const char separator : {',', ';', '\t', '|'}) {
    Header other = find_header(lines, separator);
    if (other.names.size() > header.names.size()) header = std::move(other);
  }
  Cases cases;
  for (std::size_t at = header.end; at < lines.size() && !header.names.empty(); ++at) {
    if (is_comment(lines[at])) continue;
    Case shape = {{}, fmt::format("{}:{}", file, at + 1)};
    const Row row = take_row(lines, at, header.separator);
    if (row.empty() || row == header.names) continue;
    if (row.size() > header.names.size()) {
      refuse("{}: this row has {}, but the header has {}", shape.place, count_of(row.size(), "cell"),
             header.names.size());
    }
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!header.names[i].empty() && !row[i].empty()) add_size(shape, header.names[i], row[i]);
    }
    cases.add(std::move(shape));
  }
  return cases;
}

}  // namespace

const Value* Case::find(std::string_view name) const {
  auto found = std::ranges::find(sizes, name, &Size::first);
  if (found == sizes.end())
    found = std::ranges::find_if(sizes, [&](const Size& size) { return same_letters(size.first, name); });
  return found == sizes.end() ? nullptr : &found->second;
}

std::string Case::label() const {
  std::vector<std::string> parts;
  parts.reserve(sizes.size());
  for (const auto& [name, value] : sizes) parts.push_back(name + "=" + to_text(value));
  return fmt::to_string(fmt::join(parts, " "));
}

void Cases::add(Case shape) {
  if (const Value* backend = shape.find("backend")) shape.backend = to_text(*backend);
  std::erase_if(shape.sizes, [](const Size& size) { return same_letters(size.first, "backend"); });
  if (std::ranges::count(list, shape.sizes, &Case::sizes) != 0) return;
  if (list.size() == kMaxCases) refuse("{}: a sweep may have at most {} shapes", shape.place, kMaxCases);
  list.push_back(std::move(shape));
}

std::string read_text(const std::filesystem::path& path) {
  std::string text(kMaxFileBytes + 1, '\0');
  try {
    tensor::read_file(path, [&](std::istream& file) {
      text.resize(static_cast<std::size_t>(file.rdbuf()->sgetn(text.data(), std::ssize(text))));
      if (text.size() > kMaxFileBytes) fail("it is over the limit of {} MiB", kMaxFileBytes >> 20);
      if (text.find('\0') != std::string::npos) fail("it is not UTF-8 text; save it as that");
    });
  } catch (const FileError& error) {
    fail("{}", error.what());
  }
  return text;
}

Cases parse_shapes(std::string_view text, const std::string& file) {
  const std::string cleaned = plain(text);
  const std::vector<std::string_view> lines = lines_of(cleaned);
  Cases cases = parse_list(lines, file);
  if (cases.list.empty() && !has_extension(file, ".md")) cases = parse_csv(lines, file);
  if (cases.list.empty()) {
    refuse(
        "{} has no shapes: expected lines such as `op=matmul | batch=1 | m=1 | n=896 | k=896 | tA=0 | tB=1:`, or CSV "
        "whose first row names the sizes",
        file);
  }
  return cases;
}

}  // namespace metalloid::tune
