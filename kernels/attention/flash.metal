// Flash attention on simdgroup_matrix. A SIMD group keeps its queries and their sums in registers, and the threadgroup
// shares one tile of keys and values after another.
//
//   DEPTH    of a head, rounded up
//   KEYS     in a tile
//   STRIPS   of 8 queries, in a SIMD group
#include "attention.h"

#ifndef DEPTH
#define DEPTH 128
#define KEYS 32
#define STRIPS 2
#endif

// The padding puts the rows of a matrix in different banks.
constant constexpr int kPitch = DEPTH + 16 / sizeof(T);
constant constexpr int kRowPacks = DEPTH / WIDTH;
constant constexpr int kOwnedPacks = (KEYS * kRowPacks + THREADS - 1) / THREADS;

using Matrix = simdgroup_matrix<T, 8, 8>;
using Sums = simdgroup_matrix<float, 8, 8>;

// A thread's share of a tile, on its way to threadgroup memory. It is zero past the last key and the last column.
struct Share {
  Pack<T, WIDTH> packs[kOwnedPacks];

  void load(const device T* rows, Index stride, Index count, int depth, uint local) {
#pragma unroll
    for (int i = 0; i < kOwnedPacks; ++i) {
      const int row = (local + i * THREADS) / kRowPacks;
      const int column = (local + i * THREADS) % kRowPacks * WIDTH;
      packs[i] = {};
      if (row < min(count, Index(KEYS)) && column < depth) {
        packs[i] = *reinterpret_cast<const device Pack<T, WIDTH>*>(rows + row * stride + column);
      }
    }
  }

  void store(threadgroup T* tile, uint local) const {
#pragma unroll
    for (int i = 0; i < kOwnedPacks; ++i) {
      const uint row = (local + i * THREADS) / kRowPacks;
      const uint column = (local + i * THREADS) % kRowPacks * WIDTH;
      if (row < KEYS) *reinterpret_cast<threadgroup Pack<T, WIDTH>*>(tile + row * kPitch + column) = packs[i];
    }
  }
};

// Eight queries. A lane has two neighbouring columns of one row of each matrix, and lanes 1 and 8 apart share that row.
struct Strip {
  Matrix queries[DEPTH / 8];
  Sums sums[DEPTH / 8];
  float largest;
  float total;

  // The scores are powers of two.
  void weigh(const thread Sums* scores, thread Matrix* weights) {
    float most = largest;
#pragma unroll
    for (int j = 0; j < KEYS / 8; ++j) most = fmax(most, fmax(scores[j].thread_elements()[0], scores[j].thread_elements()[1]));
    most = fmax(most, simd_shuffle_xor(most, 1));
    most = fmax(most, simd_shuffle_xor(most, 8));
    const float base = base_of(most);
    const float shrink = exp2(largest - base);
    largest = most;
    total *= shrink;
#pragma unroll
    for (int i = 0; i < KEYS / 4; ++i) {
      const float weight = exp2(scores[i / 2].thread_elements()[i % 2] - base);
      total += weight;
      weights[i / 2].thread_elements()[i % 2] = T(weight);
    }
#pragma unroll
    for (int i = 0; i < DEPTH / 4; ++i) sums[i / 2].thread_elements()[i % 2] *= shrink;
  }
};

