// What the kernels that walk strided tensors share. The host defines these:
//
//   FROM, TO                the element types
//   RANK                    of the walk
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

struct Offsets {
  long from;
  long to;
};

inline Offsets strides_along(constant Walk& walk) {
  constant Axis& axis = walk.axes[RANK - 1];
  return {FROM_STRIDE != UNKNOWN ? FROM_STRIDE : axis.from_stride, TO_STRIDE != UNKNOWN ? TO_STRIDE : axis.to_stride};
}

inline Offsets strides_across(constant Walk& walk) {
  constant Axis& axis = walk.axes[RANK > 1 ? RANK - 2 : 0];
  return {FROM_ACROSS != UNKNOWN ? FROM_ACROSS : axis.from_stride, TO_ACROSS != UNKNOWN ? TO_ACROSS : axis.to_stride};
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
  Offsets at = {walk.from, walk.to};
#pragma unroll
  for (int axis = Axes - 1; axis >= 0; --axis) {
    const uint position = step_along(walk, axis, index);
    at.from += position * walk.axes[axis].from_stride;
    at.to += position * walk.axes[axis].to_stride;
  }
  return at;
}
