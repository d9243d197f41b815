#include "harness/text.h"

#include "harness/refuse.h"

#include <algorithm>
#include <cctype>

namespace metalloid {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find(separator);
    pieces.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

Assignment split_assignment(std::string_view flag, std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos || equals + 1 == text.size()) {
    refuse("{} takes NAME=VALUE, not '{}'", flag, text);
  }
  return {trim(text.substr(0, equals)), trim(text.substr(equals + 1))};
}

bool has_extension(std::string_view path, std::string_view extension) {
  const std::string_view ending = path.substr(path.size() - std::min(path.size(), extension.size()));
  return std::ranges::equal(ending, extension, {}, [](unsigned char c) { return std::tolower(c); });
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text;
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace metalloid
