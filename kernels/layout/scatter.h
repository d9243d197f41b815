// What the scatters share. The walk's operands are the output, the source, the indices and, if it covers the
// indexed axis, the position along that.
//
//   ELEMENT  the source's type
//   RESULT   the output's, in which elements are combined. Integers are added and multiplied as unsigned
//   INDEX    the indices'
//   REDUCE   how an element joins the one in its slot. A mean is a sum that also counts
//   SCALED   whether elements are first multiplied by `alpha`
#pragma once

#include "../ops/bad_index.h"
#include "walk.h"

#ifndef ELEMENT
#define ELEMENT half
#define RESULT float
#define INDEX long
#define REDUCE Reduce::mean
#define SCALED 1
#endif

using T = ELEMENT;
using A = RESULT;
using I = INDEX;

// As in src/ops/layout/scatter.cpp.
enum class Reduce { assign, sum, prod, mean, amax, amin };

// The axis that the indices run along.
struct Indexed {
  long extent;
  long stride;
  // How many indices lie along it, and the other operands' strides.
  long length;
  long source_stride;
  long index_stride;
};

template <typename Value>
Value times(Value a, Value b) {
  return a * b;
}
inline float2 times(float2 a, float2 b) { return {(a.x * b.x) - (a.y * b.y), (a.x * b.y) + (a.y * b.x)}; }

template <Reduce How, typename Value>
Value combine(Value held, Value value) {
  if constexpr (How == Reduce::assign) {
    return value;
  } else if constexpr (How == Reduce::prod) {
    return times(held, value);
  } else if constexpr (How == Reduce::amax) {
    return value > held || value != value ? value : held;
  } else if constexpr (How == Reduce::amin) {
    return value < held || value != value ? value : held;
  } else {
    return held + value;
  }
}

inline A contribution(T element, A alpha) { return SCALED ? times(A(element), alpha) : A(element); }
