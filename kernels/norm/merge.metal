// What is done with the summaries themselves. The macros are those of summary.h, and:
//
//   TEAM  threads that merge one slice: 1, 32 or THREADS
#include "lane_division.h"
#include "summary.h"

#ifndef TEAM
#define TEAM 32
#endif

// Summaries of the shape (outer, parts, slices, width) become (outer, slices).
struct Merge {
  long results;
  long parts;
  Divisor slices;
  Divisor width;
};

// The first lane gets the result.
inline Summary merged_over_lanes(Summary summary) {
  for (ushort distance = 16; distance > 0; distance /= 2) {
    const float4 other =
        simd_shuffle_xor(float4(summary.center, summary.correction, summary.spread, summary.count), distance);
    summary = merged(summary, {other.x, other.y, other.z, other.w});
  }
  return summary;
}

[[max_total_threads_per_threadgroup(THREADS)]]
kernel void merge_summaries(device const Summary* parts, device Summary* results, constant Merge& shape,
                            uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                            uint lane [[thread_index_in_simdgroup]]) {
  const uint thread_index = (simd * 32) + lane;
  const uint team = TEAM == 1 ? thread_index : simd / max(TEAM / 32, 1);
  const Index member = Index(thread_index % TEAM);
  const Index result = (flat_group(group) * (THREADS / TEAM)) + Index(team);
  if (result >= Index(shape.results)) return;

  const Index width = Index(shape.width.value);
  const Index pitch = Index(shape.slices.value) * width;
  Index outer = result;
  const Index slice = lane_split(outer, shape.slices);
  parts += (outer * Index(shape.parts) * pitch) + (slice * width);

  constexpr int kBatch = ON_CPU ? 1 : 4;
  const Index count = Index(shape.parts) * width;
  Summary summary = empty_summary();
  for (Index first = 0; first < count; first += kBatch * TEAM) {
    Summary batch[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      Index part = min(first + (k * TEAM) + member, count - 1);
      const Index within = lane_split(part, shape.width);
      batch[k] = parts[(part * pitch) + within];
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + (k * TEAM) + member < count) summary = merged(summary, batch[k]);
    }
  }

  if (TEAM > 1) summary = merged_over_lanes(summary);
#if TEAM > 32
  threadgroup Summary slots[TEAM / 32];
  if (lane == 0) slots[simd] = summary;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  summary = empty_summary();
  if (lane < TEAM / 32) summary = slots[lane];
  summary = merged_over_lanes(summary);
#endif
  if (member == 0) results[result] = summary;
}

struct Update {
  long instances;
  long channels;
  float momentum;
};

// Moves running statistics of type T towards the instances' average mean and unbiased variance.
kernel void update_running(device const Summary* summaries, device const T* means, device const T* variances,
                           device T* new_means, device T* new_variances, constant Update& update,
                           uint3 group [[threadgroup_position_in_grid]],
                           uint thread_index [[thread_index_in_threadgroup]]) {
  const Index channel = (flat_group(group) * THREADS) + Index(thread_index);
  if (channel >= Index(update.channels)) return;
  float mean = 0;
  float variance = 0;
  for (Index instance = 0; instance < Index(update.instances); ++instance) {
    const Summary summary = summaries[(instance * Index(update.channels)) + channel];
    mean += summary.center + summary.correction;
    variance += summary.spread / (summary.count - 1);
  }
  const float share = update.momentum / float(update.instances);
  new_means[channel] = T(fma(share, mean, (1 - update.momentum) * float(means[channel])));
  new_variances[channel] = T(fma(share, variance, (1 - update.momentum) * float(variances[channel])));
}
