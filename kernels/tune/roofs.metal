// The two roofs of a roofline. Each kernel stores only a result that never comes, which keeps its work alive.
//   PACK  what a thread loads at once: float or float4
#include <metal_stdlib>
using namespace metal;

#ifndef PACK
#define PACK float4
#endif

constant constexpr uint kLoads = 16;
constant constexpr uint kChains = 4;
constant constexpr uint kSteps = 2048;

kernel void read_all(device float* sink, device const PACK* memory, uint group [[threadgroup_position_in_grid]],
                     uint size [[threads_per_threadgroup]], uint lane [[thread_position_in_threadgroup]]) {
  PACK sum = 0;
#pragma unroll
  for (uint i = 0; i < kLoads; ++i) sum += memory[(group * kLoads + i) * size + lane];
  if (any(float4(sum) < 0)) *sink = 0;
}

kernel void multiply_add(device float* sink, constant float& factor, uint thread_index [[thread_position_in_grid]]) {
  float chains[kChains];
  for (uint i = 0; i < kChains; ++i) chains[i] = float(thread_index + i);
#pragma unroll 16
  for (uint step = 0; step < kSteps; ++step) {
    for (uint i = 0; i < kChains; ++i) chains[i] = fma(chains[i], factor, factor);
  }
  float sum = 0;
  for (uint i = 0; i < kChains; ++i) sum += chains[i];
  if (sum < 0) *sink = sum;
}
