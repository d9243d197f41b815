// The gradient of a convolution's weights, with one SIMD group to each weight and part of the pixels. `a` is the
// result's gradient, with a row for each channel, and `b` is the image. Its macros are those of window.h.
#include "window.h"

kernel void conv_direct_weight_gradient(PRODUCT_ARGUMENTS, constant Window& window,
                                        uint3 group [[threadgroup_position_in_grid]],
                                        uint simd [[simdgroup_index_in_threadgroup]],
                                        uint lane [[thread_index_in_simdgroup]]) {
  const Index number = flat_group(group) * (THREADS / 32) + Index(simd);
  if (number >= Index(product.jobs)) return;
  const Job job = job_of(product, number);
  Index row = job.tile;
  const Index column = split_off(row, product.tiles_across);
  const WindowSource<false, 1> image = {window, b + job.offsets[kB]};
  const Place tap = image.outer(column);
  device const ELEMENT* gradient = a + job.offsets[kA] + row * Index(product.row_strides[kA]);

  SUM sum = SUM(0);
  for (Index first = job.begin; first < job.end; first += 32) {
    const Index pixel = first + Index(lane);
    if (pixel >= job.end) continue;
    sum = multiply_add(SUM(gradient[pixel * Index(product.column_strides[kA])]),
                       SUM(image.load(tap, image.inner(pixel)).elements[0]), sum);
  }
  sum = sum_of_lanes<32>(sum);
  if (lane == 0) Result{product, c, bias, out, job}.finish(row, column, sum);
}
