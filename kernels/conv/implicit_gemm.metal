// A convolution as a tiled product, one of whose operands is a window on the image. Besides the macros of window.h and
// ../matmul/tile_product.h:
//
//   WEIGHT_GRADIENT  whether the product sums over the pixels, and not over the taps
#include "../matmul/tile_product.h"
#include "window.h"

#ifndef WEIGHT_GRADIENT
#define WEIGHT_GRADIENT 0
#endif

kernel void conv_tiles(PRODUCT_ARGUMENTS, constant Window& window, uint3 group [[threadgroup_position_in_grid]],
                       uint t [[thread_index_in_threadgroup]], uint simd [[simdgroup_index_in_threadgroup]]) {
  threadgroup Workspace space;
  if (flat_group(group) >= Index(product.jobs)) return;
  const Job job = job_of(product, flat_group(group));
  // The columns are the result's dense axis.
#if CHANNELS_LAST && !WEIGHT_GRADIENT
  const WindowSource<true, A_WIDTH> left = {window, pack_at<A_WIDTH>(a, job.offsets[kA])->elements};
  const RightMatrix right = right_matrix(product, b, job);
#else
  const LeftMatrix left = left_matrix(product, a, job);
  constexpr int width = CHANNELS_LAST ? B_WIDTH : 1;
  const WindowSource<!WEIGHT_GRADIENT, width> right = {window, pack_at<width>(b, job.offsets[kB])->elements};
#endif
  multiply_tile(left, right, Result{product, c, bias, out, job}, space, int(t), int(simd));
}
