#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace metalloid {

/// Less the blanks around it.
std::string_view trim(std::string_view text);

/// The pieces between separators, less the blanks around them. There is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);

struct Assignment {
  std::string_view name;
  std::string_view value;
};

/// Splits the `NAME=VALUE` that follows `flag`.
Assignment split_assignment(std::string_view flag, std::string_view text);

/// In either case: `extension` is like ".npy".
bool has_extension(std::string_view path, std::string_view extension);

/// With spaces for the control characters, which a terminal would obey.
std::string printable(std::string text);

/// "1 value", "2 values".
std::string count_of(std::size_t count, std::string_view noun);

}  // namespace metalloid
