#include <metal_stdlib>
using namespace metal;

struct Row {
  uint width;
  float epsilon;
};

// Divides each row by its root mean square, with one SIMD group for each row.
kernel void rms_norm(device const float* x, device float* y, constant Row& row,
                     uint index [[threadgroup_position_in_grid]], uint lane [[thread_index_in_simdgroup]]) {
  const size_t start = size_t(index) * row.width;
  float squares = 0;
  for (uint i = lane; i < row.width; i += 32) squares += x[start + i] * x[start + i];
  const float scale = rsqrt(simd_sum(squares) / row.width + row.epsilon);
  for (uint i = lane; i < row.width; i += 32) y[start + i] = x[start + i] * scale;
}
