// The arithmetic of IEEE binary64 on the bits of its operands, rounded to nearest with ties to even.
//
// A NaN result is the first NaN operand, made quiet, or else kNan.
#pragma once

#include <metal_stdlib>

namespace metalloid {
namespace binary64 {

constexpr constant ulong kSign = 1ul << 63;
constexpr constant ulong kLeadingOne = 1ul << 52;
constexpr constant ulong kQuiet = 1ul << 51;
constexpr constant ulong kOne = 0x3fful << 52;
constexpr constant ulong kInfinity = 0x7fful << 52;
constexpr constant ulong kNan = kInfinity | kQuiet;
constexpr constant int kBias = 1023;

inline ulong magnitude(ulong x) { return x & ~kSign; }
inline int field_of(ulong x) { return int(uint(x >> 52) & 0x7ff); }
inline bool is_negative(ulong x) { return long(x) < 0; }
inline bool is_zero(ulong x) { return magnitude(x) == 0; }
inline bool is_nan(ulong x) { return long(magnitude(x)) > long(kInfinity); }
inline bool is_finite(ulong x) { return field_of(x) != 0x7ff; }
/// Zero, infinite or NaN.
inline bool is_special(ulong x) { return magnitude(x) - 1 >= kInfinity - 1; }
inline ulong first_nan(ulong a, ulong b) { return is_nan(a) ? a | kQuiet : is_nan(b) ? b | kQuiet : kNan; }

/// The magnitude is significand * 2^(field - kBias - 52).
struct Parts {
  ulong significand;
  int field;
};

inline Parts split(ulong x) {
  const int field = metal::max(field_of(x), 1);
  return {magnitude(x) - (ulong(uint(field - 1)) << 52), field};
}

/// With the leading one at bit 52 even if x is subnormal. Zero has a field below that of any product.
inline Parts normalized(ulong x) {
  Parts parts = {(x & (kLeadingOne - 1)) | kLeadingOne, field_of(x)};
  if (parts.field == 0) {
    const int shift = int(metal::clz(magnitude(x))) - 11;
    parts = {magnitude(x) << shift, is_zero(x) ? -4000 : 1 - shift};
  }
  return parts;
}

/// The lowest bit of the result is set if any that were lost was, which is all that rounding needs of them.
inline ulong shift_right_sticky(ulong x, int count) {
  const uint shift = uint(metal::min(count, 63));
  const ulong kept = x >> shift;
  return kept | ulong((kept << shift) != x);
}

/// Drops the ten lowest bits. The leading one, and any carry out of the rounding, add to the exponent's field.
inline ulong round_magnitude(ulong significand, int field) {
  const ulong rounded = (significand + 0x1ff + ((significand >> 10) & 1)) >> 10;
  return field >= 0x7ff ? kInfinity : (ulong(uint(field - 1)) << 52) + rounded;
}

/// The nearest number to significand * 2^(field - kBias - 62). The leading one is at bit 62.
inline ulong pack(ulong sign, ulong significand, int field) {
  return sign | round_magnitude(shift_right_sticky(significand, metal::max(1 - field, 0)), metal::max(field, 1));
}

struct Wide {
  ulong high;
  ulong low;
};

/// From 32-bit products, which every target has in its vector unit.
inline Wide wide_product(ulong a, ulong b) {
  const ulong mask = 0xffffffff;
  const ulong lowest = (a & mask) * (b & mask);
  const ulong middle = (a >> 32) * (b & mask) + (lowest >> 32);
  const ulong other = (a & mask) * (b >> 32) + (middle & mask);
  return {(a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32), (other << 32) | (lowest & mask)};
}

inline Wide shift_right_sticky(Wide x, int count) {
  const bool is_far = count >= 64;
  const ulong high = is_far ? 0 : x.high;
  const ulong low = is_far ? x.high | ulong(x.low != 0) : x.low;
  const int shift = metal::min(count, 127) & 63;
  return {high >> shift, (high << 1 << (63 - shift)) | shift_right_sticky(low, shift)};
}

inline Wide negated_if(bool condition, Wide x) {
  return {condition ? ~x.high + ulong(x.low == 0) : x.high, condition ? 0 - x.low : x.low};
}

/// a + b, or with `flip` as kSign, a - b.
inline ulong add(ulong a, ulong b, ulong flip = 0) {
  const ulong term = b ^ flip;
  const bool swaps = long(magnitude(a)) < long(magnitude(b));
  const ulong larger = swaps ? term : a;
  if (!is_finite(larger)) return is_nan(larger) || (a ^ term) == kSign ? first_nan(a, b) : larger;

  const Parts x = split(larger);
  const Parts y = split(swaps ? a : term);
  const ulong aligned = shift_right_sticky(y.significand << 9, x.field - y.field);
  const ulong sum = (x.significand << 9) + (is_negative(a ^ term) ? 0 - aligned : aligned);
  const int shift = metal::min(int(metal::clz(sum)) - 1, x.field);
  return sum == 0 ? a & term & kSign : (larger & kSign) | round_magnitude(sum << shift, x.field + 1 - shift);
}

/// The product where an operand is special, and else a zero of the product's sign.
inline ulong special_product(ulong a, ulong b) {
  const bool is_invalid = is_nan(a) || is_nan(b) || is_zero(a) || is_zero(b);
  const ulong sign = (a ^ b) & kSign;
  return is_finite(a) && is_finite(b) ? sign : is_invalid ? first_nan(a, b) : sign | kInfinity;
}

inline ulong multiply(ulong a, ulong b) {
  if (is_special(a) || is_special(b)) return special_product(a, b);
  const Parts x = normalized(a);
  const Parts y = normalized(b);
  const Wide product = wide_product(x.significand << 10, y.significand << 11);
  const int carry = int(product.high >> 62);
  const ulong significand = (product.high << (1 - carry)) | ulong(product.low != 0);
  return pack((a ^ b) & kSign, significand, x.field + y.field - kBias + carry);
}

inline ulong multiply_add(ulong a, ulong b, ulong c) {
  if (is_special(a) || is_special(b) || !is_finite(c)) {
    const ulong product = special_product(a, b);
    if (is_nan(product) || is_nan(c)) return first_nan(product, c);
    if (is_zero(product)) return is_zero(c) ? product & c : c;
    return (product ^ c) == kSign ? kNan : product;
  }
  const Parts x = normalized(a);
  const Parts y = normalized(b);
  const Parts z = normalized(c);

  // In both terms, bit 123 stands for 2^(field - kBias). Bits are lost only from one that is far the smaller.
  const Wide product = wide_product(x.significand << 10, y.significand << 9);
  const int product_field = x.field + y.field - kBias;
  const bool swaps = product_field < z.field;
  const Wide first = {swaps ? z.significand << 7 : product.high, swaps ? 0 : product.low};
  Wide second = {swaps ? product.high : z.significand << 7, swaps ? product.low : 0};
  second = negated_if(is_negative(a ^ b ^ c), shift_right_sticky(second, metal::abs(product_field - z.field)));

  Wide sum = {first.high + second.high, first.low + second.low};
  sum.high += ulong(sum.low < first.low);
  const ulong sign = ((swaps ? c : a ^ b) ^ sum.high) & kSign;
  sum = negated_if(is_negative(sum.high), sum);

  // A sum that cancels its whole high word is exact, and its lowest bits are zeros.
  const bool is_short = sum.high == 0;
  const ulong high = is_short ? sum.low >> 2 : sum.high;
  const ulong low = is_short ? 0 : sum.low;
  const int shift = int(metal::clz(high)) - 1;
  const ulong significand = (high << shift) | (low >> 1 >> (63 - shift)) | ulong((low << shift) != 0);
  const int field = metal::max(product_field, z.field) + (is_short ? 3 - 62 : 3) - shift;
  return high == 0 ? 0 : pack(sign, significand, field);
}

/// The nearest integer to (x >> shift) * factor. Division and square root guess their digits so, and keep exact
/// remainders, which make up for an error of a few units in the float's last place.
inline long guess_digit(long x, int shift, float factor) { return int(metal::rint(float(int(x >> shift)) * factor)); }

inline ulong divide(ulong a, ulong b) {
  const ulong sign = (a ^ b) & kSign;
  if (is_special(a) || is_special(b)) {
    if (is_nan(a) || is_nan(b) || magnitude(a) == magnitude(b)) return first_nan(a, b);
    return magnitude(a) > magnitude(b) ? sign | kInfinity : sign;
  }
  const Parts x = normalized(a);
  const Parts y = normalized(b);
  const int borrow = int(long(x.significand) < long(y.significand));
  const float factor = 0x1p19f / float(int(y.significand >> 23));

  // Three digits of 18 bits follow the leading one.
  ulong remainder = x.significand << borrow;
  ulong quotient = 0;
  for (int step = 0; step < 3; ++step) {
    const ulong digit = ulong(guess_digit(long(remainder), 24, factor));
    quotient = (quotient << 18) + digit;
    remainder = (remainder << 18) - digit * y.significand;
  }
  quotient -= remainder >> 63;
  return pack(sign, (quotient << 8) | ulong(remainder != 0), x.field - y.field + kBias - borrow);
}

inline ulong square_root(ulong a) {
  if (is_special(a) || is_negative(a)) return is_zero(a) || a == kInfinity ? a : first_nan(a, a);
  const Parts x = normalized(a);
  const int doubled_field = x.field + kBias;
  const ulong square = x.significand << (doubled_field & 1);

  // The root grows from 21 bits to 38, and then to 55. Only the low words of the squares differ.
  const float estimate = metal::precise::sqrt(float(int(square >> 24))) * 64.0f;
  const float factor = 512.0f / estimate;
  ulong root = uint(int(metal::rint(estimate)));
  root = (root << 17) + ulong(guess_digit(long(square - ((root * root) << 12)), 6, 2.0f * factor));
  root = (root << 17) + ulong(guess_digit(long((square << 22) - root * root), 10, factor));
  const ulong remainder = (square << 56) - root * root;
  root -= remainder >> 63;
  return round_magnitude((root << 8) | ulong(remainder != 0), doubled_field >> 1);
}

/// a * 2^exponent.
inline ulong scale(ulong a, int exponent) {
  if (is_special(a)) return a;
  const Parts x = normalized(a);
  return pack(a & kSign, x.significand << 10, x.field + metal::clamp(exponent, -4000, 4000));
}

/// What is left of a once whole multiples of b are taken away. It is exact.
inline ulong truncated_remainder(ulong a, ulong b) {
  if (!is_finite(a) || is_nan(b) || is_zero(b)) return first_nan(a, b);
  if (magnitude(a) < magnitude(b)) return a;
  const Parts x = split(a);
  const Parts y = split(b);
  ulong rest = x.significand;
  int gap = x.field - y.field;
  do {
    const int step = metal::min(gap, 11);
    rest = (rest << step) % y.significand;
    gap -= step;
  } while (gap > 0);
  const int shift = int(metal::clz(rest)) - 1;
  return rest == 0 ? a & kSign : pack(a & kSign, rest << shift, y.field + 10 - shift);
}

inline bool are_ordered(ulong a, ulong b) { return !is_nan(a) & !is_nan(b); }

/// An integer that sorts as the number does. Both zeros give 0.
inline long rank(ulong x) { return is_negative(x) ? long(kSign - x) : long(x); }

}  // namespace binary64
}  // namespace metalloid
