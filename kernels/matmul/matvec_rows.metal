// A matrix `a` times a vector `b`, where the matrix is read along its rows.
//
// A team of threads shares a few rows. A small matrix takes about one trip to memory, so each thread asks for several
// packs of each row before it uses any. Besides those of product.h:
//
//   TEAM   threads in a team: a power of two, which may be less or more than a SIMD group
//   ROWS   to a team
//   LOADS  packs of each row that a thread has in flight
//   WIDTH  elements in a pack
//   DENSE  whether the rows and the vector have stride 1. Otherwise WIDTH is 1
#include "product.h"

#ifndef TEAM
#define TEAM 64
#define ROWS 1
#define LOADS 2
#define WIDTH 4
#define DENSE 1
#endif

using Chunk = Pack<ELEMENT, WIDTH>;

kernel void matvec_rows(PRODUCT_ARGUMENTS, uint3 group [[threadgroup_position_in_grid]],
                        uint t [[thread_index_in_threadgroup]], uint simd [[simdgroup_index_in_threadgroup]]) {
  const Index member = Index(t % TEAM);
  const Index number = flat_group(group) * (THREADS / TEAM) + Index(TEAM < 32 ? t / TEAM : simd * 32 / TEAM);
  // A spare team repeats the last job, as it is needed at the barrier.
  const Index jobs = BATCHED ? Index(product.jobs) : (Index(product.m) + ROWS - 1) >> ctz(ROWS);
  const Job job = job_of(product, min(number, jobs - 1));
  const Result result = {product, c, bias, out, job};
  const bool finishes = member == 0 && number < jobs;
  const Index first_row = job.tile * ROWS;

  device const Chunk* vector = pack_at<WIDTH>(b, job.offsets[kB]);
  device const Chunk* rows[ROWS];
  SUM sums[ROWS];
  SUM addends[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    const Index row = min(first_row + r, Index(product.m) - 1);
    rows[r] = pack_at<WIDTH>(a, job.offsets[kA] + row * Index(product.row_strides[kA]));
    sums[r] = SUM(0);
    addends[r] = finishes ? result.addend(row, 0) : SUM(0);
  }

  const Index row_step = DENSE ? 1 : Index(product.column_strides[kA]);
  const Index vector_step = DENSE ? 1 : Index(product.row_strides[kB]);
  const Index end = job.end >> ctz(WIDTH);
  for (Index first = job.begin >> ctz(WIDTH); first < end; first += TEAM * LOADS) {
    Chunk inputs[LOADS] = {};
    Chunk weights[LOADS][ROWS] = {};
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      // Past the end, a GPU loads the last pack again and ignores it: a branch would hold back the later loads.
      const Index wanted = first + i * TEAM + member;
      const Index chunk = ON_CPU ? wanted : min(wanted, end - 1);
      if (ON_CPU && chunk >= end) continue;
#pragma unroll
      for (int r = 0; r < ROWS; ++r) weights[i][r] = rows[r][chunk * row_step];
      inputs[i] = vector[chunk * vector_step];
    }
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        SUM sum = SUM(0);
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
          sum = multiply_add(SUM(weights[i][r].elements[j]), SUM(inputs[i].elements[j]), sum);
        }
        sums[r] += ON_CPU || first + i * TEAM + member < end ? sum : SUM(0);
      }
    }
  }

#pragma unroll
  for (int r = 0; r < ROWS; ++r) sums[r] = sum_of_lanes<TEAM>(sums[r]);
#if TEAM > 32
  threadgroup SUM shares[ROWS][THREADS / 32];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    if (t % 32 == 0) shares[r][simd] = sums[r];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
#endif

  if (!finishes) return;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
#if TEAM > 32
    for (uint i = 1; i < TEAM / 32; ++i) sums[r] += shares[r][simd + i];
#endif
    if (first_row + r < Index(product.m)) result.store(first_row + r, 0, sums[r], addends[r]);
  }
}
