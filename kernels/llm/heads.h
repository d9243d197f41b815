// Makes a token's queries, keys and values of its product with `attention_in`. One SIMD group takes a head.
//
//   T, IN      the types of the cache and of the product
//   HEADS, KEY_HEADS, HEAD_SIZE
//   HEAD_NORM  whether queries and keys have an RMS norm
#pragma once

#include "order.h"

#ifndef T
#define T bfloat
#define IN float
#define HEADS 16
#define KEY_HEADS 8
#define HEAD_SIZE 128
#define HEAD_NORM 1
#endif

constant constexpr int kProductHeads = HEADS + 2 * KEY_HEADS;
constant constexpr int kPairs = HEAD_SIZE / 2;
constant constexpr int kPairsInLane = (kPairs + 31) / 32;

// As in src/llm/attend_to_cache.cpp.
struct Attention {
  int slots;
  int window;
  int parts;
  float gain;
  float epsilon;
  // With log2(e), as the weights are powers of two.
  float scale;
};

// A lane's share of a head: features i and i + kPairs, for every i that is the lane's number modulo 32.
struct Pairs {
  float2 values[kPairsInLane];
};

inline bool has_pair(int i, uint lane) { return kPairs % 32 == 0 || i * 32 + int(lane) < kPairs; }

template <typename Type>
Pairs load_pairs(const device Type* head, uint lane) {
  Pairs pairs = {};
#pragma unroll
  for (int i = 0; i < kPairsInLane; ++i) {
    if (!has_pair(i, lane)) continue;
    pairs.values[i] = float2(float(head[i * 32 + int(lane)]), float(head[kPairs + i * 32 + int(lane)]));
  }
  return pairs;
}

template <typename Type, typename Pointer>
void store_pairs(Pointer head, Pairs pairs, uint lane) {
#pragma unroll
  for (int i = 0; i < kPairsInLane; ++i) {
    if (!has_pair(i, lane)) continue;
    head[i * 32 + int(lane)] = Type(pairs.values[i].x);
    head[kPairs + i * 32 + int(lane)] = Type(pairs.values[i].y);
  }
}

// The cosine and the sine for each pair. The angle is rounded to float, as it was in training.
inline Pairs turns_at(int position, const device float* frequencies, float gain, uint lane) {
  Pairs turns = {};
#pragma unroll
  for (int i = 0; i < kPairsInLane; ++i) {
    const float angle = float(position) * (has_pair(i, lane) ? frequencies[i * 32 + int(lane)] : 0);
    float cosine;
    const float sine = precise::sincos(angle, cosine);
    turns.values[i] = gain * float2(cosine, sine);
  }
  return turns;
}

inline Pairs load_norm(const device float* weights, uint lane) {
  return HEAD_NORM ? load_pairs(weights, lane) : Pairs{};
}

inline Pairs normalize_and_turn(Pairs head, Pairs norm, float epsilon, Pairs turns) {
  float squares = 0;
#pragma unroll
  for (int i = 0; i < kPairsInLane; ++i) squares += dot(head.values[i], head.values[i]);
  const float factor = HEAD_NORM ? rsqrt(simd_sum(squares) * (1.0F / HEAD_SIZE) + epsilon) : 1;
#pragma unroll
  for (int i = 0; i < kPairsInLane; ++i) {
    const float2 x = HEAD_NORM ? head.values[i] * factor * norm.values[i] : head.values[i];
    const float2 turn = turns.values[i];
    head.values[i] = float2(x.x * turn.x - x.y * turn.y, x.y * turn.x + x.x * turn.y);
  }
  return head;
}
