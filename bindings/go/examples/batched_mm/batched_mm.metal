#include <metal_stdlib>
using namespace metal;

struct BatchParams {
  int batch, m, k, n;
};

// (batch, m, k) times (batch, k, n), on a grid of (n, m, batch).
kernel void batched_multiply(constant BatchParams& params, device const float* a, device const float* b,
                             device float* c, uint3 position [[thread_position_in_grid]]) {
  const uint row = position.z * params.m + position.y;
  device const float* column = b + position.z * params.k * params.n + position.x;
  float sum = 0;
  for (int i = 0; i < params.k; ++i) sum += a[row * params.k + i] * column[i * params.n];
  c[row * params.n + position.x] = sum;
}
