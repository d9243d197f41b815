#pragma once

#include <metalloid/dtype.hpp>
#include <metalloid/library.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

// Single numbers, between text and memory. `what` names the number in messages.
namespace metalloid {

using Number = ConstantValue::Number;

/// Reads `true`, `false`, a decimal or hexadecimal integer, or a real number, `inf` and `nan` included.
Number parse_number(std::string_view text, std::string_view what);

/// Nothing unless all of the text is a real number.
std::optional<double> parse_real(std::string_view text);

/// By MSL's name or by NumPy's.
std::optional<DType> parse_dtype(std::string_view name);

/// Reads a whole number from 0 to `limit`.
std::uint64_t parse_count(std::string_view text, std::string_view what,
                          std::uint64_t limit = std::numeric_limits<std::uint64_t>::max());

/// Writes `number` as a `dtype`, or refuses it if it does not fit. Reals are rounded to the nearest.
void store_number(const Number& number, DType dtype, std::byte* to, std::string_view what);

/// Reals narrower than float64 come back as the double that prints shortest and still reads back as the same float32.
Number load_number(DType dtype, const std::byte* from);

}  // namespace metalloid
