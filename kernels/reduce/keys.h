// Sorting and selection see each element as its bits, and order them by an unsigned key. So one kernel serves every
// type of a size, and float64 needs no arithmetic. Rows are dense. src/ops/reduce/sort.cpp is the host's side.
//
//   BITS      the unsigned type of an element's size
//   FLOATING  whether the elements are floating-point numbers
//   SOURCES   the type of the indices that came with the elements. It is not defined if they are still in place
//   POSITION  the type of the indices that are written
//   ITEMS     elements that a thread holds
#pragma once

#include "lanes.h"

#ifndef BITS
#define BITS ushort
#define FLOATING 1
#define SOURCES int
#define POSITION long
#define ITEMS 16
#define LANES 256
#endif

using Key = conditional_t<sizeof(BITS) == 8, ulong, uint>;
constexpr constant int kKeyBits = 8 * sizeof(BITS);
constexpr constant Key kSign = Key(1) << (kKeyBits - 1);
// What pads a tile. Ties go to the lower index, so it comes after every element.
constexpr constant Key kLastKey = kSign | (kSign - 1);

struct Order {
  // Turns a signed or a descending order into an ascending, unsigned one.
  ulong flip;
  ulong infinity;
  long rows;
  long length;
  // The length of a row of the result.
  long kept;
  // In a row.
  Divisor tiles;
};

#ifdef SOURCES
#define SOURCES_BUFFER device const SOURCES *sources,
#define SOURCE_OF(at, place) POSITION(sources[at])
#else
#define SOURCES_BUFFER
#define SOURCE_OF(at, place) POSITION(place)
#endif
#define SORT_BUFFERS \
  device const BITS *input, SOURCES_BUFFER device BITS *values, device POSITION *indices, constant Order &order

// The two zeros share a key. So do all NaNs, whose key follows infinity's.
inline Key key_of(Key bits, constant Order& order) {
  if (FLOATING) {
    const Key magnitude = bits & ~kSign;
    const Key nan = Key(order.infinity) + 1;
    const Key positive = kSign + min(magnitude, nan);
    const Key negative = kSign - magnitude;
    bits = bits - kSign < nan ? negative : positive;
  }
  return bits ^ Key(order.flip);
}

// A branch here would hold back the next element's load.
inline Key padded_key(Key bits, bool is_element, constant Order& order) {
  return key_of(bits, order) | (kLastKey * Key(!is_element));
}

// The element with that key. `original` is read only if several have it.
inline BITS bits_of(Key key, constant Order& order, device const BITS* original) {
  key ^= Key(order.flip);
  if (!FLOATING) return BITS(key);
  if (key == kSign || key > kSign + Key(order.infinity)) return *original;
  return BITS(key > kSign ? key - kSign : (kSign - key) | kSign);
}

inline uint votes(bool vote) { return uint(simd_vote::vote_t(simd_ballot(vote))); }
inline int count_below(uint lanes, uint lane) { return int(popcount(lanes & ((1U << lane) - 1))); }

// The tile of a threadgroup that takes THREADS * ITEMS elements of a row. Each SIMD group has a run of them, and takes
// 32 neighbours at a time.
struct RowTile {
  RowTile(constant Order& order, uint3 group, uint simd, uint lane) : row(flat_group(group)) {
    number = split_off(row, order.tiles);
    begin = number * (THREADS * ITEMS);
    start = (row * Index(order.length)) + begin;
    size = row < Index(order.rows) ? int(min(Index(THREADS * ITEMS), Index(order.length) - begin)) : 0;
    first = int((simd * 32 * ITEMS) + lane);
  }

  int place(int item) const { return first + (item * 32); }
  // A place past the end repeats the last element.
  Index at(int item) const { return start + min(place(item), size - 1); }

  Index row;
  Index number;
  // In the row, and in the array.
  Index begin;
  Index start;
  // A spare threadgroup has none.
  int size;
  int first;
};
