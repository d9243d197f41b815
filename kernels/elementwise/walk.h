// Finds the elements of arrays that are broadcast together. src/ops/elementwise/walk.h is the host's side.
//
//   ARRAYS  how many are read
//   RANK    the axes that are left once those that every array walks as one are joined
//   WIDTH   the elements that a thread holds at a time
#pragma once

#include "../ops/common.h"

// How an array lies, as the walk's index counts up.
enum Access {
  kUnused,
  kSingle,  // one element serves for all
  kFlat,    // the index is its offset
  kRow,     // dense along the innermost axis
  kColumn,  // the same all along that axis
  kStrided,
};

struct Axis {
  Divisor extent;
  long strides[ARRAYS];
};

struct Walk {
  long size;
  // Whether the WIDTH elements from each multiple of WIDTH can move as one, in every array.
  long has_packs;
  // The innermost is first.
  Axis axes[RANK];
};

template <int Array, Access How>
Index offset_of(constant Walk& walk, Index index) {
  if (How == kSingle) return 0;
  if (How == kFlat) return index;
  Index offset = 0;
#pragma unroll
  for (int axis = 0; axis < RANK; ++axis) {
    const Index position = axis == RANK - 1 ? index : split_off(index, walk.axes[axis].extent);
    const bool is_known = axis == 0 && How != kStrided;
    offset += position * (is_known ? Index(How == kRow) : Index(walk.axes[axis].strides[Array]));
  }
  return offset;
}

// A thread's elements of one array, in registers.
template <typename T>
struct Values {
  T at[WIDTH];
};

template <int Array, Access How, typename T>
T load_one(const device T* array, constant Walk& walk, Index index) {
  return How == kUnused ? T() : array[offset_of<Array, How>(walk, index)];
}

// The WIDTH elements from `index` on. The walk must have packs.
template <int Array, Access How, typename T>
Values<T> load_pack(const device T* array, constant Walk& walk, Index index) {
  Values<T> values;
  if constexpr (How == kFlat || How == kRow) {
    const Pack<T, WIDTH> pack =
        *reinterpret_cast<const device Pack<T, WIDTH>*>(array + offset_of<Array, How>(walk, index));
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) values.at[i] = pack.elements[i];
  } else {
    const T value = load_one<Array, How>(array, walk, index);
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) values.at[i] = value;
  }
  return values;
}
