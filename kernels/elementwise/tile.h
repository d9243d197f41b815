// Shares a walk out among threads. A threadgroup takes STEPS tiles, each of THREADS * WIDTH elements in a row.
#pragma once

#include "walk.h"

inline Index tile_start(uint3 group, int step) { return ((flat_group(group) * STEPS) + step) * (THREADS * WIDTH); }

// A thread takes one pack if it can, and else every THREADS-th element. Either way, lanes access neighbours.
inline Share share_of(constant Walk& walk, Index start, Index thread_index) {
  const Index size = Index(walk.size);
  const bool is_run = ON_CPU ? fits_in_row(walk, start, size) : walk.has_packs && start + (THREADS * WIDTH) <= size;
  return {start + thread_index, THREADS, size, is_run, ON_CPU ? start : start + (thread_index * WIDTH), thread_index};
}

template <typename T>
void store(device T* array, Share share, Values<T> values) {
  if (share.is_run && !ON_CPU) {
    Pack<T, WIDTH> pack;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) pack.elements[i] = values.at[i];
    *reinterpret_cast<device Pack<T, WIDTH>*>(array + share.run) = pack;
    return;
  }
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    const Index index = share.first + (i * share.step);
    if (share.is_run) {
      (array + share.run)[share.lane + (i * THREADS)] = values.at[i];
    } else if (index < share.limit) {
      array[index] = values.at[i];
    }
  }
}
