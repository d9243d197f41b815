// Copies and converts where the source is dense along the last axis but one, and the destination along the last.
// A threadgroup turns one square round in its own memory, so both sides move whole lines. Besides the macros of
// strided.h:
//
//   TILE   the square's side
//   WIDTH  neighbouring elements that move as one on each side. The walk counts single elements
//   BATCH  how many lines of the square a thread has in flight at once
#include "strided.h"

// The threads that share a line, and the lines that a threadgroup takes at once.
constant constexpr uint kAcross = TILE / WIDTH < 32 ? TILE / WIDTH : 32;
constant constexpr uint kLines = THREADS / kAcross;
constant constexpr uint kSweep = kAcross * WIDTH;

kernel void copy_tiles(const device FROM* from, device TO* to, constant Walk& walk,
                       uint group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  // The padding puts the elements of a column in different banks.
  threadgroup TO tile[TILE][TILE + (sizeof(TO) < 4 ? 4 / sizeof(TO) : 1)];

  const uint column = step_along(walk, RANK - 1, group) * TILE;
  const uint row = step_along(walk, RANK - 2, group) * TILE;
  const uint height = walk.axes[RANK - 2].extent - row;
  const uint width = walk.axes[RANK - 1].extent - column;
  const Offsets at = locate<RANK - 2>(walk, group);
  const Offsets along = strides_along(walk);
  const Offsets across = strides_across(walk);
  const uint own_x = local % kAcross * WIDTH;
  const uint own_y = local / kAcross;

  from += at.from + ((row + own_x) * across.from) + ((column + own_y) * along.from);
  for (uint first = 0; first < TILE; first += BATCH * kLines) {
    Pack<FROM> held[BATCH][TILE / kSweep] = {};
#pragma unroll
    for (uint i = 0; i < BATCH; ++i) {
      const uint y = first + (i * kLines);
#pragma unroll
      for (uint x = 0; x < TILE; x += kSweep) {
        const device FROM* source = from + (x * across.from) + (y * along.from);
        if (own_x + x < height && own_y + y < width) {
          held[i][x / kSweep] = *reinterpret_cast<const device Pack<FROM>*>(source);
        }
      }
    }
#pragma unroll
    for (uint i = 0; i < BATCH; ++i) {
#pragma unroll
      for (uint x = 0; x < TILE; x += kSweep) {
#pragma unroll
        for (uint j = 0; j < WIDTH; ++j) {
          tile[own_y + first + (i * kLines)][own_x + x + j] = convert<TO>(held[i][x / kSweep].elements[j]);
        }
      }
    }
  }
  metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);

  to += at.to + ((row + own_y) * across.to) + ((column + own_x) * along.to);
  for (uint first = 0; first < TILE; first += BATCH * kLines) {
#pragma unroll
    for (uint i = 0; i < BATCH; ++i) {
      const uint y = first + (i * kLines);
#pragma unroll
      for (uint x = 0; x < TILE; x += kSweep) {
        if (own_x + x >= width || own_y + y >= height) continue;
        Pack<TO> pack;
#pragma unroll
        for (uint j = 0; j < WIDTH; ++j) pack.elements[j] = tile[own_x + x + j][own_y + y];
        *reinterpret_cast<device Pack<TO>*>(to + (y * across.to) + (x * along.to)) = pack;
      }
    }
  }
}