kernel void attention_flash(ATTENTION_ARGUMENTS, device T* out, uint3 group [[threadgroup_position_in_grid]],
                            uint local [[thread_index_in_threadgroup]], uint simdgroup [[simdgroup_index_in_threadgroup]],
                            uint lane [[thread_index_in_simdgroup]]) {
  constexpr int kQueries = THREADS / 32 * 8 * STRIPS;
  threadgroup Pack<T, WIDTH> tiles[2][KEYS * kPitch / WIDTH];
  threadgroup T* keys = reinterpret_cast<threadgroup T*>(tiles[0]);
  threadgroup T* values = reinterpret_cast<threadgroup T*>(tiles[1]);
  Index entry = flat_group(group);
  if (entry >= Index(attention.jobs)) return;
  // The last queries see the most keys, so they start first.
  const Index top = (Index(attention.blocks.value) - 1 - split_off(entry, attention.blocks)) * kQueries;
  Index head = split_off(entry, attention.sharing);
  const Index key_head = split_off(entry, attention.key_heads);
  head += key_head * Index(attention.sharing.value);
  const Index own_top = top + simdgroup * 8 * STRIPS;
  const int own_row = (lane / 4 & 4) + lane / 2 % 4;
  const int own_column = (lane / 4 & 2) * 2 + lane % 2 * 2;
  const auto position_in = [&](int strip) { return min(own_top + 8 * strip + own_row, Index(attention.queries) - 1); };

  Strip strips[STRIPS];
#pragma unroll
  for (int s = 0; s < STRIPS; ++s) {
    const device T* row = query + attention.query.offset(entry, head, position_in(s));
#pragma unroll
    for (int i = 0; i < DEPTH / 4; ++i) {
      const int column = 8 * (i / 2) + own_column + i % 2;
      strips[s].queries[i / 2].thread_elements()[i % 2] = column < int(attention.depth) ? row[column] : T(0);
      strips[s].sums[i / 2].thread_elements()[i % 2] = 0;
    }
    strips[s].largest = -INFINITY;
    strips[s].total = 0;
  }

  const Index begin = max(top - Index(attention.behind), Index(0));
  const Index end = min(top + kQueries + Index(attention.ahead), Index(attention.keys));
  Share next_keys;
  Share next_values;
  const auto load = [&](Index left) {
    next_keys.load(key + attention.key.offset(entry, key_head, left), Index(attention.key.row), end - left, int(attention.depth), local);
    next_values.load(value + attention.value.offset(entry, key_head, left), Index(attention.value.row), end - left,
                     int(attention.value_depth), local);
  };
  if (begin < end) load(begin);
  for (Index left = begin; left < end; left += KEYS) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    next_keys.store(keys, local);
    next_values.store(values, local);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (left + KEYS < end) load(left + KEYS);

    Sums scores[STRIPS][KEYS / 8];
#pragma unroll
    for (int j = 0; j < KEYS / 8; ++j) {
#pragma unroll
      for (int s = 0; s < STRIPS; ++s) scores[s][j] = Sums(0);
#pragma unroll
      for (int d = 0; d < DEPTH / 8; ++d) {
        Matrix turned;
        simdgroup_load(turned, keys + 8 * j * kPitch + 8 * d, kPitch, ulong2(0), true);
#pragma unroll
        for (int s = 0; s < STRIPS; ++s) simdgroup_multiply_accumulate(scores[s][j], strips[s].queries[d], turned, scores[s][j]);
      }
    }

    const bool sees_all = !HAS_MASK && left + KEYS <= min(own_top + Index(attention.ahead) + 1, Index(attention.keys)) &&
                          left >= own_top + 8 * STRIPS - Index(attention.behind);
    Matrix weights[STRIPS][KEYS / 8];
#pragma unroll
    for (int s = 0; s < STRIPS; ++s) {
      const device MASK* mask_row = mask + attention.mask.offset(entry, head, position_in(s));
      if (sees_all) {
#pragma unroll
        for (int i = 0; i < KEYS / 4; ++i) scores[s][i / 2].thread_elements()[i % 2] *= attention.scale * kLog2E;
      } else {
#pragma unroll
        for (int i = 0; i < KEYS / 4; ++i) {
          const float score = scores[s][i / 2].thread_elements()[i % 2];
          const Index at = left + 8 * (i / 2) + own_column + i % 2;
          scores[s][i / 2].thread_elements()[i % 2] = masked(attention, mask_row, position_in(s), at, score);
        }
      }
      strips[s].weigh(scores[s], weights[s]);
    }

#pragma unroll
    for (int d = 0; d < DEPTH / 8; ++d) {
#pragma unroll
      for (int j = 0; j < KEYS / 8; ++j) {
        Matrix block;
        simdgroup_load(block, values + 8 * j * kPitch + 8 * d, kPitch);
#pragma unroll
        for (int s = 0; s < STRIPS; ++s) simdgroup_multiply_accumulate(strips[s].sums[d], weights[s][j], block, strips[s].sums[d]);
      }
    }
  }

#pragma unroll
  for (int s = 0; s < STRIPS; ++s) {
    float total = strips[s].total + simd_shuffle_xor(strips[s].total, 1);
    const float factor = inverse_of(total + simd_shuffle_xor(total, 8));
    if (own_top + 8 * s + own_row >= Index(attention.queries)) continue;
    device T* row = out + ((entry * Index(attention.heads) + head) * Index(attention.queries) + position_in(s)) * Index(attention.value_depth);
#pragma unroll
    for (int i = 0; i < DEPTH / 4; ++i) {
      const int column = 8 * (i / 2) + own_column + i % 2;
      if (column < int(attention.value_depth)) row[column] = T(strips[s].sums[i / 2].thread_elements()[i % 2] * factor);
    }
  }
}
