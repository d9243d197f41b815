// The grid's y is the sequence. Besides the macros of runs.h, SIMD_RUNS is how many runs a SIMD group takes.
#include "runs.h"

#ifndef SIMD_RUNS
#define SIMD_RUNS 1
#endif

kernel void summarize_runs(device const float* logits, device const Sequence* sequences, device RunSummary* summaries,
                           uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                           uint lane [[thread_index_in_simdgroup]]) {
  take_turn();
  device const float* row = logits + (long(group.y) * VOCABULARY);
  const float temperature = SAMPLES ? sequences[group.y].temperature : 0;
  const int first = int((group.x * kSimdGroups) + simd) * SIMD_RUNS;

  for (int run = first; run < min(first + SIMD_RUNS, kRuns); ++run) {
    float items[kRunItems];
    float greatest = -INFINITY;
#pragma unroll
    for (int i = 0; i < kRunItems; ++i) {
      const float logit = logit_of(row, token_of(run, i, lane));
      items[i] = logit < INFINITY ? logit : INFINITY;
      greatest = greatest > items[i] ? greatest : items[i];
    }
    greatest = simd_max(greatest);

    float mass = 0;
    if (temperature > 0) {
      const Weights weights(greatest, temperature);
#pragma unroll
      for (int i = 0; i < kRunItems; ++i) mass += weights.of(items[i]);
      mass = simd_sum(mass);
    }
    if (lane == 0) summaries[(long(group.y) * kRuns) + run] = {greatest, mass};
  }
}
