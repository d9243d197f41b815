// Edits of valid JSON text that leave every other byte as it was.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace metalloid::tune {

/// A member of an object, or an item of a list, by its offsets in the text.
struct JsonPart {
  std::string key;
  /// Of the key, if it has one.
  std::size_t start = 0;
  std::size_t value = 0;
  std::size_t end = 0;
};

/// Of the object or the list that starts at `open`.
std::vector<JsonPart> parts_of(std::string_view text, std::size_t open);

/// Adds `part` at the end of that object or list, indented as the one before it.
void append_part(std::string& text, std::size_t open, std::string_view part);

/// Gives that object's `key` this value, which is JSON.
void set_member(std::string& text, std::size_t open, std::string_view key, std::string_view value);

}  // namespace metalloid::tune
