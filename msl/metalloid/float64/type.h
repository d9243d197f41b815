// The type float64, its operators, and the functions whose results are exact or rounded once.
#pragma once

#include <metalloid/float64/conversions.h>

namespace metalloid {

struct float64 {
  struct Bits {
    ulong value;
  };

  ulong bits;

#define METALLOID_FLOAT64_MEMBERS(space)                                              \
  float64() space = default;                                                          \
  constexpr float64(Bits given) space : bits(given.value) {}                          \
  template <typename Scalar, typename = decltype(binary64::Codec<Scalar>::decode(0))> \
  explicit operator Scalar() const space {                                            \
    return binary64::Codec<Scalar>::decode(bits);                                     \
  }

  METALLOID_FLOAT64_MEMBERS(thread)
  METALLOID_FLOAT64_MEMBERS(threadgroup)
  METALLOID_FLOAT64_MEMBERS(device)
  METALLOID_FLOAT64_MEMBERS(constant)
#undef METALLOID_FLOAT64_MEMBERS

  template <typename Scalar, typename = decltype(binary64::Codec<Scalar>::decode(0))>
  float64(Scalar x) thread : bits(binary64::Codec<Scalar>::encode(x)) {}
};

constexpr ulong to_bits(float64 x) { return x.bits; }

template <typename Real = float64>
constexpr Real from_bits(ulong bits) {
  return Real(float64(float64::Bits{bits}));
}

#ifdef __METALLOID_NATIVE__
constexpr ulong to_bits(double x) { return as_type<ulong>(x); }

template <>
constexpr double from_bits<double>(ulong bits) {
  return as_type<double>(bits);
}
#endif

constexpr float64 operator+(float64 x) { return x; }
constexpr float64 operator-(float64 x) { return from_bits(x.bits ^ binary64::kSign); }
inline float64 operator+(float64 x, float64 y) { return from_bits(binary64::add(x.bits, y.bits)); }
inline float64 operator-(float64 x, float64 y) { return from_bits(binary64::add(x.bits, y.bits, binary64::kSign)); }
inline float64 operator*(float64 x, float64 y) { return from_bits(binary64::multiply(x.bits, y.bits)); }
inline float64 operator/(float64 x, float64 y) { return from_bits(binary64::divide(x.bits, y.bits)); }

#define METALLOID_FLOAT64_ASSIGNMENT(space, name, symbol)   \
  inline space float64& name(space float64& x, float64 y) { \
    x = x symbol y;                                         \
    return x;                                               \
  }
#define METALLOID_FLOAT64_ASSIGNMENTS(space)         \
  METALLOID_FLOAT64_ASSIGNMENT(space, operator+=, +) \
  METALLOID_FLOAT64_ASSIGNMENT(space, operator-=, -) \
  METALLOID_FLOAT64_ASSIGNMENT(space, operator*=, *) \
  METALLOID_FLOAT64_ASSIGNMENT(space, operator/=, /)

METALLOID_FLOAT64_ASSIGNMENTS(thread)
METALLOID_FLOAT64_ASSIGNMENTS(threadgroup)
METALLOID_FLOAT64_ASSIGNMENTS(device)
#undef METALLOID_FLOAT64_ASSIGNMENTS
#undef METALLOID_FLOAT64_ASSIGNMENT

inline bool operator==(float64 x, float64 y) {
  return !binary64::is_nan(x.bits) & (binary64::rank(x.bits) == binary64::rank(y.bits));
}
inline bool operator<(float64 x, float64 y) {
  return binary64::are_ordered(x.bits, y.bits) & (binary64::rank(x.bits) < binary64::rank(y.bits));
}
inline bool operator<=(float64 x, float64 y) {
  return binary64::are_ordered(x.bits, y.bits) & (binary64::rank(x.bits) <= binary64::rank(y.bits));
}
inline bool operator!=(float64 x, float64 y) { return !(x == y); }
inline bool operator>(float64 x, float64 y) { return y < x; }
inline bool operator>=(float64 x, float64 y) { return y <= x; }

inline bool isnan(float64 x) { return binary64::is_nan(x.bits); }
inline bool isinf(float64 x) { return binary64::magnitude(x.bits) == binary64::kInfinity; }
inline bool isfinite(float64 x) { return binary64::is_finite(x.bits); }
inline bool signbit(float64 x) { return binary64::is_negative(x.bits); }

inline float64 abs(float64 x) { return from_bits(binary64::magnitude(x.bits)); }
inline float64 fabs(float64 x) { return abs(x); }
inline float64 copysign(float64 x, float64 y) { return from_bits(abs(x).bits | (y.bits & binary64::kSign)); }
inline float64 select(float64 x, float64 y, bool takes_y) { return from_bits(takes_y ? y.bits : x.bits); }

// As for floats, a NaN is passed over.
inline float64 min(float64 x, float64 y) { return select(x, y, isnan(x) | (y < x)); }
inline float64 max(float64 x, float64 y) { return select(x, y, isnan(x) | (y > x)); }
inline float64 fmin(float64 x, float64 y) { return min(x, y); }
inline float64 fmax(float64 x, float64 y) { return max(x, y); }
inline float64 clamp(float64 x, float64 low, float64 high) { return min(max(x, low), high); }

inline float64 trunc(float64 x) { return from_bits(binary64::to_whole(x.bits, binary64::Rounding::inward)); }
inline float64 rint(float64 x) { return from_bits(binary64::to_whole(x.bits, binary64::Rounding::ties_to_even)); }
inline float64 round(float64 x) { return from_bits(binary64::to_whole(x.bits, binary64::Rounding::ties_outward)); }
inline float64 floor(float64 x) {
  return from_bits(binary64::to_whole(x.bits, signbit(x) ? binary64::Rounding::outward : binary64::Rounding::inward));
}
inline float64 ceil(float64 x) { return -floor(-x); }

inline float64 fma(float64 x, float64 y, float64 z) {
  return from_bits(binary64::multiply_add(x.bits, y.bits, z.bits));
}
inline float64 sqrt(float64 x) { return from_bits(binary64::square_root(x.bits)); }

}  // namespace metalloid

