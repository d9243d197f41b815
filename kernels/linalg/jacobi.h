// Jacobi's rotation of two columns, and an order in which to pair them.
#pragma once

#include "svd.h"

struct Rotation {
  Real cosine;
  Real sine;
};

// One cubic step from a float's guess. 1 / sqrt(1 + t^2) is slower, and for small t it rounds up more often than down,
// which over thousands of rotations lengthens the columns.
inline Real cosine_for(Real tangent) {
  const Real guess = Real(fast::rsqrt(fma(float(tangent), float(tangent), 1.0f)));
  const Real sine = guess * tangent;
  const Real error = fma(-sine, sine, fma(-guess, guess, Real(1)));
  return fma(guess * error, fma(error, Real(0.375f), Real(0.5f)), guess);
}

// The smaller rotation that makes x and y orthogonal, given their products. Its angle needs only a float's precision,
// as the next sweep removes what is left. Its length must be exact.
inline Rotation rotation_for(Real xx, Real yy, Real xy) {
  const Real gap = yy - xx;
  const Real twice = xy + xy;
  const Real scale = inverse_scale(max(abs(gap), abs(twice)));
  const Real rise = twice * scale;
  const float run = float(gap * scale);
  const float radius = fast::sqrt(fma(run, run, float(rise) * float(rise)));
  const Real tangent = rise * Real(fast::divide(1.0f, run + copysign(radius, run)));
  const Real cosine = cosine_for(tangent);
  return {cosine, cosine * tangent};
}

inline void rotate_pair(Rotation by, thread Real& x, thread Real& y) {
  const Real first = fma(by.cosine, x, -(by.sine * y));
  y = fma(by.cosine, y, by.sine * x);
  x = first;
}

// A round-robin tournament of an even `count`: in count - 1 rounds of count / 2 pairs, each meets every other.
inline int2 pair_in_round(int count, int round, int pair) {
  const int circle = count - 1;
  const int ahead = round + pair < circle ? round + pair : round + pair - circle;
  const int behind = round >= pair ? round - pair : round - pair + circle;
  return int2(ahead, pair == 0 ? circle : behind);
}
