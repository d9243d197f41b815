// What the stages of the SVD share. src/ops/linalg/svd.cpp describes the method, and defines these:
//
//   ELEMENT  the type of the input and the results
//   REAL     the type that the work is done in
//   LANES    the threads of a team, which shares one column: a part of a SIMD group, or the whole threadgroup
#pragma once

#include "../ops/common.h"

#ifndef REAL
#define ELEMENT float
#define REAL float
#define LANES 32
#endif

using Real = REAL;

// A software operation is too long to repeat.
#if FLOAT64 == 2
#define UNROLLED(times) _Pragma("clang loop unroll(disable)")
#else
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED(times) PRAGMA(unroll times)
#endif

// As in src/ops/linalg/svd.cpp. A wide matrix is taken as its transpose, so rows >= columns.
struct Sizes {
  long matrices;
  long rows;
  long columns;
  // Of the matrix that the reflections act on: a whole number of teams' widths.
  long padded_rows;
  // The matrix that the rotations act on has `padded_columns` of `height` elements. The first `upper_height` of each
  // are the triangular factor's. The rest, if there are any, start as the identity and collect the rotations.
  long padded_columns;
  long height;
  long upper_height;
  // Two columns are rotated if the square of their cosine is above the first, and are not yet orthogonal if it is
  // above the second.
  float rotates_above;
  float unsettled_above;
};

// Of a matrix of the input or the results, which lie one after another.
struct Strides {
  long row;
  long column;
};

// The largest element is scaled to 2^kTopExponent, and a pivot under 2^kFloorExponent counts as zero. That keeps the
// squares of the norms in range, and for float64 their products too.
constexpr constant int kTopExponent = is_real64_v<Real> ? 100 : 20;
constexpr constant int kFloorExponent = is_real64_v<Real> ? -150 : -20;

// The sign, the exponent and the first bits of the fraction. Among numbers that are not negative it sorts as they do.
inline int top_word(float x) { return as_type<int>(x); }
// A power of two that brings a positive x between 1 and 2.
inline float inverse_scale(float x) { return as_type<float>(0x7f000000 - (as_type<int>(x) & 0x7f800000)); }
inline float squared_cosine(float xx, float yy, float xy) { return (xy / xx) * (xy / yy); }

#if FLOAT64 != 0
inline int top_word(Real64 x) { return int(metalloid::to_bits(x) >> 32); }
inline Real64 inverse_scale(Real64 x) {
  return metalloid::from_bits<Real64>(ulong(0x7fe00000 - (top_word(x) & 0x7ff00000)) << 32);
}
inline float squared_cosine(Real64 xx, Real64 yy, Real64 xy) {
  const Real64 product = xx * yy;
  const Real64 scale = inverse_scale(product);
  return fast::divide(float(xy * xy * scale), float(product * scale));
}
#endif

constexpr constant int kFractionBitsInTopWord = is_real64_v<ELEMENT> ? 20 : 23;
constexpr constant int kElementBias = is_real64_v<ELEMENT> ? 1023 : 127;

// Each takes the top word of a matrix's largest magnitude.
inline bool is_all_finite(int largest) { return largest >> kFractionBitsInTopWord <= 2 * kElementBias; }
inline int scaling_exponent(int largest) {
  return kTopExponent + kElementBias - max(largest >> kFractionBitsInTopWord, 1);
}

constexpr constant int kTeams = THREADS / LANES;
constexpr constant int kSimdGroupsInTeam = (LANES + 31) / 32;

// The column that a thread's team has, where there is a team for each column of each matrix. The teams past the last
// repeat its work, so that all meet at each shuffle, but they must not write.
struct Task {
  Index matrix;
  Index column;
  bool is_live;
};

inline Task task_of(uint3 group, uint local, Index matrices, Index columns) {
  const Index team = flat_group(group) * kTeams + Index(local / LANES);
  const Index taken = min(team, matrices * columns - 1);
  return {taken / columns, taken % columns, team == taken};
}

struct Sum {
  template <typename Value>
  static Value of(Value a, Value b) {
    return a + b;
  }
};

struct Largest {
  static int of(int a, int b) { return max(a, b); }
};

// Every thread of the threadgroup must call it. `partials` has room for kSimdGroupsInTeam values.
template <typename Combine, typename Value>
Value over_team(Value value, threadgroup Value* partials, uint local) {
  UNROLLED(5)
  for (ushort step = 1; step < min(LANES, 32); step *= 2) value = Combine::of(value, simd_shuffle_xor(value, step));
  if constexpr (LANES > 32) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (local % 32 == 0) partials[local / 32] = value;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    value = partials[0];
    UNROLLED(4)
    for (int i = 1; i < kSimdGroupsInTeam; ++i) value = Combine::of(value, Value(partials[i]));
  }
  return value;
}

// I + factor * v * v^T. The vector v is zero above row `step`, has `head` there, and below it is the pivot's column.
struct Reflector {
  Real head;
  Real factor;
};

inline Real reflector_element(device const Real* pivot_column, Real head, Index step, Index row) {
  const Real below = pivot_column[row];
  return row > step ? below : row == step ? head : Real(0);
}

// This thread's share of v^T * column.
inline Real reflector_product(device const Real* pivot_column, Real head, device const Real* column, Index step,
                              Index padded_rows, Index lane) {
  Real sum = Real(0);
  UNROLLED(4)
  for (Index first = step - step % LANES; first < padded_rows; first += LANES) {
    sum = fma(reflector_element(pivot_column, head, step, first + lane), Real(column[first + lane]), sum);
  }
  return sum;
}
