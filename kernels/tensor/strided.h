// What the kernels that walk strided tensors share. The host defines these:
//
//   FROM, TO                the element types
//   RANK                    of the walk
//   OFFSET                  int or long, whichever holds the offsets
//   THREADS                 in a threadgroup
//   FROM_STRIDE, TO_STRIDE  the strides along the last axis, or UNKNOWN
//   FROM_ACROSS, TO_ACROSS  those along the axis before it, or UNKNOWN
#pragma once

#include "convert.h"

// As in src/tensor/copy.cpp.
#define UNKNOWN 9999

// So that each file also compiles alone.
#ifndef RANK
#define FROM Float64
#define TO half
#define RANK 3
#define OFFSET long
#define THREADS 256
#define FROM_STRIDE UNKNOWN
#define TO_STRIDE 1
#define FROM_ACROSS 1
#define TO_ACROSS UNKNOWN
#define WIDTH 1
#define RUN 2
#define BATCH 2
#define DEPTH 3
#define FLAT 0
#define TILE 64
#endif

template <typename T>
struct alignas(sizeof(T) * WIDTH) Pack {
  T elements[WIDTH];
};

// As in src/tensor/copy.cpp.
struct Axis {
  long from_stride;
  long to_stride;
  uint extent;
  // How many steps the grid takes along it, and how to divide by that.
  uint steps;
  uint multiplier;
  uint shift;
};

struct Walk {
  // Where the first element is.
  long from;
  long to;
  // The product of all the steps.
  ulong steps;
  Axis axes[RANK];
};

using Offset = OFFSET;

struct Offsets {
  Offset from;
  Offset to;
};

inline Offsets strides_of(constant Axis& axis, int from = UNKNOWN, int to = UNKNOWN) {
  return {Offset(from != UNKNOWN ? from : axis.from_stride), Offset(to != UNKNOWN ? to : axis.to_stride)};
}

inline Offsets strides_along(constant Walk& walk) { return strides_of(walk.axes[RANK - 1], FROM_STRIDE, TO_STRIDE); }

inline Offsets strides_across(constant Walk& walk) {
  return strides_of(walk.axes[RANK > 1 ? RANK - 2 : 0], FROM_ACROSS, TO_ACROSS);
}

// Returns the step along one axis, and leaves in `index` that of the axes before it.
inline uint step_along(constant Walk& walk, int axis, thread uint& index) {
  const uint whole = index;
  if (axis == 0) return whole;
  index = (metal::mulhi(whole, walk.axes[axis].multiplier) + whole) >> walk.axes[axis].shift;
  return whole - (index * walk.axes[axis].steps);
}

// Where element `index` of the first `Axes` axes is.
template <int Axes>
Offsets locate(constant Walk& walk, uint index) {
  Offsets at = {Offset(walk.from), Offset(walk.to)};
#pragma unroll
  for (int axis = Axes - 1; axis >= 0; --axis) {
    const Offset position = Offset(step_along(walk, axis, index));
    const Offsets strides = strides_of(walk.axes[axis]);
    at.from += position * strides.from;
    at.to += position * strides.to;
  }
  return at;
}
