#include "harness/numbers.h"

#include "core/float_format.h"
#include "harness/refuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <variant>

namespace metalloid {
namespace {

static_assert(std::endian::native == std::endian::little, "a narrow value is the first bytes of a wide one");

std::optional<FloatFormat> real_format(DType dtype) {
  if (dtype == DType::float16) return kHalfFormat;
  if (dtype == DType::bfloat16) return kBFloatFormat;
  if (dtype == DType::float32) return kFloatFormat;
  if (dtype == DType::float64) return kDoubleFormat;
  return std::nullopt;
}

bool is_signed(DType dtype) { return to_string(dtype).starts_with("int"); }

double as_double(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

std::string as_text(const Number& number) {
  return std::visit([](auto value) { return fmt::to_string(value); }, number);
}

/// Nothing if the value would become infinite or zero.
std::optional<std::uint64_t> real_bits(double value, FloatFormat format) {
  const std::uint64_t bits = format.encode(value);
  const std::uint64_t magnitude = format.magnitude(bits);
  if (std::isfinite(value) && value != 0 && (magnitude == 0 || magnitude == format.infinity())) return std::nullopt;
  return bits;
}

/// Nothing unless the number is whole and in the range of the type.
std::optional<std::uint64_t> integer_bits(Number number, std::int64_t min, std::uint64_t max) {
  if (const double* real = std::get_if<double>(&number)) {
    // Past 2^53 a double no longer tells which integer was meant.
    if (*real != std::trunc(*real) || std::abs(*real) >= 0x1p53) return std::nullopt;
    number = static_cast<std::int64_t>(*real);
  }
  const auto bits = std::visit([](auto value) { return static_cast<std::uint64_t>(value); }, number);
  const bool fits = as_double(number) < 0 ? static_cast<std::int64_t>(bits) >= min : bits <= max;
  return fits ? std::optional(bits) : std::nullopt;
}

template <typename T, typename... Base>
std::optional<T> parse_whole(std::string_view text, Base... base) {
  T value = {};
  const std::from_chars_result result = std::from_chars(text.begin(), text.end(), value, base...);
  return result.ec == std::errc() && result.ptr == text.end() ? std::optional(value) : std::nullopt;
}

double shortest_double(float value) { return parse_real(fmt::to_string(value)).value_or(static_cast<double>(value)); }

}  // namespace

// macOS has `from_chars` for reals only from version 26. This takes the same texts, as the locale is never set.
std::optional<double> parse_real(std::string_view text) {
  if (text.empty() || text.find_first_of("+ \t\n\v\f\r") == 0 || text.find_first_of("xX") != std::string_view::npos)
    return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const double value = std::strtod(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));
  return end == terminated.c_str() + text.size() && !out_of_range ? std::optional(value) : std::nullopt;
}

Number parse_number(std::string_view text, std::string_view what) {
  if (text == "true" || text == "false") return text == "true";
  const std::string_view digits = text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
  if (digits.starts_with("0x") || digits.starts_with("0X")) {
    if (const auto value = parse_whole<std::uint64_t>(digits.substr(2), 16)) return *value;
  }
  if (const auto value = parse_whole<std::uint64_t>(digits)) return *value;
  if (const auto value = parse_whole<std::int64_t>(digits); value && *value != 0) return *value;  // -0 is a real
  if (const auto value = parse_real(digits)) return *value;
  refuse("{}: '{}' is not a number, or is beyond the range of every type", what, text);
}

std::optional<DType> parse_dtype(std::string_view name) {
  static const std::map<std::string_view, DType> kMslNames = {
      {"bool", DType::boolean},  {"char", DType::int8},       {"uchar", DType::uint8},  {"short", DType::int16},
      {"ushort", DType::uint16}, {"int", DType::int32},       {"uint", DType::uint32},  {"long", DType::int64},
      {"ulong", DType::uint64},  {"bfloat", DType::bfloat16}, {"half", DType::float16}, {"float", DType::float32},
      {"double", DType::float64}};
  for (const auto& [msl_name, dtype] : kMslNames) {
    if (name == msl_name || name == to_string(dtype)) return dtype;
  }
  return std::nullopt;
}

std::uint64_t parse_count(std::string_view text, std::string_view what, std::uint64_t limit) {
  const auto count = parse_whole<std::uint64_t>(text);
  if (!count) refuse("{}: '{}' is not a count", what, text);
  if (*count > limit) refuse("{}: {} is over the limit of {}", what, text, limit);
  return *count;
}

void store_number(const Number& number, DType dtype, std::byte* to, std::string_view what) {
  std::optional<std::uint64_t> bits;
  if (const auto format = real_format(dtype)) {
    bits = real_bits(as_double(number), *format);
    if (!bits) {
      refuse("{}: {} does not fit in {}, whose magnitudes run from {:g} to {:g}", what, as_text(number),
             to_string(dtype), format->decode(1), format->decode(format->infinity() - 1));
    }
  } else {
    const std::size_t value_bits = dtype == DType::boolean ? 1 : (8 * size_of(dtype)) - (is_signed(dtype) ? 1 : 0);
    const std::uint64_t max = ~std::uint64_t{0} >> (64 - value_bits);
    const std::int64_t min = is_signed(dtype) ? static_cast<std::int64_t>(~max) : 0;
    bits = integer_bits(number, min, max);
    if (!bits) {
      refuse("{}: {} does not fit in {}, which holds the integers from {} to {}", what, as_text(number),
             to_string(dtype), min, max);
    }
  }
  std::memcpy(to, &*bits, size_of(dtype));
}

Number load_number(DType dtype, const std::byte* from) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, from, size_of(dtype));
  if (dtype == DType::boolean) return bits != 0;
  if (const auto format = real_format(dtype)) {
    const double value = format->decode(bits);
    if (std::isnan(value)) return std::abs(value);  // never printed as -nan
    return dtype == DType::float64 ? value : shortest_double(static_cast<float>(value));
  }
  if (!is_signed(dtype)) return bits;
  const std::size_t unused_bits = 64 - (8 * size_of(dtype));
  return static_cast<std::int64_t>(bits << unused_bits) >> unused_bits;
}

}  // namespace metalloid
