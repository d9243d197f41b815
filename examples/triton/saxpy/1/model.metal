#include <metal_stdlib>
using namespace metal;

kernel void saxpy(device const float* x, device const float* y, device float* z, constant float& a,
                  uint i [[thread_position_in_grid]]) {
  z[i] = a * x[i] + y[i];
}
