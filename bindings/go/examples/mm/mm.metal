#include <metal_stdlib>
using namespace metal;

struct MatrixParams {
  int a_rows, a_cols, b_cols;
};

// One thread for each element of C = A * B.
kernel void matrix_multiply(constant MatrixParams& params, device const float* a, device const float* b,
                            device float* c, uint2 position [[thread_position_in_grid]]) {
  float sum = 0;
  for (int k = 0; k < params.a_cols; ++k) {
    sum += a[position.y * params.a_cols + k] * b[k * params.b_cols + position.x];
  }
  c[position.y * params.b_cols + position.x] = sum;
}
