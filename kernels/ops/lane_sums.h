#pragma once

#include "common.h"

// Sums each of up to 32 values over a SIMD group. A lane ends with one of the totals in `sums[0]`, and gets its index.
// Runs of 32 / Count lanes have the same one.
//
// Each exchange halves a lane's values, which takes far fewer than a sum over the lanes for each value.
template <int Count>
uint sum_each_over_lanes(thread float (&sums)[Count], uint lane) {
  uint index = 0;
#pragma unroll
  for (int kept = Count / 2, distance = 16; distance > 0; kept /= 2, distance /= 2) {
    const bool is_upper = (lane & distance) != 0;
    if (is_upper) index += kept;
    if (kept == 0) sums[0] += simd_shuffle_xor(sums[0], distance);
#pragma unroll
    for (int i = 0; i < Count / 2; ++i) {
      if (i >= kept) continue;
      const float given = is_upper ? sums[i] : sums[i + kept];
      sums[i] = (is_upper ? sums[i + kept] : sums[i]) + simd_shuffle_xor(given, distance);
    }
  }
  return index;
}
