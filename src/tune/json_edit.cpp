#include "tune/json_edit.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace metalloid::tune {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

std::size_t end_of_value(std::string_view text, std::size_t at) {
  if (text[at] == '{' || text[at] == '[') {
    const std::vector<JsonPart> parts = parts_of(text, at);
    return text.find_first_not_of(kBlanks, parts.empty() ? at + 1 : parts.back().end) + 1;
  }
  if (text[at] != '"') return text.find_first_of(",]} \t\r\n", at);
  for (++at; text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
  return at + 1;
}

}  // namespace

std::vector<JsonPart> parts_of(std::string_view text, std::size_t open) {
  std::vector<JsonPart> parts;
  for (std::size_t at = open + 1;; at = parts.back().end) {
    at = text.find_first_not_of(", \t\r\n", at);
    if (text[at] == '}' || text[at] == ']') return parts;
    JsonPart part = {"", at, at};
    if (text[open] == '{') {
      const std::size_t key_end = end_of_value(text, at);
      part.key = nlohmann::json::parse(text.substr(at, key_end - at));
      part.value = text.find_first_not_of(": \t\r\n", key_end);
    }
    part.end = end_of_value(text, part.value);
    parts.push_back(std::move(part));
  }
}

void append_part(std::string& text, std::size_t open, std::string_view part) {
  const std::vector<JsonPart> parts = parts_of(text, open);
  if (parts.empty()) {
    text.insert(open + 1, part);
    return;
  }
  const std::size_t gap = text.find_last_not_of(kBlanks, parts.back().start - 1) + 1;
  text.insert(parts.back().end, fmt::format(",{}{}", text.substr(gap, parts.back().start - gap), part));
}

void set_member(std::string& text, std::size_t open, std::string_view key, std::string_view value) {
  const std::vector<JsonPart> parts = parts_of(text, open);
  const auto found = std::ranges::find(parts, key, &JsonPart::key);
  if (found == parts.end()) {
    append_part(text, open, fmt::format("\"{}\": {}", key, value));
  } else {
    text.replace(found->value, found->end - found->value, value);
  }
}

}  // namespace metalloid::tune
