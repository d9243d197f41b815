#pragma once

#include <metalloid/reflection.hpp>

#include <fmt/format.h>
#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Values of MSL types, laid out by reflection.
namespace metalloid {

using Json = nlohmann::ordered_json;

/// Throws an Error that says what is wrong, but not where the text came from.
Json parse_json(std::string_view text);

/// The scalar, vector or struct that an array or a matrix is made of; any other type itself.
const TypeInfo& innermost(const TypeInfo& type);

/// The numbers in one value of the type, padding left out.
std::size_t count_numbers(const TypeInfo& type);

/// Builds the contents of one argument from any number of assignments, and notices what they leave unset.
class ValueBuilder {
 public:
  explicit ValueBuilder(const ArgumentInfo& argument) : argument_(&argument) {}

  /// `path` is empty for the whole argument, or like ".shape[2]" or "[1].x". A value is a number or its text, an
  /// object of fields, a list of members, or a flat list of all the numbers in order. A lone 0 clears a struct.
  void assign(std::string_view path, const Json& value);
  /// Refuses a value in which something was never assigned. `clearing` is how the user sets a named struct to 0.
  std::vector<std::byte> finish(fmt::format_string<const std::string&> clearing) &&;

 private:
  struct Place {
    const TypeInfo* type;
    std::size_t offset;
    std::string name;
  };

  static std::size_t count_members(const TypeInfo& type);
  static Place member(const Place& place, std::size_t index);
  static Place field(const Place& place, std::string_view name);
  Place element(std::size_t index);
  Place resolve(std::string_view path);
  void assign_elements(const Json& value);
  void assign(const Place& place, const Json& value);
  void assign_in_order(const Place& place, const Json& numbers, std::size_t& next);
  void assign_number(const Place& place, const Json& value);
  void clear(const Place& place);
  void find_unset(const Place& place, std::vector<std::string>& names) const;

  const ArgumentInfo* argument_;
  std::vector<std::byte> bytes_;
  std::vector<bool> assigned_;
};

/// The value at `bytes`. JSON has no word for them, so infinities and NaN become strings.
Json load_value(DType dtype, const std::byte* bytes);
Json load_value(const TypeInfo& type, const std::byte* bytes);

}  // namespace metalloid
