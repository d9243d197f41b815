// One pass of a radix sort of rows, by the byte of the key at `shift`. `count_digits` fills [rows, 256, tiles], the host
// scans each row of that, and `move_by_digit` moves each tile's elements to their places, in order. Besides the macros
// of keys.h, COUNT is the type of the counts.
#include "keys.h"

#ifndef COUNT
#define COUNT int
#endif

constexpr constant int kDigits = 256;

inline int digit_of(Key bits, constant Order& order, int shift) { return int(key_of(bits, order) >> shift) & (kDigits - 1); }

inline Index count_place(RowTile tile, constant Order& order, int digit) {
  return (((tile.row * kDigits) + digit) * Index(order.tiles.value)) + tile.number;
}

kernel void count_digits(device const BITS* input, device COUNT* counts, constant Order& order, constant int& shift,
                         THREAD_POSITION) {
  threadgroup atomic_uint found[kDigits];
  const RowTile tile(order, group, simd, lane);
  if (tile.size == 0) return;
  const int thread_index = int((simd * 32) + lane);

  Key bits[ITEMS];
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) bits[i] = input[tile.at(i)];
  for (int first = 0; first < kDigits; first += THREADS) {
    atomic_store_explicit(&found[first + thread_index], 0, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    if (tile.place(i) < tile.size) atomic_fetch_add_explicit(&found[digit_of(bits[i], order, shift)], 1, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (int first = 0; first < kDigits; first += THREADS) {
    const int digit = first + thread_index;
    counts[count_place(tile, order, digit)] = COUNT(atomic_load_explicit(&found[digit], memory_order_relaxed));
  }
}

// The lanes that have the same digit as this one.
inline uint peers_of(int digit) {
  uint peers = ~0U;
#pragma unroll
  for (int bit = 1; bit < kDigits; bit *= 2) {
    const bool is_set = (digit & bit) != 0;
    const uint set = votes(is_set);
    peers &= is_set ? set : ~set;
  }
  return peers;
}

using Moved = conditional_t<sizeof(BITS) == 8 || sizeof(COUNT) == 8, ulong, uint>;

kernel void move_by_digit(SORT_BUFFERS, device const COUNT* ends, constant int& shift, THREAD_POSITION) {
  // For each SIMD group and digit: how many it has, and then where they start in the sorted tile.
  threadgroup int counts[THREADS / 32][kDigits];
  threadgroup int sums[kDigits / 32];
  // From a place in the sorted tile to one in the row.
  threadgroup COUNT offsets[kDigits];
  threadgroup Moved sorted[THREADS * ITEMS];

  const RowTile tile(order, group, simd, lane);
  if (tile.size == 0) return;
  const int thread_index = int((simd * 32) + lane);
  const Index row_start = tile.start - tile.begin;

  Key bits[ITEMS];
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) bits[i] = input[tile.at(i)];
  for (int first = 0; first < kDigits; first += THREADS) {
    const int digit = first + thread_index;
    offsets[digit] = digit == 0 && tile.number == 0 ? 0 : ends[count_place(tile, order, digit) - 1];
  }
  for (int first = 0; first < kDigits; first += 32) counts[simd][first + lane] = 0;
  simdgroup_barrier(mem_flags::mem_threadgroup);

  // Each has the digit in its low byte, and above that the number before it in the SIMD group with the same digit.
  int slots[ITEMS];
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    const int digit = digit_of(bits[i], order, shift) | ((kDigits - 1) * int(tile.place(i) >= tile.size));
    const uint peers = peers_of(digit);
    const int rank = counts[simd][digit] + count_below(peers, lane);
    simdgroup_barrier(mem_flags::mem_threadgroup);
    if (peers >> lane == 1) counts[simd][digit] = rank + 1;
    simdgroup_barrier(mem_flags::mem_threadgroup);
    slots[i] = (rank * kDigits) + digit;
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  int starts[kDigits / THREADS];
  for (int i = 0; i < kDigits / THREADS; ++i) {
    const int digit = (i * THREADS) + thread_index;
    int total = 0;
    for (int other = 0; other < THREADS / 32; ++other) total += counts[other][digit];
    starts[i] = simd_prefix_exclusive_sum(total);
    if (lane == 31) sums[digit / 32] = starts[i] + total;
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (int i = 0; i < kDigits / THREADS; ++i) {
    const int digit = (i * THREADS) + thread_index;
    int start = starts[i];
    for (int lower = 0; lower < kDigits / 32; ++lower) start += lower < digit / 32 ? sums[lower] : 0;
    offsets[digit] -= start;
    for (int other = 0; other < THREADS / 32; ++other) {
      const int count = counts[other][digit];
      counts[other][digit] = start;
      start += count;
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  // Both the elements and their indices pass through the sorted tile, so that neighbours are written together.
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    slots[i] = counts[simd][slots[i] & (kDigits - 1)] + (slots[i] >> 8);
    sorted[slots[i]] = bits[i];
  }
  Moved origins[ITEMS];
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) origins[i] = Moved(SOURCE_OF(tile.at(i), tile.begin + tile.place(i)));
  threadgroup_barrier(mem_flags::mem_threadgroup);

  // The input may be memory that another process has changed since it was counted. That must not send a write astray.
  const COUNT last = COUNT(order.length - 1);
  COUNT targets[ITEMS];
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    const int slot = (i * THREADS) + thread_index;
    const Key element = Key(sorted[slot]);
    targets[i] = min(offsets[digit_of(element, order, shift)] + slot, last);
    if (slot < tile.size) (values + row_start)[targets[i]] = BITS(element);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) sorted[slots[i]] = origins[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  UNROLL_ON_GPU
  for (int i = 0; i < ITEMS; ++i) {
    const int slot = (i * THREADS) + thread_index;
    if (slot < tile.size) (indices + row_start)[targets[i]] = POSITION(sorted[slot]);
  }
}
