// Rotary position embedding. A thread turns one pair of features at one position, in kHeads heads, which share the angle.
//
//   T                the type of the elements
//   OFFSET           that of the offsets
//   INTERLEAVED      whether a pair are neighbours, or else half the turned features apart
//   HAS_OFFSETS      whether each entry of the batch has its own first position
//   HAS_FREQUENCIES  whether they are given, or else are powers of the base
#include "../ops/common.h"

#ifndef T
#define T half
#define OFFSET int
#define INTERLEAVED 0
#define HAS_OFFSETS 1
#define HAS_FREQUENCIES 0
#endif

constant constexpr int kHeads = 8;

// As in src/ops/attention/rope.cpp.
struct Rope {
  long threads;
  Divisor pairs, positions, head_blocks;
  long heads, depth, turned_pairs;
  long entry_stride, head_stride, position_stride;
  long offset, offset_stride;
  float base, scale;
};

kernel void rope(constant Rope& rope, const device T* input, const device OFFSET* offsets, const device float* frequencies,
                 device T* out, uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  Index entry = flat_group(group) * THREADS + local;
  if (entry >= Index(rope.threads)) return;
  const Index pair = split_off(entry, rope.pairs);
  const Index position = split_off(entry, rope.positions);
  const Index first_head = split_off(entry, rope.head_blocks) * kHeads;
  const Index turned_pairs = Index(rope.turned_pairs);
  const bool is_turned = pair < turned_pairs;

  float sine = 0;
  float cosine = 1;
  if (is_turned) {
    const float frequency = HAS_FREQUENCIES ? frequencies[pair] : 1 / precise::pow(rope.base, float(pair) / float(turned_pairs));
    const long offset = HAS_OFFSETS ? long(offsets[entry * Index(rope.offset_stride)]) : rope.offset;
    sine = precise::sincos(float(offset + position) * rope.scale * frequency, cosine);
  }

  // The features past the turned ones are copied two by two, and an odd one twice.
  const bool is_apart = is_turned && !INTERLEAVED;
  const Index first = is_apart ? pair : 2 * pair;
  const Index second = is_apart ? pair + turned_pairs : min(first + 1, Index(rope.depth) - 1);
  input += entry * Index(rope.entry_stride) + position * Index(rope.position_stride);
#pragma unroll 4
  for (Index head = first_head; head < min(first_head + kHeads, Index(rope.heads)); ++head) {
    const float x = input[head * Index(rope.head_stride) + first];
    const float y = input[head * Index(rope.head_stride) + second];
    device T* row = out + ((entry * Index(rope.heads) + head) * Index(rope.positions.value) + position) * Index(rope.depth);
    row[first] = T(is_turned ? x * cosine - y * sine : x);
    row[second] = T(is_turned ? x * sine + y * cosine : y);
  }
}
