#include <metal_stdlib>
using namespace metal;

#ifndef LOADS
#define LOADS 1
#endif

// Each SIMD group sums ROWS rows, with LOADS loads in flight for each. The row's length is a multiple of 32 * LOADS.
template <typename T, uint ROWS>
kernel void row_sums(device const T* x, device T* sums, constant uint& rows, constant uint& columns,
                     uint thread_index [[thread_position_in_grid]], uint lane [[thread_index_in_simdgroup]]) {
  const uint first = thread_index / 32 * ROWS;
  for (uint row = first; row < min(first + ROWS, rows); ++row) {
    float sum = 0;
    for (uint column = 0; column < columns; column += 32 * LOADS) {
      for (uint i = 0; i < LOADS; ++i) sum += x[row * columns + column + 32 * i + lane];
    }
    sum = simd_sum(sum);
    if (lane == 0) sums[row] = T(sum);
  }
}
