// Vectors times the transpose of a matrix in the format of grouped.metal. A threadgroup has ROWS rows of the matrix, and
// one vector. Over a group, the sum of x (scale level + bias) is scale times the sum of x level, plus bias times that of x.
//
//   T, BITS, GROUP  as in grouped.metal
//   WORDS           of a row, that a thread takes in one step
#include "../ops/common.h"
#include "../ops/lane_sums.h"

#ifndef T
#define T half
#define BITS 4
#define GROUP 64
#define ROWS 4
#define WORDS 4
#endif

#include "levels.h"

constant constexpr int kLevels = WORDS * kLevelsInWord;
constant constexpr int kWidth = 16 / sizeof(T) < kLevels ? 16 / sizeof(T) : kLevels;

// As in src/ops/quantize/quantized_matmul.cpp.
struct Shape {
  long jobs;
  Divisor vectors;
  long rows;
  // In a row.
  long steps, groups;
  // As a constant in the code, this would cost NVIDIA's GPUs one more instruction for each level.
  float one;
};

// What a thread takes in one step. It is zero past the end of the rows.
struct Batch {
  Pack<uint, WORDS> words[ROWS];
  T scales[ROWS];
  T biases[ROWS];
  Pack<T, kWidth> x[kLevels / kWidth];
};

kernel void quantized_matvec(constant Shape& shape, const device Pack<T, kWidth>* vectors,
                             const device Pack<uint, WORDS>* words, const device T* scales, const device T* biases,
                             device T* out, uint3 group [[threadgroup_position_in_grid]],
                             uint local [[thread_index_in_threadgroup]]) {
  constexpr uint kStepsInGroup = GROUP / kLevels;
  threadgroup float partials[THREADS / 32][ROWS];
  Index block = flat_group(group);
  if (block >= Index(shape.jobs)) return;
  const Index vector = split_off(block, shape.vectors);
  const Index steps = Index(shape.steps);
  const Index top = block * ROWS;
  const Index last_row = min(Index(shape.rows) - 1 - top, Index(ROWS - 1));
  vectors += (vector * steps + local) * (kLevels / kWidth);
  words += top * steps + local;
  Index own_group = top * Index(shape.groups) + local / kStepsInGroup;

  float sums[ROWS] = {};
#pragma unroll 1
  for (Index first = 0; first < steps; first += THREADS, own_group += THREADS / kStepsInGroup) {
    // The branch also keeps NVIDIA's assembler from putting some of the loads off.
    Batch batch = {};
    if (first + Index(local) < steps) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) batch.words[r] = words[min(Index(r), last_row) * steps + first];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        batch.scales[r] = scales[own_group + min(Index(r), last_row) * Index(shape.groups)];
        batch.biases[r] = biases[own_group + min(Index(r), last_row) * Index(shape.groups)];
      }
#pragma unroll
      for (int pack = 0; pack < kLevels / kWidth; ++pack) batch.x[pack] = vectors[first * (kLevels / kWidth) + pack];
    }

    // Of the even x, and of the odd.
    float2 totals = 0;
    float products[ROWS] = {};
#pragma unroll
    for (int i = 0; i < kLevels; ++i) {
      const float x = batch.x[i / kWidth].elements[i % kWidth];
      totals[i % 2] += x;
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        const float term = term_of(batch.words[r].elements[i / kLevelsInWord], i % kLevelsInWord, shape.one);
        products[r] = fma(x * unit_of(i), term, products[r]);
      }
    }
    const float total = totals[0] + totals[1];
    const float offsets = kKeepsOffset ? fma(totals[0], unit_of(0), totals[1] * unit_of(1)) : 0;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      sums[r] = fma(float(batch.scales[r]), products[r] - offsets, fma(float(batch.biases[r]), total, sums[r]));
    }
  }

  const uint row = sum_each_over_lanes(sums, local);
  if (local % (32 / ROWS) == 0) partials[local / 32][row] = sums[0];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (Index(local) > last_row) return;
  float sum = 0;
#pragma unroll
  for (int simdgroup = 0; simdgroup < THREADS / 32; ++simdgroup) sum += partials[simdgroup][local];
  out[vector * Index(shape.rows) + top + local] = T(sum);
}
