// A product with one thread to each element of the result. Its macros are those of product.h.
#include "product.h"

kernel void gemm_basic(PRODUCT_ARGUMENTS, uint3 group [[threadgroup_position_in_grid]],
                       uint t [[thread_index_in_threadgroup]]) {
  const Index number = flat_group(group) * THREADS + Index(t);
  if (number >= Index(product.jobs)) return;
  const Job job = job_of(product, number);
  Index row = job.tile;
  const Index column = split_off(row, product.tiles_across);

  const Index a_first = job.offsets[kA] + row * Index(product.row_strides[kA]);
  const Index b_first = job.offsets[kB] + column * Index(product.column_strides[kB]);
  SUM sum = SUM(0);
  for (Index k = 0; k < Index(product.k); ++k) {
    sum = multiply_add(SUM(a[a_first + k * Index(product.column_strides[kA])]),
                       SUM(b[b_first + k * Index(product.row_strides[kB])]), sum);
  }
  Result{product, c, bias, out, job}.finish(row, column, sum);
}
