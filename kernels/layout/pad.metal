// Writes a box of a padded array. The walk's operands are the output and the input.
//
//   ELEMENT  a word of the size that moves
//   MODE     Mode::constant_value, reflect, replicate or circular
#include "walk.h"

#ifndef ELEMENT
#define ELEMENT ushort
#define MODE Mode::reflect
#endif

using T = ELEMENT;

enum class Mode { constant_value, reflect, replicate, circular };

// The box starts at position `first` of the input, which has `extent` elements along that axis.
struct PaddedAxis {
  long first;
  long extent;
};

inline Index source_of(Index position, Index extent) {
  if (MODE == Mode::reflect) return extent - 1 - abs(extent - 1 - abs(position));
  if (MODE == Mode::circular) return position + (position < 0 ? extent : 0) - (position >= extent ? extent : 0);
  return min(max(position, Index(0)), extent - 1);
}

kernel void pad(device T* output, const device T* input, constant Walk& walk, constant PaddedAxis* axes,
                constant T& value, uint3 group [[threadgroup_position_in_grid]],
                uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  const Walker walker(group, simd, lane);
  T values[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    Place place = walker.place(walk, i);
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      const Index position = place.along[axis] + Index(axes[axis].first);
      const Index extent = Index(axes[axis].extent);
      if (MODE == Mode::constant_value) place.exists = place.exists && position >= 0 && position < extent;
      place.along[axis] = MODE == Mode::constant_value ? position : source_of(position, extent);
    }
    values[i] = value;
    if (place.exists) values[i] = input[offset_in(walk, 1, place)];
  }
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Place place = walker.place(walk, i);
    if (place.exists) output[offset_in(walk, 0, place)] = values[i];
  }
}
