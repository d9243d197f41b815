// Between the bits of IEEE binary64 and the other scalar types, and to whole numbers.
#pragma once

#include <metalloid/float64/arithmetic.h>

namespace metalloid {
namespace binary64 {

inline ulong from_integer(ulong sign, ulong whole) {
  const int zeros = int(metal::clz(whole));
  const ulong significand = shift_right_sticky(whole << (zeros & 63), 1);
  return whole == 0 ? 0 : sign | round_magnitude(significand, kBias + 63 - zeros);
}

/// It reads the bits, as a GPU may take a subnormal float for zero.
inline ulong from_float_bits(uint bits) {
  const uint rest = bits & 0x7fffffff;
  const int shift = metal::max(int(metal::clz(rest)) - 8, 0);
  const int rebias = rest >= 0x7f800000 ? 0x7ff - 0xff : rest == 0 ? 0 : kBias - 127 - shift;
  const uint quiet = rest > 0x7f800000 ? 0x400000 : 0;
  return (ulong(bits >> 31) << 63) | ((ulong((rest << shift) | quiet) << 29) + (ulong(uint(rebias)) << 52));
}

/// The bits of the nearest value of a narrower format.
template <int kExponentBits, int kFractionBits>
uint to_narrow_bits(ulong x) {
  constexpr int kTop = (1 << kExponentBits) - 1;
  constexpr uint kNarrowInfinity = uint(kTop) << kFractionBits;
  const int field = field_of(x) - kBias + kTop / 2;
  const ulong significand = (x & (kLeadingOne - 1)) | kLeadingOne;
  // Two bits are kept for the rounding.
  const uint kept = uint(shift_right_sticky(significand, 50 - kFractionBits + metal::max(1 - field, 0)));
  uint bits = (uint(metal::max(field - 1, 0)) << kFractionBits) + ((kept + 1 + ((kept >> 2) & 1)) >> 2);
  if (field >= kTop) bits = kNarrowInfinity;
  if (is_nan(x)) bits = kNarrowInfinity | uint(((x | kQuiet) & (kLeadingOne - 1)) >> (52 - kFractionBits));
  return bits | (uint(x >> 63) << (kExponentBits + kFractionBits));
}

/// Towards zero. A number out of range gives the nearest that is in it, and NaN gives 0.
template <typename Integer>
Integer to_integer(ulong x) {
  const int exponent = field_of(x) - kBias;
  const ulong limit =
      is_negative(x) ? 0 - ulong(metal::numeric_limits<Integer>::min()) : ulong(metal::numeric_limits<Integer>::max());
  ulong whole = exponent > 63 ? limit : metal::min(((x << 11) | kSign) >> ((63 - exponent) & 63), limit);
  if (exponent < 0 || is_nan(x)) whole = 0;
  return Integer(is_negative(x) ? 0 - whole : whole);
}

/// Its `encode` and `decode` convert a scalar type. Other types have neither.
template <typename Scalar, typename = void>
struct Codec {};

template <typename Integer>
struct Codec<Integer, metal::enable_if_t<metal::is_integral_v<Integer> && !metal::is_same_v<Integer, bool>>> {
  static ulong encode(Integer x) { return from_integer(x < 0 ? kSign : 0, x < 0 ? 0 - ulong(x) : ulong(x)); }
  static Integer decode(ulong x) { return to_integer<Integer>(x); }
};

template <>
struct Codec<bool> {
  static ulong encode(bool x) { return x ? kOne : 0; }
  static bool decode(ulong x) { return !is_zero(x); }
};

template <>
struct Codec<float> {
  static ulong encode(float x) { return from_float_bits(as_type<uint>(x)); }
  static float decode(ulong x) { return as_type<float>(to_narrow_bits<8, 23>(x)); }
};

template <>
struct Codec<half> {
  static ulong encode(half x) { return from_float_bits(as_type<uint>(float(x))); }
  static half decode(ulong x) { return as_type<half>(ushort(to_narrow_bits<5, 10>(x))); }
};

#ifdef __HAVE_BFLOAT__
template <>
struct Codec<bfloat> {
  static ulong encode(bfloat x) { return from_float_bits(uint(as_type<ushort>(x)) << 16); }
  static bfloat decode(ulong x) { return as_type<bfloat>(ushort(to_narrow_bits<8, 7>(x))); }
};
#endif

#ifdef __METALLOID_NATIVE__
template <>
struct Codec<double> {
  static ulong encode(double x) { return as_type<ulong>(x); }
  static double decode(ulong x) { return as_type<double>(x); }
};
#endif

enum class Rounding { inward, outward, ties_to_even, ties_outward };

inline ulong to_whole(ulong x, Rounding rounding) {
  const int exponent = field_of(x) - kBias;
  const int dropped = 52 - metal::clamp(exponent, 0, 52);
  const ulong unit = 1ul << dropped;
  const ulong half_bits = kOne - kLeadingOne;

  // What carries into the unit if the number is to go outward, and the least number under 1 that does.
  ulong nudge = 0;
  ulong least = kOne;
  if (rounding == Rounding::outward) {
    nudge = unit - 1;
    least = 1;
  } else if (rounding == Rounding::ties_to_even) {
    nudge = (unit - 1 + ((x >> dropped) & 1)) >> 1;
    least = half_bits + 1;
  } else if (rounding == Rounding::ties_outward) {
    nudge = unit >> 1;
    least = half_bits;
  }
  return exponent >= 0 ? (x + nudge) & (0 - unit) : (x & kSign) | (magnitude(x) >= least ? kOne : 0);
}

}  // namespace binary64
}  // namespace metalloid
