// Keeps the `k` elements of each tile that sort first, in their old order. It finds the last one's key bit by bit, by
// counting. The macros are those of keys.h.
#include "keys.h"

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
  const RowTile tile(order, group, simd, lane);
  if (tile.size == 0) return;
  const int wanted = min(k, tile.size);

  Key keys[ITEMS];
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    const Key key = key_of(input[tile.at(i)], order);
    keys[i] = tile.place(i) < tile.size ? key : kLastKey;
  }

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

  int equal = 0;
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) equal += keys[i] == bound ? 1 : 0;
  const int quota = wanted - less.all;
  int equal_before = sum_counts(equal, shared, turn, simd, lane).before;
  int less_before = less.before;

  const Index first = (tile.row * Index(order.kept)) + (tile.number * k);
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    if (!simd_any(keys[i] <= bound)) continue;
    const uint less_lanes = votes(keys[i] < bound);
    const uint equal_lanes = votes(keys[i] == bound);
    const int ties = equal_before + count_below(equal_lanes, lane);
    if (keys[i] < bound || (keys[i] == bound && ties < quota)) {
      const Index to = first + less_before + count_below(less_lanes, lane) + min(ties, quota);
      const Index from = tile.start + tile.place(i);
      values[to] = bits_of(keys[i], order, input + from);
      indices[to] = SOURCE_OF(from, tile.begin + tile.place(i));
    }
    less_before += int(popcount(less_lanes));
    equal_before += int(popcount(equal_lanes));
  }
}
