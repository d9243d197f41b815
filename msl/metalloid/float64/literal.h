// 0.1_f64 is the float64 nearest to a tenth. MSL's own literals are floats, so the compiler is given the digits to
// read.
#pragma once

#include <metalloid/float64/type.h>

namespace metalloid {
namespace binary64 {

constexpr constant int kLiteralWords = 12;

/// words * 2^exponent, with the lowest word first. Only the top one or two words are zero once it is `aligned`.
struct Literal {
  uint words[kLiteralWords];
  int exponent;
  bool is_inexact;
};

constexpr Literal times_ten_plus(Literal x, uint digit) {
  ulong carry = digit;
  for (int i = 0; i < kLiteralWords; ++i) {
    carry += ulong(x.words[i]) * 10;
    x.words[i] = uint(carry);
    carry >>= 32;
  }
  return x;
}

constexpr Literal tenth_of(Literal x) {
  ulong rest = 0;
  for (int i = kLiteralWords - 1; i >= 0; --i) {
    rest = (rest << 32) | x.words[i];
    x.words[i] = uint(rest / 10);
    rest %= 10;
  }
  x.is_inexact = x.is_inexact || rest != 0;
  return x;
}

/// Makes the top word zero, and the next one not. x is not zero.
constexpr Literal aligned(Literal x) {
  while (x.words[kLiteralWords - 1] == 0 && x.words[kLiteralWords - 2] == 0) {
    for (int i = kLiteralWords - 1; i >= 0; --i) x.words[i] = i > 0 ? x.words[i - 1] : 0;
    x.exponent -= 32;
  }
  if (x.words[kLiteralWords - 1] != 0) {
    x.is_inexact = x.is_inexact || x.words[0] != 0;
    for (int i = 0; i < kLiteralWords; ++i) x.words[i] = i + 1 < kLiteralWords ? x.words[i + 1] : 0;
    x.exponent += 32;
  }
  return x;
}

/// Takes bits from the top, down to the one after the last that the result has room for.
constexpr ulong nearest_bits(Literal x) {
  ulong kept = 0;
  int field = x.exponent + 32 * kLiteralWords + kBias + 53;
  for (int bit = 32 * kLiteralWords - 1; bit >= 0; --bit) {
    const uint value = (x.words[bit / 32] >> (bit % 32)) & 1;
    if (kept < 2 * kLeadingOne && field > 1) {
      kept = 2 * kept + value;
      --field;
    } else {
      x.is_inexact = x.is_inexact || value != 0;
    }
  }
  if (kept == 0) return 0;
  if (field >= 0x7ff) return kInfinity;
  return (ulong(field - 1) << 52) + ((kept + (x.is_inexact ? 1 : (kept >> 1) & 1)) >> 1);
}

/// kNan if the text is not a decimal number.
template <char... kText>
constexpr ulong read_literal() {
  const char text[] = {kText...};
  Literal number = {};
  bool is_zero = true;
  int decimals = 0;
  int power = 0;
  int power_sign = 1;
  char part = '0';
  for (uint i = 0; i < sizeof...(kText); ++i) {
    const char c = text[i];
    if (c == '.' || c == 'e' || c == 'E') {
      part = c == '.' ? c : 'e';
    } else if (c == '-' || c == '+') {
      power_sign = c == '-' ? -1 : 1;
    } else if (c < '0' || c > '9') {
      if (c != '\'') return kNan;
    } else if (part == 'e') {
      power = power > 999 ? power : 10 * power + (c - '0');
    } else {
      number = times_ten_plus(number, uint(c - '0'));
      is_zero = is_zero && c == '0';
      decimals += part == '.' ? 1 : 0;
    }
  }
  power = power * power_sign - decimals;
  if (is_zero || power < -430) return 0;
  if (power > 310) return kInfinity;
  for (; power > 0; --power) number = times_ten_plus(aligned(number), 0);
  for (; power < 0; ++power) number = tenth_of(aligned(number));
  return nearest_bits(aligned(number));
}

}  // namespace binary64
}  // namespace metalloid

template <char... kText>
constexpr metalloid::float64 operator""_f64() {
  static_assert(sizeof...(kText) <= 100, "a _f64 literal may have 100 characters");
  constexpr ulong bits = metalloid::binary64::read_literal<kText...>();
  static_assert(bits != metalloid::binary64::kNan, "a _f64 literal is decimal: give bits to metalloid::from_bits");
  return metalloid::from_bits(bits);
}
