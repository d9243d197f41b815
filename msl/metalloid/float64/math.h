// Exponentials, logarithms, powers, error functions, sine and cosine, for float64 and for the native dialect's double.
//
// Each is written once, and gives both types the same bits. Every operation on a float64 is inlined as about a hundred
// instructions, so the algorithms are those with the fewest operations outside a loop.
#pragma once

#include <metalloid/float64/tables.h>
#include <metalloid/float64/type.h>

namespace metalloid {
namespace binary64 {

/// The sum of two numbers, of which `low` is far the smaller.
template <typename Real>
struct Pair {
  Real high;
  Real low;
};

/// For an exponent of a normal number.
template <typename Real>
Real power_of_two(int exponent) {
  return from_bits<Real>(ulong(uint(exponent + kBias)) << 52);
}

/// x * 2^exponent, for an x near 1 and an exponent that is at most a little out of range.
inline float64 rescale(float64 x, int exponent) {
  return from_bits(pack(0, ((x.bits << 11) | kSign) >> 1, field_of(x.bits) + exponent));
}

#ifdef __METALLOID_NATIVE__
inline double rescale(double x, int exponent) {
  return x * power_of_two<double>(exponent >> 1) * power_of_two<double>(exponent - (exponent >> 1));
}
#endif

/// By Horner's rule, with the lowest power's coefficient first. A lane may take those of `others` instead.
template <int kTerms, typename Real>
Real polynomial(Real x, constant ulong* coefficients, constant ulong* others, bool takes_others) {
  const ulong last = coefficients[kTerms - 1];
  const ulong other_last = others[kTerms - 1];
  Real sum = from_bits<Real>(takes_others ? other_last : last);
  constexpr int kUnrolled = metal::is_same_v<Real, float64> ? 1 : kTerms;
#pragma unroll kUnrolled
  for (int i = kTerms - 2; i >= 0; --i) {
    const ulong coefficient = coefficients[i];
    const ulong other = others[i];
    sum = metal::fma(sum, x, from_bits<Real>(takes_others ? other : coefficient));
  }
  return sum;
}

template <int kTerms, typename Real>
Real polynomial(Real x, constant ulong* coefficients) {
  return polynomial<kTerms>(x, coefficients, coefficients, false);
}

/// x, or the nearer of -limit and limit if it lies beyond them or is NaN.
template <typename Real>
Real bounded(Real x, int limit) {
  return metal::copysign(metal::min(metal::abs(x), Real(limit)), x);
}

/// A whole number in both forms.
template <typename Real>
struct Whole {
  Real real;
  int integer;
};

/// The nearest to x * factor. Adding 1.5 * 2^52 rounds it, and leaves it in the low bits.
template <typename Real>
Whole<Real> nearest_whole(Real x, ulong factor) {
  const Real shifter = from_bits<Real>(0x4338ul << 48);
  const Real shifted = metal::fma(x, from_bits<Real>(factor), shifter);
  return {shifted - shifter, int(uint(to_bits(shifted)))};
}

/// e^(x + tail), where the tail is tiny. With no tail, the compiler leaves out its addition.
template <bool kHasTail, typename Real>
Real exp_of_sum(Real x, Real tail) {
  const Real within = bounded(x, 800);
  const Whole<Real> k = nearest_whole(within, kInverseLn2);
  Real rest = metal::fma(-k.real, from_bits<Real>(kLn2High), within);
  if constexpr (kHasTail) {
    rest = rest + metal::fma(-k.real, from_bits<Real>(kLn2Low), within == x ? tail : Real(0));
  } else {
    rest = metal::fma(-k.real, from_bits<Real>(kLn2Low), rest);
  }
  return metal::isnan(x) ? x : rescale(polynomial<kExpTerms>(rest, kExp), k.integer);
}

template <typename Real>
Real exp(Real x) {
  return exp_of_sum<false>(x, x);
}

template <typename Real>
Real exp2(Real x) {
  const Real within = bounded(x, 1100);
  const Real whole = metal::rint(within);
  const Real rest = (within - whole) * from_bits<Real>(kLn2);
  return metal::isnan(x) ? x : rescale(polynomial<kExpTerms>(rest, kExp), int(whole));
}

template <typename Real>
Real expm1(Real x) {
  const Real within = metal::clamp(x, Real(-40), Real(710));
  const Whole<Real> k = nearest_whole(within, kInverseLn2);
  const Real rest =
      metal::fma(-k.real, from_bits<Real>(kLn2Low), metal::fma(-k.real, from_bits<Real>(kLn2High), within));
  const Real small = metal::fma(rest * rest, polynomial<kExpTerms - 2>(rest, kExp + 2), rest);
  // Half of the result is found first, as 2^k may overflow where the result does not.
  const Real power = power_of_two<Real>(k.integer - 1);
  const Real halved = metal::fma(power, small, power - Real(0.5f));
  return is_zero(to_bits(x)) || metal::isnan(x) ? x : k.integer == 0 ? small : halved + halved;
}

template <typename Real>
Real tanh(Real x) {
  const Real size = metal::min(metal::abs(x), Real(20));
  const Real grown = binary64::expm1(size + size);
  return metal::isnan(x) ? x : metal::copysign(grown / (grown + Real(2)), x);
}

/// log(x) = base.high + base.low + log1p(rest), where `rest` is exact and under 0.012.
template <typename Real>
struct Logarithm {
  Pair<Real> base;
  Real rest;
};

/// x is 2^k * m, and m times the nearest j / 64 to its inverse is 1 + rest. The sign of x is ignored.
template <typename Real>
Logarithm<Real> reduce_logarithm(Real x) {
  const Parts parts = normalized(to_bits(x));
  const int is_high = int(uint(parts.significand >> 32) > 0x16a09e);
  const Real m = from_bits<Real>(parts.significand + (ulong(uint(kBias - 1 - is_high)) << 52));
  const uint leading = uint(parts.significand >> 32) | 0x100000;
  const float j = metal::rint((is_high != 0 ? 0x1p27f : 0x1p26f) / float(int(leading)));
  const int entry = 2 * (int(j) - kFirstLogEntry);
  const Real k = Real(float(parts.field - kBias + is_high));
  return {{metal::fma(k, from_bits<Real>(kLn2High), from_bits<Real>(kLogTable[entry])),
           metal::fma(k, from_bits<Real>(kLn2Low), from_bits<Real>(kLogTable[entry + 1]))},
          metal::fma(m, Real(j * 0x1p-6f), Real(-1))};
}

/// `result` if x is positive and finite, and else what any logarithm gives.
template <typename Real>
Real unless_special_logarithm(Real x, Real result) {
  const ulong bits = to_bits(x);
  const ulong special = is_zero(bits) ? kSign | kInfinity : bits == kInfinity ? bits : first_nan(bits, bits);
  return is_special(bits) || is_negative(bits) ? from_bits<Real>(special) : result;
}

template <typename Real>
Real sum_logarithm(Logarithm<Real> parts) {
  const Real series = polynomial<kLogTerms>(parts.rest, kLog);
  return parts.base.high + (parts.rest + metal::fma(parts.rest * parts.rest, series, parts.base.low));
}

template <typename Real>
Real log(Real x) {
  return unless_special_logarithm(x, sum_logarithm(reduce_logarithm(x)));
}

template <typename Real>
Real log1p(Real x) {
  const Real sum = x + Real(1);
  Logarithm<Real> parts = reduce_logarithm(sum);
  parts.base.low = parts.base.low + (x - (sum - Real(1))) / sum;
  return is_zero(to_bits(x)) ? x : unless_special_logarithm(sum, sum_logarithm(parts));
}

/// The sum and its rounding error. `a` is zero, or has an exponent no less than b's.
template <typename Real>
Pair<Real> ordered_sum(Real a, Real b) {
  const Real sum = a + b;
  return {sum, (a - sum) + b};
}

/// log|x| to about 65 bits.
template <typename Real>
Pair<Real> long_logarithm(Real x) {
  const Logarithm<Real> parts = reduce_logarithm(x);
  const Real halved = parts.rest * Real(-0.5f);
  // rest - rest^2 / 2, and what its rounding lost.
  const Real head = metal::fma(halved, parts.rest, parts.rest);
  const Real lost = metal::fma(halved, parts.rest, parts.rest - head);
  const Real cube = parts.rest * parts.rest * parts.rest;
  const Real tail = metal::fma(cube, polynomial<kLogTerms - 1>(parts.rest, kLog + 1), lost + parts.base.low);
  const Pair<Real> sum = ordered_sum(parts.base.high, head);
  return ordered_sum(sum.high, sum.low + tail);
}

template <typename Real>
Real scaled_logarithm(Real x, ulong factor_high, ulong factor_low) {
  const Pair<Real> natural = long_logarithm(x);
  const Real high = from_bits<Real>(factor_high);
  const Real tail = metal::fma(natural.low, high, natural.high * from_bits<Real>(factor_low));
  return unless_special_logarithm(x, metal::fma(natural.high, high, tail));
}

template <typename Real>
Real log2(Real x) {
  return scaled_logarithm(x, kInverseLn2, kInverseLn2Low);
}

template <typename Real>
Real log10(Real x) {
  return scaled_logarithm(x, kInverseLn10, kInverseLn10Low);
}

template <typename Real>
Real pow(Real x, Real y) {
  const Pair<Real> logarithm = long_logarithm(x);
  const Real product = y * logarithm.high;
  const Real tail = metal::fma(y, logarithm.low, metal::fma(y, logarithm.high, -product));
  ulong result = to_bits(exp_of_sum<true>(product, tail));

  const ulong base = to_bits(x);
  const ulong power = to_bits(y);
  const int exponent = field_of(power) - kBias;
  const bool is_whole = to_whole(power, Rounding::inward) == power;
  const bool is_odd = is_whole && uint(exponent) <= 52 && ((power >> ((52 - exponent) & 63)) & 1) != 0;
  if (is_special(base) || !is_finite(power)) result = (magnitude(base) > kOne) != is_negative(power) ? kInfinity : 0;
  if (magnitude(base) == kOne) result = kOne;
  if (is_odd) result |= base & kSign;
  if (!are_ordered(base, power) || (is_negative(base) && !is_special(base) && !is_whole))
    result = first_nan(base, power);
  return from_bits<Real>(base == kOne || is_zero(power) ? kOne : result);
}

/// For |x| under 1.
template <typename Real>
Real erf_near_zero(Real x) {
  return metal::fma(x, polynomial<kErfTerms>(x * x, kErf), x);
}

/// For x from 0.5 on. (1 + 2x) e^(x^2) erfc(x) is nearly flat, and smooth in (x - 4) / (x + 4).
template <typename Real>
Real erfc_far_from_zero(Real x) {
  const Real within = metal::min(x, Real(28));
  const Real square = within * within;
  const Real decay = exp_of_sum<true>(-square, metal::fma(-within, within, square));
  const Real flat = polynomial<kErfcTerms>((within - Real(4)) / (within + Real(4)), kErfc);
  return decay * (flat / metal::fma(within, Real(2), Real(1)));
}

template <typename Real>
Real erf(Real x) {
  if (!(metal::abs(x) >= Real(1))) return erf_near_zero(x);
  return metal::copysign(Real(1) - erfc_far_from_zero(metal::abs(x)), x);
}

template <typename Real>
Real erfc(Real x) {
  const bool is_near = !(metal::abs(x) >= Real(0.5f));
  const Real part = is_near ? erf_near_zero(x) : erfc_far_from_zero(metal::abs(x));
  return is_near || metal::signbit(x) ? (is_near ? Real(1) : Real(2)) - part : part;
}

/// An angle as quarter turns, and a rest of at most about pi / 4.
struct Angle {
  int quarters;
  ulong rest;
};

/// Payne and Hanek's reduction. Only 192 bits of 2 / pi bear on the last two whole bits of the product and its
/// fraction.
inline Angle reduce_large_angle(ulong x) {
  const ulong significand = (x & (kLeadingOne - 1)) | kLeadingOne;
  const int first_bit = field_of(x) - kBias + 10;
  const int shift = first_bit & 63;
  ulong high = 0;
  ulong low = 0;
  ulong carry = 0;
#pragma clang loop unroll(disable)
  for (int i = 2; i >= 0; --i) {
    const int word = (first_bit >> 6) + i;
    const ulong window = (kTwoOverPiBits[word] << shift) | (kTwoOverPiBits[word + 1] >> 1 >> (63 - shift));
    const Wide product = wide_product(significand, window);
    low = high;
    high = product.low + carry;
    carry = product.high + ulong(high < carry);
  }
  const Wide signed_fraction = {(high << 2) | (low >> 62), low << 2};
  const Wide fraction = negated_if(is_negative(signed_fraction.high), signed_fraction);
  // No float64 is within 2^-62 of a quarter turn.
  const int zeros = int(metal::clz(fraction.high | 1));
  const ulong leading = (fraction.high << zeros) | (fraction.low >> 1 >> (63 - zeros));
  const ulong radians = wide_product(leading, kHalfPiBits).high;
  const int is_long = int(radians >> 63);
  const ulong rest = round_magnitude((radians >> is_long) | 1, kBias - 1 - zeros + is_long);
  return {int((high >> 62) + (signed_fraction.high >> 63)), (signed_fraction.high & kSign) | rest};
}

/// sin(x + quarters * pi / 2), for x that is not negative.
template <typename Real>
Real turned_sine(Real x, int quarters) {
  const Whole<Real> k = nearest_whole(x, kTwoOverPi);
  Real rest = x;
  constexpr int kUnrolled = metal::is_same_v<Real, float64> ? 1 : 3;
#pragma unroll kUnrolled
  for (int i = 0; i < 3; ++i) rest = metal::fma(-k.real, from_bits<Real>(kHalfPi[i]), rest);
  Angle angle = {k.integer, to_bits(rest)};
  if (field_of(to_bits(x)) >= kBias + 24) angle = reduce_large_angle(to_bits(x));

  const uint turn = uint(angle.quarters) + uint(quarters);
  const bool is_cosine = (turn & 1) != 0;
  rest = from_bits<Real>(angle.rest);
  const Real square = rest * rest;
  const Real first = is_cosine ? Real(1) : rest;
  const Real value = metal::fma(first * square, polynomial<kSinTerms>(square, kSin, kCos, is_cosine), first);
  return !metal::isfinite(x) ? from_bits<Real>(kNan) : (turn & 2) != 0 ? -value : value;
}

template <typename Real>
Real sin(Real x) {
  return from_bits<Real>(to_bits(turned_sine(metal::abs(x), 0)) ^ (to_bits(x) & kSign));
}

template <typename Real>
Real cos(Real x) {
  return turned_sine(metal::abs(x), 1);
}

}  // namespace binary64

#define METALLOID_FLOAT64_FUNCTIONS(Real)                                                                    \
  inline Real cos(Real x) { return binary64::cos(x); }                                                       \
  inline Real erf(Real x) { return binary64::erf(x); }                                                       \
  inline Real erfc(Real x) { return binary64::erfc(x); }                                                     \
  inline Real exp(Real x) { return binary64::exp(x); }                                                       \
  inline Real exp2(Real x) { return binary64::exp2(x); }                                                     \
  inline Real expm1(Real x) { return binary64::expm1(x); }                                                   \
  inline Real log(Real x) { return binary64::log(x); }                                                       \
  inline Real log10(Real x) { return binary64::log10(x); }                                                   \
  inline Real log1p(Real x) { return binary64::log1p(x); }                                                   \
  inline Real log2(Real x) { return binary64::log2(x); }                                                     \
  inline Real pow(Real x, Real y) { return binary64::pow(x, y); }                                            \
  inline Real rsqrt(Real x) { return Real(1) / metal::precise::sqrt(x); }                                    \
  inline Real sin(Real x) { return binary64::sin(x); }                                                       \
  inline Real tanh(Real x) { return binary64::tanh(x); }                                                     \
  inline Real ldexp(Real x, int exponent) { return from_bits<Real>(binary64::scale(to_bits(x), exponent)); } \
  inline Real fmod(Real x, Real y) { return from_bits<Real>(binary64::truncated_remainder(to_bits(x), to_bits(y))); }

METALLOID_FLOAT64_FUNCTIONS(float64)
#ifdef __METALLOID_NATIVE__
METALLOID_FLOAT64_FUNCTIONS(double)
#endif
#undef METALLOID_FLOAT64_FUNCTIONS

}  // namespace metalloid

METALLOID_FLOAT64_EXPORT(cos)
METALLOID_FLOAT64_EXPORT(erf)
METALLOID_FLOAT64_EXPORT(erfc)
METALLOID_FLOAT64_EXPORT(exp)
METALLOID_FLOAT64_EXPORT(exp2)
METALLOID_FLOAT64_EXPORT(expm1)
METALLOID_FLOAT64_EXPORT(fmod)
METALLOID_FLOAT64_EXPORT(ldexp)
METALLOID_FLOAT64_EXPORT(log)
METALLOID_FLOAT64_EXPORT(log10)
METALLOID_FLOAT64_EXPORT(log1p)
METALLOID_FLOAT64_EXPORT(log2)
METALLOID_FLOAT64_EXPORT(pow)
METALLOID_FLOAT64_EXPORT(rsqrt)
METALLOID_FLOAT64_EXPORT(sin)
METALLOID_FLOAT64_EXPORT(tanh)
