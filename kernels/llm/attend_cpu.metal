// What attend.metal does, for the CPU. A threadgroup is one SIMD group, with a few queries that share their keys. It
// takes the keys 32 at a time, so that their softmax is one vector's work. Besides those of heads.h:
//
//   OUT      the result's type
//   QUERIES  to a threadgroup
#include "heads.h"
#include "sequence.h"

#ifndef QUERIES
#define OUT float
#define QUERIES 2
#endif

// A lane has one feature of each.
constant constexpr int kPieces = (HEAD_SIZE + 31) / 32;

inline bool has_feature(int piece, uint lane) { return piece < HEAD_SIZE / 32 || lane < HEAD_SIZE % 32; }

template <typename Pointer>
float load_feature(Pointer head, int piece, uint lane) {
  return has_feature(piece, lane) ? float((head + piece * 32)[lane]) : 0;
}

// The softmaxes so far. Their weights are relative to the highest score.
struct Softmaxes {
  float queries[QUERIES][kPieces];
  float sums[QUERIES][kPieces];
  float highest[QUERIES];
  // A lane has its own keys' share.
  float totals[QUERIES];

  // `count` is from 1 to 32. `shared` holds their scores, and then their weights.
  void add(const device T* keys, const device T* values, long count, threadgroup float (&shared)[QUERIES][32],
           uint lane) {
#pragma unroll 1
    for (long k = 0; k < count; ++k) {
      float products[QUERIES] = {};
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const float key = load_feature(keys + k * HEAD_SIZE, piece, lane);
#pragma unroll
        for (int q = 0; q < QUERIES; ++q) products[q] = fma(queries[q][piece], key, products[q]);
      }
#pragma unroll
      for (int q = 0; q < QUERIES; ++q) {
        const float score = simd_sum(products[q]);
        if (lane == 0) shared[q][k] = score;
      }
    }
    simdgroup_barrier(mem_flags::mem_threadgroup);

    float factors[QUERIES];
#pragma unroll
    for (int q = 0; q < QUERIES; ++q) {
      const float score = lane < count ? shared[q][lane] : -INFINITY;
      const float best = max(highest[q], simd_max(score));
      const float weight = fast::exp2(score - best);
      factors[q] = fast::exp2(highest[q] - best);
      highest[q] = best;
      totals[q] = fma(totals[q], factors[q], weight);
      shared[q][lane] = weight;
    }
    simdgroup_barrier(mem_flags::mem_threadgroup);

#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
#pragma unroll
      for (int q = 0; q < QUERIES; ++q) sums[q][piece] *= factors[q];
#pragma unroll 1
      for (long k = 0; k < count; ++k) {
        const float value = load_feature(values + k * HEAD_SIZE, piece, lane);
#pragma unroll
        for (int q = 0; q < QUERIES; ++q) sums[q][piece] = fma(shared[q][k], value, sums[q][piece]);
      }
    }
    simdgroup_barrier(mem_flags::mem_threadgroup);
  }
};

kernel void attend_cpu(constant Attention& attention, const device Sequence* sequences, const device float* frequencies,
                       const device float* query_norm, const device float* key_norm, const device IN* product,
                       device T* cache, device OUT* output, uint3 group [[threadgroup_position_in_grid]],
                       uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float queries[QUERIES][HEAD_SIZE];
  threadgroup T newest[2][HEAD_SIZE];
  threadgroup float shared[QUERIES][32];
  const long first_head = long(group.y) * QUERIES;
  const long key_head = first_head / (HEADS / KEY_HEADS);
  const int position = sequences[group.z].position;
  const bool is_live = position < sequences[group.z].end;
  const long head_stride = long(attention.slots) * HEAD_SIZE;
  device T* keys = cache + (long(group.z) * 2 * KEY_HEADS + key_head) * head_stride;
  device T* values = keys + KEY_HEADS * head_stride;

  const Pairs turns = turns_at(position, frequencies, attention.gain, lane);
  product += long(group.z) * kProductHeads * HEAD_SIZE;
  const auto head = [&](long index) { return load_pairs(product + index * HEAD_SIZE, lane); };
  const auto turned = [&](long index, const device float* norm) {
    return normalize_and_turn(head(index), load_norm(norm, lane), attention.epsilon, turns);
  };
#pragma unroll 1
  for (long q = 0; q < QUERIES; ++q) store_pairs<float>(&queries[q][0], turned(first_head + q, query_norm), lane);
#pragma unroll 1
  for (long is_value = 0; is_value < 2; ++is_value) {
    const Pairs pairs = is_value ? head(HEADS + KEY_HEADS + key_head) : turned(HEADS + key_head, key_norm);
    store_pairs<T>(&newest[is_value][0], pairs, lane);
    if (!is_live || first_head % (HEADS / KEY_HEADS) != 0) continue;
    store_pairs<T>((is_value ? values : keys) + long(position % attention.slots) * HEAD_SIZE, pairs, lane);
  }
  simdgroup_barrier(mem_flags::mem_threadgroup);

  Softmaxes softmaxes = {};
#pragma unroll
  for (int q = 0; q < QUERIES; ++q) {
    // The new key may not be in the cache yet. It starts the softmax, with a weight of 1.
    float score = 0;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      softmaxes.queries[q][piece] = load_feature(&queries[q][0], piece, lane) * attention.scale;
      softmaxes.sums[q][piece] = load_feature(&newest[1][0], piece, lane);
      score = fma(softmaxes.queries[q][piece], load_feature(&newest[0][0], piece, lane), score);
    }
    softmaxes.highest[q] = simd_sum(score);
    softmaxes.totals[q] = lane == 0 ? 1 : 0;
  }

  for (int first = is_live ? max(position - attention.window + 1, 0) : position; first < position;) {
    const int slot = first % attention.slots;
    const int count = min3(32, position - first, attention.slots - slot);
    softmaxes.add(keys + long(slot) * HEAD_SIZE, values + long(slot) * HEAD_SIZE, count, shared, lane);
    first += count;
  }

#pragma unroll
  for (int q = 0; q < QUERIES; ++q) {
    const float total = simd_sum(softmaxes.totals[q]);
    device OUT* result = output + (long(group.z) * HEADS + first_head + q) * HEAD_SIZE;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      if (has_feature(piece, lane)) (result + piece * 32)[lane] = OUT(softmaxes.sums[q][piece] / total);
    }
  }
}
