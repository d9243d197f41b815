// Shares a walk out among threads. A threadgroup takes STEPS tiles, each of THREADS * WIDTH elements in a row.
#pragma once

#include "walk.h"

// A thread's part of a tile: one pack if that is possible, and else every THREADS-th element. Either way, a SIMD
// group's accesses are neighbours.
struct Share {
  Index first;
  bool is_pack;
};

inline Index tile_start(uint3 group, int step) { return ((flat_group(group) * STEPS) + step) * (THREADS * WIDTH); }

inline Share share_of(constant Walk& walk, Index start, uint thread_index) {
  const bool is_pack = WIDTH > 1 && walk.has_packs != 0 && start + (THREADS * WIDTH) <= Index(walk.size);
  return {start + (Index(thread_index) * (is_pack ? WIDTH : 1)), is_pack};
}

// Past the end, it reads the last element again, so that no load waits for a branch.
template <int Array, Access How, typename T>
Values<T> load_spread(const device T* array, constant Walk& walk, Index first) {
  Values<T> values;
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    values.at[i] = load_one<Array, How>(array, walk, min(first + (i * THREADS), Index(walk.size) - 1));
  }
  return values;
}

template <typename T>
void store(device T* array, constant Walk& walk, Share share, Values<T> values) {
  if (share.is_pack) {
    Pack<T, WIDTH> pack;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) pack.elements[i] = values.at[i];
    *reinterpret_cast<device Pack<T, WIDTH>*>(array + share.first) = pack;
  } else {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      if (share.first + (i * THREADS) < Index(walk.size)) array[share.first + (i * THREADS)] = values.at[i];
    }
  }
}