/// Lets a function of `metalloid` be called as one of the standard library.
#define METALLOID_FLOAT64_EXPORT(name) \
  namespace metal {                    \
  using metalloid::name;               \
  namespace precise {                  \
  using metalloid::name;               \
  }                                    \
  }

METALLOID_FLOAT64_EXPORT(abs)
METALLOID_FLOAT64_EXPORT(ceil)
METALLOID_FLOAT64_EXPORT(clamp)
METALLOID_FLOAT64_EXPORT(copysign)
METALLOID_FLOAT64_EXPORT(fabs)
METALLOID_FLOAT64_EXPORT(floor)
METALLOID_FLOAT64_EXPORT(fma)
METALLOID_FLOAT64_EXPORT(fmax)
METALLOID_FLOAT64_EXPORT(fmin)
METALLOID_FLOAT64_EXPORT(isfinite)
METALLOID_FLOAT64_EXPORT(isinf)
METALLOID_FLOAT64_EXPORT(isnan)
METALLOID_FLOAT64_EXPORT(max)
METALLOID_FLOAT64_EXPORT(min)
METALLOID_FLOAT64_EXPORT(rint)
METALLOID_FLOAT64_EXPORT(round)
METALLOID_FLOAT64_EXPORT(select)
METALLOID_FLOAT64_EXPORT(signbit)
METALLOID_FLOAT64_EXPORT(sqrt)
METALLOID_FLOAT64_EXPORT(trunc)

namespace metal {

template <>
struct numeric_limits<metalloid::float64> {
  static constexpr constant bool is_specialized = true, is_integer = false, is_exact = false, is_signed = true;
  static constexpr constant bool has_infinity = true, has_quiet_NaN = true;
  static constexpr constant int radix = 2, digits = 53, digits10 = 15, max_digits10 = 17;
  static constexpr constant int min_exponent = -1021, max_exponent = 1024;

  static constexpr metalloid::float64 denorm_min() { return metalloid::from_bits(1); }
  static constexpr metalloid::float64 min() { return metalloid::from_bits(metalloid::binary64::kLeadingOne); }
  static constexpr metalloid::float64 epsilon() { return metalloid::from_bits(0x3cbul << 52); }
  static constexpr metalloid::float64 max() { return metalloid::from_bits(metalloid::binary64::kInfinity - 1); }
  static constexpr metalloid::float64 lowest() { return -max(); }
  static constexpr metalloid::float64 infinity() { return metalloid::from_bits(metalloid::binary64::kInfinity); }
  static constexpr metalloid::float64 quiet_NaN() { return metalloid::from_bits(metalloid::binary64::kNan); }
};

}  // namespace metal
