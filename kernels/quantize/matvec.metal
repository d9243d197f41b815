// Vectors times the transpose of a matrix in the format of grouped.metal. A SIMD group has ROWS rows of the matrix, and
// one vector. Over a group, the sum of x (scale level + bias) is scale times the sum of x level, plus bias times that of x.
//
//   T, BITS, GROUP  as in grouped.metal
//   WORDS           of a row, that a lane takes in one step
#include "../ops/common.h"

#ifndef T
#define T half
#define BITS 4
#define GROUP 64
#define ROWS 4
#define WORDS 4
#endif

constant constexpr int kLevelsInWord = 32 / BITS;
constant constexpr int kLevels = WORDS * kLevelsInWord;
constant constexpr int kWidth = 16 / sizeof(T) < kLevels ? 16 / sizeof(T) : kLevels;

// As in src/ops/quantize/quantized_matmul.cpp.
struct Shape {
  long jobs;
  Divisor vectors;
  long rows;
  // In a row.
  long steps, groups;
  // 2^23. As a constant in the code, it would cost NVIDIA's GPUs one more instruction for each level.
  float magic;
};

// What a lane takes from its rows in one step.
struct Batch {
  Pack<uint, WORDS> words[ROWS];
  T scales[ROWS];
  T biases[ROWS];
};

// How far level i lies from the low end of its half of a word. It is not shifted down; its x is scaled instead.
constexpr int shift_of(int i) { return i * BITS % 16; }

// Put below the exponent of 2^23, an integer becomes that float plus itself. This is quicker than a conversion.
inline float level_of(uint word, int i, float magic) {
  const uint bits = (word >> (i * BITS / 16 * 16)) & (((1U << BITS) - 1) << shift_of(i));
  return ON_CPU ? float(int(bits)) : as_type<float>(bits | as_type<uint>(magic)) - magic;
}

kernel void quantized_matvec(constant Shape& shape, const device Pack<T, kWidth>* vectors,
                             const device Pack<uint, WORDS>* words, const device T* scales, const device T* biases,
                             device T* out, uint3 group [[threadgroup_position_in_grid]],
                             uint simdgroup [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  constexpr int kStepsInGroup = GROUP / kLevels;
  Index block = flat_group(group) * (THREADS / 32) + simdgroup;
  if (block >= Index(shape.jobs)) return;
  const Index vector = split_off(block, shape.vectors);
  const Index steps = Index(shape.steps);
  const Index top = block * ROWS;
  vectors += vector * steps * (kLevels / kWidth);

  const auto load = [&](Index first) {
    Batch batch = {};
    if (first + Index(lane) >= steps) return batch;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const Index row = min(top + r, Index(shape.rows) - 1);
      const Index own_group = row * Index(shape.groups) + first / kStepsInGroup + Index(lane) / kStepsInGroup;
      batch.words[r] = words[row * steps + first + lane];
      batch.scales[r] = scales[own_group];
      batch.biases[r] = biases[own_group];
    }
    return batch;
  };

  // A GPU's next loads are in flight while it works.
  float sums[ROWS] = {};
  Batch next = load(0);
#pragma unroll 1
  for (Index first = 0; first < steps; first += 32) {
    const Batch batch = next;
    next = load(first + 32);
    const Index step = first + lane;
    if (step >= steps) continue;

    float x[kLevels];
    float total = 0;
#pragma unroll
    for (int pack = 0; pack < kLevels / kWidth; ++pack) {
      const Pack<T, kWidth> loaded = vectors[step * (kLevels / kWidth) + pack];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        total += float(loaded.elements[i]);
        x[pack * kWidth + i] = float(loaded.elements[i]) * (1.0F / (1 << shift_of(pack * kWidth + i)));
      }
    }
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kLevels; ++i) sum = fma(x[i], level_of(batch.words[r].elements[i / kLevelsInWord], i % kLevelsInWord, shape.magic), sum);
      sums[r] = fma(float(batch.scales[r]), sum, fma(float(batch.biases[r]), total, sums[r]));
    }
  }

#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    const float sum = simd_sum(sums[r]);
    if (lane == 0 && top + r < Index(shape.rows)) out[vector * Index(shape.rows) + top + r] = T(sum);
  }
}
