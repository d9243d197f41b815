// A float product of factors that have been packed for a GPU: both have a line for each inner index, and whole tiles.
// A thread sums ROWS x 8 elements of a tile of 128 x 128. Besides those of product.h:
//
//   ROWS   8 or 16
//   DEPTH  lines in a step
//   RUNS   whether the result's rows are dense runs of four, and nothing is added to them
#include "product.h"

#ifndef ROWS
#define ROWS 8
#define DEPTH 8
#define RUNS 0
#endif

// In runs of four floats.
constant constexpr int kLine = 32;
constant constexpr int kCopied = DEPTH * kLine / THREADS;
constant constexpr int kRowRuns = ROWS / 4;

// What a thread multiplies for one inner index.
struct Factors {
  float4 left[kRowRuns];
  float4 right[2];
};

struct Step {
  float4 left[DEPTH][kLine];
  float4 right[DEPTH][kLine];

  // A SIMD group's lanes stand 4 x 8, so that its loads have no bank conflicts.
  Factors read(int k, int2 place) const threadgroup {
    Factors factors;
#pragma unroll
    for (int i = 0; i < kRowRuns; ++i) factors.left[i] = left[k][place.y + 4 * i];
#pragma unroll
    for (int j = 0; j < 2; ++j) factors.right[j] = right[k][place.x + 8 * j];
    return factors;
  }
};

// A thread's share of the next step, on its way to threadgroup memory.
struct Share {
  const device float4* left_source;
  const device float4* right_source;
  float4 left[kCopied];
  float4 right[kCopied];

  void fetch(long2 pitches) {
#pragma unroll
    for (int i = 0; i < kCopied; ++i) {
      left[i] = *left_source;
      right[i] = *right_source;
      left_source += pitches.x * (THREADS / kLine);
      right_source += pitches.y * (THREADS / kLine);
    }
  }

  void deliver(threadgroup Step& step, uint t) const {
#pragma unroll
    for (int i = 0; i < kCopied; ++i) {
      step.left[t / kLine + i * (THREADS / kLine)][t % kLine] = left[i];
      step.right[t / kLine + i * (THREADS / kLine)][t % kLine] = right[i];
    }
  }
};

kernel void gemm_packed_gpu(PRODUCT_ARGUMENTS, const device float4* left, const device float4* right,
                            constant long2& pitches, uint3 group [[threadgroup_position_in_grid]],
                            uint t [[thread_index_in_threadgroup]]) {
  threadgroup Step steps[2];
  if (flat_group(group) >= Index(product.jobs)) return;
  const Job job = job_of(product, flat_group(group));
  Index down = job.tile;
  const Index across = split_off(down, product.tiles_across);
  const int2 place = int2(t / 32 % 2 * 16 + t / 2 % 8, t / 64 * 4 * kRowRuns + t / 16 % 2 * 2 + t % 2);

  const long line = job.begin + t / kLine;
  Share share = {left + line * pitches.x + down * kLine + t % kLine, right + line * pitches.y + across * kLine + t % kLine};
  share.fetch(pitches);
  share.deliver(steps[0], t);
  threadgroup_barrier(mem_flags::mem_threadgroup);

  // Each line's factors are read while the line before is multiplied, so the barrier comes one line before a step ends.
  float sums[ROWS][8] = {};
  Factors next = steps[0].read(0, place);
  uint turn = 0;
  for (Index first = job.begin; first < job.end; first += DEPTH) {
    const bool has_more = first + DEPTH < job.end;
    if (has_more) share.fetch(pitches);
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const Factors factors = next;
      if (k == DEPTH - 1) {
        turn ^= 1;
        share.deliver(steps[turn], t);
        threadgroup_barrier(mem_flags::mem_threadgroup);
      }
      next = steps[turn].read((k + 1) % DEPTH, place);
#pragma unroll
      for (int i = 0; i < ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < 8; ++j) sums[i][j] = fma(factors.left[i / 4][i % 4], factors.right[j / 4][j % 4], sums[i][j]);
      }
    }
  }

  const Result result = {product, c, bias, out, job};
  const auto row_of = [&](int i) { return 128 * down + 4 * (place.y + i / 4 * 4) + i % 4; };
  const auto column_of = [&](int j) { return 128 * across + 4 * (place.x + j / 4 * 8) + j % 4; };
  if (RUNS) {
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
#pragma unroll
      for (int j = 0; j < 8; j += 4) {
        if (row_of(i) >= Index(product.m) || column_of(j) >= Index(product.n)) continue;
        Pack<OUT, 4> run;
#pragma unroll
        for (int e = 0; e < 4; ++e) run.elements[e] = OUT(product.alpha.value * sums[i][j + e]);
        *reinterpret_cast<device Pack<OUT, 4>*>(out + result.offset(kOut, row_of(i), column_of(j))) = run;
      }
    }
    return;
  }

  // A few rows at a time pass through the thread's own part of threadgroup memory, so that this need not be unrolled.
  threadgroup float* held = reinterpret_cast<threadgroup float*>(steps) + t;
  constexpr int kHeld = 2 * sizeof(Step) / sizeof(float) / THREADS / 8;
  threadgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
  for (int top = 0; top < ROWS; top += kHeld) {
#pragma unroll
    for (int e = 0; e < 8 * kHeld; ++e) held[e * THREADS] = sums[top + e / 8][e % 8];
#pragma unroll 1
    for (int i = 0; i < kHeld; ++i) {
#pragma unroll
      for (int j = 0; j < 8; ++j) result.finish(row_of(top + i), column_of(j), held[(8 * i + j) * THREADS]);
    }
  }
}
