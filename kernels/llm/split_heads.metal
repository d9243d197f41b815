// For a chunk of a prompt: the queries by head, and the keys and values in the cache's order. A threadgroup has a token.
#include "heads.h"

// As in src/llm/attend_to_prompt.cpp.
struct Chunk {
  int tokens;
  int first_position;
  int first_slot;
  int slots;
  float gain;
  float epsilon;
};

kernel void split_heads(constant Chunk& chunk, const device float* frequencies, const device float* query_norm,
                        const device float* key_norm, const device IN* product, device T* queries, device T* cache,
                        uint token [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                        uint lane [[thread_index_in_simdgroup]]) {
  take_turn();
  const Pairs turns = turns_at(chunk.first_position + int(token), frequencies, chunk.gain, lane);
  for (int head = int(simd); head < kProductHeads; head += THREADS / 32) {
    Pairs pairs = load_pairs(product + (long(token) * kProductHeads + head) * HEAD_SIZE, lane);
    if (head < HEADS + KEY_HEADS) {
      pairs = normalize_and_turn(pairs, load_norm(head < HEADS ? query_norm : key_norm, lane), chunk.epsilon, turns);
    }
    if (head < HEADS) {
      store_pairs<T>(queries + (long(head) * chunk.tokens + token) * HEAD_SIZE, pairs, lane);
    } else {
      store_pairs<T>(cache + (long(head - HEADS) * chunk.slots + chunk.first_slot + token) * HEAD_SIZE, pairs, lane);
    }
  }
}
