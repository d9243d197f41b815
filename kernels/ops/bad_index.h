// A kernel that meets an index out of range skips it, and leaves a note that the stream's next wait throws.
#pragma once

#include <metal_stdlib>

// As in src/runtime/bad_indices.cpp.
struct BadIndex {
  metal::atomic_uint claimed;
  uint site;
  long index;
  long extent;
};

// In place of an extent, these say that `index` is the number of a matrix, and what went wrong with it.
constexpr constant long kNotFinite = -1;
constexpr constant long kNotConverged = -2;

inline void report_bad_index(device BadIndex& note, uint site, long index, long extent) {
  if (metal::atomic_exchange_explicit(&note.claimed, 1, metal::memory_order_relaxed) != 0) return;
  note.site = site;
  note.index = index;
  note.extent = extent;
}
