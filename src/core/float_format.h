#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace metalloid {

/// An IEEE 754 binary format that is no wider than a double. NaNs keep their sign, but not their payload.
struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  std::uint64_t infinity() const { return ((std::uint64_t{1} << exponent_bits) - 1) << fraction_bits; }
  std::uint64_t sign() const { return std::uint64_t{1} << (exponent_bits + fraction_bits); }
  std::uint64_t magnitude(std::uint64_t bits) const { return bits & ~sign(); }

  /// Rounds to the nearest, ties to even, unless the thread has another rounding mode. Overflows to an infinity.
  std::uint64_t encode(double value) const {
    const std::uint64_t sign_bit = std::signbit(value) ? sign() : 0;
    if (value == 0) return sign_bit;
    if (std::isinf(value)) return sign_bit | infinity();
    if (std::isnan(value)) return sign_bit | infinity() | (std::uint64_t{1} << (fraction_bits - 1));
    // The significand's leading one, and a carry out of the rounding, both add to the exponent field.
    const int exponent = std::max(std::ilogb(value), min_exponent());
    const double significand = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    const std::uint64_t bits = (static_cast<std::uint64_t>(exponent - min_exponent()) << fraction_bits) +
                               static_cast<std::uint64_t>(significand);
    return sign_bit | std::min(bits, infinity());
  }

  double decode(std::uint64_t bits) const {
    using Limits = std::numeric_limits<double>;
    const std::uint64_t rest = magnitude(bits);
    double value = rest == infinity() ? Limits::infinity() : Limits::quiet_NaN();
    if (rest < infinity()) {
      const std::uint64_t steps = std::max<std::uint64_t>(rest >> fraction_bits, 1) - 1;
      const auto significand = static_cast<double>(rest - (steps << fraction_bits));
      value = std::ldexp(significand, static_cast<int>(steps) + min_exponent() - fraction_bits);
    }
    return bits == rest ? value : -value;
  }
};

inline constexpr FloatFormat kHalfFormat{5, 10};
inline constexpr FloatFormat kBFloatFormat{8, 7};
inline constexpr FloatFormat kFloatFormat{8, 23};
inline constexpr FloatFormat kDoubleFormat{11, 52};

}  // namespace metalloid
