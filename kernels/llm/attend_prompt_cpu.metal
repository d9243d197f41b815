// Causal attention for a chunk of a prompt, on the CPU. Each lane has a query, so no softmax crosses lanes. A
// threadgroup is one SIMD group: 32 queries that share their keys, in the order of their tokens. Besides those of
// block_product.h:
//
//   T, HEADS, KEY_HEADS, HEAD_SIZE  as in heads.h
#include "block_product.h"

#ifndef T
#define T bfloat
#define HEADS 9
#define KEY_HEADS 3
#define HEAD_SIZE 32
#endif

constant constexpr int kSharers = HEADS / KEY_HEADS;
// In one step: a multiple of BLOCK_VECTORS.
constant constexpr int kKeys = 48;
constant constexpr int kFeatures = (HEAD_SIZE + BLOCK_VECTORS - 1) / BLOCK_VECTORS * BLOCK_VECTORS;
constant constexpr int kPitch = (kFeatures + 31) / 32 * 32;

// As in src/llm/attend_to_prompt.cpp.
struct Prompt {
  int tokens;
  // Keys before the first token's own.
  int past;
  int slots;
  int window;
  // With log2(e), as the weights are powers of two.
  float scale;
};

// Fills `lines` with `count` keys or values, and zeros up to a whole block either way.
inline void convert(threadgroup float (&lines)[kKeys][kPitch], const device T* from, long count, uint lane) {
  simdgroup_barrier(mem_flags::mem_threadgroup);
  for (long k = 0; k < (count + BLOCK_VECTORS - 1) / BLOCK_VECTORS * BLOCK_VECTORS; ++k) {
#pragma unroll
    for (int first = 0; first < kPitch; first += 32) {
      const bool exists = k < count && first < HEAD_SIZE && (first + 32 <= HEAD_SIZE || lane < HEAD_SIZE % 32);
      (lines[k] + first)[lane] = exists ? float((from + k * HEAD_SIZE + first)[lane]) : 0;
    }
  }
  simdgroup_barrier(mem_flags::mem_threadgroup);
}

// The queries have the shape (HEADS, tokens, HEAD_SIZE), the cache (2 * KEY_HEADS, slots, HEAD_SIZE), and the output
// (tokens, HEADS, HEAD_SIZE).
kernel void attend_prompt_cpu(constant Prompt& prompt, const device T* all_queries, const device T* cache,
                              device T* output, uint2 group [[threadgroup_position_in_grid]],
                              uint lane [[thread_index_in_simdgroup]]) {
  threadgroup Line queries[HEAD_SIZE];
  threadgroup Line scores[kKeys];
  threadgroup Line sums[kFeatures];
  threadgroup float lines[kKeys][kPitch];
  const int first_query = int(group.y) * 32;
  const int last_query = min(first_query + 32, prompt.tokens * kSharers) - 1;
  const int query = min(first_query + int(lane), last_query);
  const long token = query / kSharers;
  const long head = int(group.x) * kSharers + query % kSharers;
  const int position = prompt.past + int(token);
  const device T* keys = cache + long(group.x) * prompt.slots * HEAD_SIZE;
  const device T* values = keys + long(KEY_HEADS) * prompt.slots * HEAD_SIZE;

  all_queries += (head * prompt.tokens + token) * HEAD_SIZE;
  for (long i = 0; i < HEAD_SIZE; ++i) queries[i][lane] = float(all_queries[i]) * prompt.scale;
  for (long i = 0; i < kFeatures; ++i) sums[i][lane] = 0;
  // Finite, so that it can be taken from itself.
  float highest = -FLT_MAX;
  float total = 0;

  const long end = prompt.past + last_query / kSharers + 1;
  for (long first = max(prompt.past + first_query / kSharers - prompt.window + 1, 0); first < end; first += kKeys) {
    const long count = min(end - first, long(kKeys));
    simdgroup_barrier(mem_flags::mem_threadgroup);
    for (long k = 0; k < kKeys; ++k) scores[k][lane] = 0;
    convert(lines, keys + first * HEAD_SIZE, count, lane);
    for (long k = 0; k < count; k += BLOCK_VECTORS) {
      multiply_block<kPitch, 1>(scores + k, &lines[k][0], queries, HEAD_SIZE, lane);
    }
    simdgroup_barrier(mem_flags::mem_threadgroup);

    float best = highest;
    for (long k = 0; k < count; ++k) {
      const bool is_seen = uint(position - int(first + k)) < uint(prompt.window);
      const float score = is_seen ? scores[k][lane] : -INFINITY;
      scores[k][lane] = score;
      best = score > best ? score : best;
    }
    const float factor = fast::exp2(highest - best);
    highest = best;
    total *= factor;
    for (long i = 0; i < HEAD_SIZE; ++i) sums[i][lane] *= factor;
    for (long k = 0; k < count; ++k) {
      const float weight = fast::exp2(scores[k][lane] - best);
      scores[k][lane] = weight;
      total += weight;
    }

    convert(lines, values + first * HEAD_SIZE, count, lane);
    for (long i = 0; i < HEAD_SIZE; i += BLOCK_VECTORS) {
      multiply_block<1, kPitch>(sums + i, &lines[0][i], scores, count, lane);
    }
  }

  simdgroup_barrier(mem_flags::mem_threadgroup);
  if (first_query + int(lane) > last_query) return;
  output += (token * HEADS + head) * HEAD_SIZE;
  for (long i = 0; i < HEAD_SIZE; ++i) output[i] = T(sums[i][lane] / total);
}
