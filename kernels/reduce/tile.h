// A run of up to TILE elements in threadgroup memory, which moves in packs of WIDTH. LENGTH and INNER are the
// sizes of a slab, or 0 if the kernel serves any.
#pragma once

#include "lanes.h"

#ifndef LENGTH
#define LENGTH 0
#define INNER 0
#endif

struct Slabs {
  // In one threadgroup. Their elements are a multiple of WIDTH.
  long count;
  Divisor inner;
};

// The slabs of one threadgroup. A spare group has no columns.
struct Run {
  Run(constant Pass& pass, constant Slabs& slabs, uint3 group, uint simd, uint lane)
      : thread_index(int((simd * 32) + lane)),
        length(LENGTH != 0 ? LENGTH : int(pass.length)),
        inner(INNER != 0 ? INNER : int(pass.inner)) {
    const Index first = min(flat_group(group) * Index(slabs.count), Index(pass.outer));
    first_column = first * inner;
    start = first_column * length;
    columns = int(min(Index(slabs.count), Index(pass.outer) - first)) * inner;
    size = columns * length;
  }

  // Where a column starts in the run.
  int top(int column, constant Slabs& slabs) const {
    const int slab =
        INNER != 0 || inner == 1 ? int(uint(column) / uint(max(INNER, 1))) : int(quotient(column, slabs.inner));
    return (slab * length * inner) + (INNER != 0 ? int(uint(column) % uint(inner)) : column - (slab * inner));
  }

  int thread_index;
  int length;
  int inner;
  Index first_column;
  Index start;
  int columns;
  int size;
};

template <typename E>
struct Tile {
  // On a GPU a spare pack follows every 128 bytes, or slabs of a round size would all start in one bank.
  static constexpr constant uint kLine = ON_CPU ? TILE : (128 / (sizeof(E) * WIDTH)) * WIDTH;

  static uint place(uint i) { return ON_CPU ? i : i + (i / kLine * WIDTH); }

  alignas(sizeof(E) * WIDTH) E elements[TILE + (TILE / kLine * WIDTH)];
};

template <typename E, typename From>
E held_as(From element) {
  return E(conditional_t<is_same_v<E, From>, E, Accumulator<From>>(element));
}

template <typename E, typename From>
void put_pack(threadgroup Tile<E>& tile, int pack, Pack<From, WIDTH> loaded) {
  Pack<E, WIDTH> converted;
#pragma unroll
  for (int j = 0; j < WIDTH; ++j) converted.elements[j] = held_as<E>(loaded.elements[j]);
  *reinterpret_cast<threadgroup Pack<E, WIDTH>*>(&tile.elements[Tile<E>::place(pack * WIDTH)]) = converted;
}

template <typename E, typename From>
void load_tile(threadgroup Tile<E>& tile, device const From* from, int size, int thread_index) {
  device const Pack<From, WIDTH>* packs = reinterpret_cast<device const Pack<From, WIDTH>*>(from);
  const int whole = size / WIDTH;
  if (ON_CPU) {
    for (int first = 0; first < whole; first += THREADS) {
      if (first + thread_index < whole) put_pack(tile, first + thread_index, packs[first + thread_index]);
    }
  } else if (whole > 0) {
    constexpr int kLoads = TILE / WIDTH / THREADS;
    Pack<From, WIDTH> loaded[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) loaded[i] = packs[min((i * THREADS) + thread_index, whole - 1)];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if ((i * THREADS) + thread_index < whole) put_pack(tile, (i * THREADS) + thread_index, loaded[i]);
    }
  }
  const int last = (whole * WIDTH) + thread_index;
  if (WIDTH > 1 && last < size) tile.elements[Tile<E>::place(last)] = held_as<E>(from[last]);
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

template <typename E, typename To>
void store_tile(threadgroup const Tile<E>& tile, device To* to, int size, int thread_index) {
  threadgroup_barrier(mem_flags::mem_threadgroup);
  const int whole = size / WIDTH;
  for (int first = 0; first < whole; first += THREADS) {
    const int pack = first + thread_index;
    if (pack >= whole) continue;
    const Pack<E, WIDTH> held =
        *reinterpret_cast<threadgroup const Pack<E, WIDTH>*>(&tile.elements[Tile<E>::place(pack * WIDTH)]);
    Pack<To, WIDTH> converted;
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) converted.elements[j] = To(held.elements[j]);
    reinterpret_cast<device Pack<To, WIDTH>*>(to)[pack] = converted;
  }
  const int last = (whole * WIDTH) + thread_index;
  if (WIDTH > 1 && last < size) to[last] = To(tile.elements[Tile<E>::place(last)]);
}
