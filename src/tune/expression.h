// The expressions of a manifest, and of a Triton model's parameters: C's, over whole numbers, real numbers and text.
#pragma once

#include <metalloid/tune.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace metalloid::tune {

using Value = TuneValues::mapped_type;

/// The value of a name. Throws ArgumentError if there is no such name. Unless `needed`, any value will do.
using Lookup = std::function<Value(std::string_view name, bool needed)>;

/// Throws ArgumentError. Unless `live`, only the syntax and the names are checked, and the result is 1.
Value evaluate(std::string_view expression, const Lookup& lookup, bool live);

bool is_identifier(std::string_view text);
/// A number if all of the text is one, and else the text.
Value parse_value(std::string_view text);
/// A real number keeps its point, so that it is real in MSL too.
std::string to_text(const Value& value);

// These refuse text, and `to_integer` a fraction.
double to_real(const Value& value);
std::int64_t to_integer(const Value& value);

}  // namespace metalloid::tune
