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

// No size is negative. Without `abs`, NVIDIA would get new code whenever other sizes were multiples of 16.
inline Index any_size(long size) { return metal::abs(Index(size)); }

// Returns the position along an axis, and leaves that along all the outer ones in `index`.
inline Index take_position(thread Index& index, constant Divisor& extent) {
  const Index whole = index;
  index =
      WIDE ? whole / Index(extent.value) : Index((mulhi(uint(whole), extent.multiplier) + uint(whole)) >> extent.shift);
  return whole - (index * any_size(extent.value));
}

template <int Array, Access How>
Index inner_stride(constant Walk& walk) {
  return How == kStrided ? any_size(walk.axes[0].strides[Array]) : Index(How == kFlat || How == kRow);
}

template <int Array, Access How>
Index offset_of(constant Walk& walk, Index index) {
  if (How == kSingle) return 0;
  if (How == kFlat) return index;
  Index offset = 0;
#pragma unroll
  for (int axis = 0; axis < RANK; ++axis) {
    const Index position = axis == RANK - 1 ? index : take_position(index, walk.axes[axis].extent);
    offset += position * (axis == 0 ? inner_stride<Array, How>(walk) : any_size(walk.axes[axis].strides[Array]));
  }
  return offset;
}

// A thread's WIDTH elements have the indices first, first + step and so on, if those are below `limit`.
//
// It is quickest if all of them exist, and are part of a run along the innermost axis that begins at `run`. On a GPU
// the run is the thread's own pack. On the CPU it is the whole threadgroup's, and the thread starts at `lane` in it.
struct Share {
  Index first;
  Index step;
  Index limit;
  bool is_run;
  Index run;
  Index lane;
};

// Whether the CPU can take a threadgroup's elements from `start` on as a run.
inline bool fits_in_row(constant Walk& walk, Index start, Index limit) {
  constexpr Index kLength = THREADS * WIDTH;
  if (start + kLength > limit) return false;
  return RANK == 1 || take_position(start, walk.axes[0].extent) + kLength <= Index(walk.axes[0].extent.value);
}

// A thread's elements of one array, in registers.
template <typename T>
struct Values {
  T at[WIDTH];
};

template <int Array, Access How, typename T>
Values<T> load_run(const device T* array, constant Walk& walk, Share share) {
  Values<T> values = {};
  if (How == kUnused) return values;
  const Index offset = offset_of<Array, How>(walk, share.run);
  if constexpr (!ON_CPU && (How == kFlat || How == kRow)) {
    const Pack<T, WIDTH> pack = *reinterpret_cast<const device Pack<T, WIDTH>*>(array + (offset & -WIDTH));
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) values.at[i] = pack.elements[i];
  } else {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      values.at[i] = array[offset + (ON_CPU ? (share.lane + (i * THREADS)) * inner_stride<Array, How>(walk) : 0)];
    }
  }
  return values;
}

template <int Array, Access How, typename T>
Values<T> load_each(const device T* array, constant Walk& walk, Share share) {
  Values<T> values = {};
  if (How == kUnused) return values;
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    const Index index = share.first + (i * share.step);
    const Index offset = offset_of<Array, How>(walk, index);
    if (How == kSingle || index < share.limit) values.at[i] = array[offset];
  }
  return values;
}
