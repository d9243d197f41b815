// Keeps the `k` elements of each tile that sort first, in their old order. It finds the last one's key bit by bit, by
// counting. Besides the macros of keys.h, CHOSEN is at least `k`.
#include "keys.h"

#ifndef CHOSEN
#define CHOSEN 4096
#endif

struct Counts {
  int before;
  int all;
};

// The sums of `count` over the earlier SIMD groups, and over all of them. The two halves of `shared` take turns, so one
// barrier is enough.
inline Counts sum_counts(int count, threadgroup int (&shared)[2][THREADS / 32], int turn, uint simd, uint lane) {
  count = simd_sum(count);
  if (THREADS == 32) return {0, count};
  if (lane == 0) shared[turn & 1][simd] = count;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  count = lane < THREADS / 32 ? shared[turn & 1][lane] : 0;
  return {simd_sum(lane < simd ? count : 0), simd_sum(count)};
}

inline int count_less(thread const Key (&keys)[ITEMS], Key bound) {
  int count = 0;
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) count += keys[i] < bound ? 1 : 0;
  return count;
}

kernel void select_first(SORT_BUFFERS, constant int& k, THREAD_POSITION) {
  threadgroup int shared[2][THREADS / 32];
  threadgroup ushort chosen[CHOSEN];
  const RowTile tile(order, group, simd, lane);
  if (tile.size == 0) return;
  const int wanted = min(k, tile.size);

  Key keys[ITEMS];
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) keys[i] = padded_key(input[tile.at(i)], tile.place(i) < tile.size, order);

  // At most `wanted` keys are less than the bound, and the rest of the wanted ones equal it.
  Key bound = 0;
  int turn = 0;
  Counts less = {0, 0};
#pragma clang loop unroll(disable)
  for (Key bit = kSign; bit != 0 && less.all < wanted; bit >>= 1) {
    const Counts found = sum_counts(count_less(keys, bound | bit), shared, turn++, simd, lane);
    if (found.all <= wanted) {
      bound |= bit;
      less = found;
    }
  }

  // A bit for each item.
  uint less_items = 0;
  uint equal_items = 0;
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    less_items |= keys[i] < bound ? 1U << i : 0;
    equal_items |= keys[i] == bound ? 1U << i : 0;
  }
  const int quota = wanted - less.all;
  int equal_before = sum_counts(int(popcount(equal_items)), shared, turn, simd, lane).before;
  int less_before = less.before;

  for (uint items = simd_or(less_items | equal_items); items != 0; items &= items - 1) {
    const int i = int(ctz(items));
    const bool is_less = ((less_items >> i) & 1) != 0;
    const bool is_equal = ((equal_items >> i) & 1) != 0;
    const uint less_lanes = votes(is_less);
    const uint equal_lanes = votes(is_equal);
    const int ties = equal_before + count_below(equal_lanes, lane);
    if (is_less | (is_equal & (ties < quota))) {
      chosen[less_before + count_below(less_lanes, lane) + min(ties, quota)] = ushort(tile.place(i));
    }
    less_before += int(popcount(less_lanes));
    equal_before += int(popcount(equal_lanes));
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  const Index first = (tile.row * Index(order.kept)) + (tile.number * k);
  for (int i = int((simd * 32) + lane); i < wanted; i += THREADS) {
    values[first + i] = input[tile.start + chosen[i]];
    indices[first + i] = SOURCE_OF(tile.start + chosen[i], tile.begin + chosen[i]);
  }
}
