// A product with one threadgroup to each tile of the result. Its macros are those of tile_product.h.
#include "tile_product.h"

kernel void gemm_tiles(PRODUCT_ARGUMENTS, uint3 group [[threadgroup_position_in_grid]],
                       uint t [[thread_index_in_threadgroup]], uint simd [[simdgroup_index_in_threadgroup]]) {
  threadgroup Workspace space;
  if (flat_group(group) >= Index(product.jobs)) return;
  const Job job = job_of(product, flat_group(group));
  multiply_tile(left_matrix(product, a, job), right_matrix(product, b, job), Result{product, c, bias, out, job}, space,
                int(t), int(simd));
}
