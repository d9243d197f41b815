// Copies and converts rows, or fills them. Besides the macros of strided.h:
//
//   WIDTH  neighbouring elements that move as one, and that the walk counts as one
//   RUN    a SIMD group takes this many times 32 of those
//   BATCH  how many of a thread's are in flight at once
//   FLAT   whether they run on from one row into the next. If not, each step of the walk is a stretch of one row
//   DEPTH  a thread takes the same columns of this many rows, which are the whole of the last axis but one
#include "pieces.h"
#include "strided.h"

struct Spot {
  Offsets at;
  bool exists;
};

// Where a lane's `i`th pack is.
inline Spot spot_of(constant Walk& walk, uint simd_group, uint lane, uint i) {
  uint index = FLAT ? (((simd_group * RUN) + i) * 32) + lane : simd_group;
  const bool has_step = index < uint(walk.steps);
  const uint step = step_along(walk, RANK - 1, index);
  const Offset column = Offset(FLAT ? step : (step * RUN * 32) + lane);
  const Offset further = Offset(FLAT ? 0 : i * 32);
  const Offsets row = locate<RANK - 1>(walk, index);
  const Offsets along = strides_along(walk);
  return {{row.from + (column * along.from) + (further * along.from), row.to + (column * along.to) + (further * along.to)},
          has_step && (FLAT || uint(column) + uint(further) < walk.axes[RANK - 1].extent)};
}

kernel void copy_rows(const device Pack<FROM>* from, device Pack<TO>* to, constant Walk& walk,
                      uint group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                      uint lane [[thread_index_in_simdgroup]]) {
  const uint simd_group = (group * (THREADS / 32)) + simd;
  const Offsets across = strides_across(walk);

  // BATCH loads are issued before the first store has to wait for one.
#pragma unroll
  for (uint first = 0; first < RUN; first += BATCH) {
    Pack<FROM> packs[BATCH][DEPTH] = {};
#pragma unroll
    for (uint i = 0; i < BATCH; ++i) {
      const Spot spot = spot_of(walk, simd_group, lane, first + i);
      if (!spot.exists) continue;
#pragma unroll
      for (uint row = 0; row < DEPTH; ++row) packs[i][row] = (from + spot.at.from)[row * across.from];
    }
#pragma unroll
    for (uint i = 0; i < BATCH; ++i) {
      const Spot spot = spot_of(walk, simd_group, lane, first + i);
      if (!spot.exists) continue;
#pragma unroll
      for (uint row = 0; row < DEPTH; ++row) {
        Pack<TO> converted;
#pragma unroll
        for (uint j = 0; j < WIDTH; ++j) converted.elements[j] = convert<TO>(packs[i][row].elements[j]);
        (to + spot.at.to)[row * across.to] = converted;
      }
    }
  }
}

kernel void fill_rows(constant TO& value, device Pack<TO>* to, constant Walk& walk,
                      uint group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                      uint lane [[thread_index_in_simdgroup]]) {
  Pack<TO> pack;
#pragma unroll
  for (uint j = 0; j < WIDTH; ++j) pack.elements[j] = value;
#pragma unroll
  for (uint i = 0; i < RUN; ++i) {
    const Spot spot = spot_of(walk, (group * (THREADS / 32)) + simd, lane, i);
    if (spot.exists) to[spot.at.to] = pack;
  }
}

// A threadgroup's first thread copies RUN neighbouring dense rows, in pieces of WIDTH elements.
kernel void copy_short_rows(const device FROM* from, device FROM* to, constant Walk& walk,
                            uint group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  constexpr int kAcross = RANK > 1 ? RANK - 2 : 0;
  if (local != 0) return;
  const uint first = step_along(walk, kAcross, group) * RUN;
  const uint end = metal::min(first + RUN, walk.axes[kAcross].extent);
  const uint length = walk.axes[RANK - 1].extent;
  const Offsets at = locate<kAcross>(walk, group);
  const Offsets across = strides_across(walk);
  for (uint row = first; row < end; ++row) {
    copy_pieces<WIDTH>(to + at.to + (row * across.to), from + at.from + (row * across.from), length);
  }
}
