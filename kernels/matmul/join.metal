// Adds up the parts of a product whose inner dimension was split, always in the same order, and finishes the result.
// `sums` holds one dense result after another. Besides those of product.h:
//
//   TEAM  threads to an element of the result: 1 or 32
#include "product.h"

#ifndef TEAM
#define TEAM 1
#endif

kernel void gemm_join(PRODUCT_ARGUMENTS, device const SUM* sums, constant long& parts,
                      uint3 group [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  const Index number = flat_group(group) * (THREADS / TEAM) + Index(t / TEAM);
  if (number >= Index(product.jobs)) return;
  SUM sum = SUM(0);
#if FLOAT64 != 2
#pragma unroll 4
#endif
  for (Index part = Index(t % TEAM); part < Index(parts); part += TEAM) sum += sums[part * Index(product.jobs) + number];
  sum = sum_of_lanes<TEAM>(sum);
  if (t % TEAM != 0) return;

  const Job job = job_of(product, number);
  Index row = job.tile;
  const Index column = split_off(row, product.tiles_across);
  Result{product, c, bias, out, job}.finish(row, column, sum);
}
