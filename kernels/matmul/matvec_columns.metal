// A matrix `a` times a vector `b`, where each column of the matrix is dense.
//
// A threadgroup owns a stretch of the result. Its threads form teams, which take the columns in turn, and whose sums
// meet in threadgroup memory. Besides those of product.h:
//
//   TEAM   threads that share a column: a power of two
//   RUNS   packs of a column that a thread takes
//   LOADS  columns that a thread has in flight
//   WIDTH  elements in a pack
#include "product.h"

#ifndef TEAM
#define TEAM 32
#define RUNS 1
#define LOADS 4
#define WIDTH 4
#endif

using Chunk = Pack<ELEMENT, WIDTH>;

constant constexpr int kTeams = THREADS / TEAM;
constant constexpr int kStretch = TEAM * RUNS * WIDTH;

// Adds `Count` columns, kTeams apart.
template <int Count>
void add_columns(constant Product& product, device const ELEMENT* matrix, device const ELEMENT* vector, Index first_column,
                 Index first_row, int runs, thread SUM (&sums)[RUNS][WIDTH]) {
#pragma unroll 1
  for (int run = 0; run < runs; ++run) {
    const Index row = first_row + run * TEAM * WIDTH;
    if (row >= Index(product.m)) continue;
    Chunk weights[Count];
    ELEMENT inputs[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const Index column = first_column + i * kTeams;
      weights[i] = *pack_at<WIDTH>(matrix, column * Index(product.column_strides[kA]) + row);
      inputs[i] = vector[column * Index(product.row_strides[kB])];
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
#pragma unroll
      for (int j = 0; j < WIDTH; ++j) {
        sums[run][j] = multiply_add(SUM(weights[i].elements[j]), SUM(inputs[i]), sums[run][j]);
      }
    }
  }
}

kernel void matvec_columns(PRODUCT_ARGUMENTS, uint3 group [[threadgroup_position_in_grid]],
                           uint t [[thread_index_in_threadgroup]]) {
  threadgroup SUM shares[kTeams][kStretch];
  if (flat_group(group) >= Index(product.jobs)) return;
  const Job job = job_of(product, flat_group(group));
  const int team = kTeams == 1 ? 0 : int(t / TEAM);
  const int place = int(t % TEAM) * WIDTH;
  const Index first_row = job.tile * kStretch;
  device const ELEMENT* matrix = pack_at<WIDTH>(a, job.offsets[kA])->elements;
  device const ELEMENT* vector = b + job.offsets[kB];
  const int rows = int(min(Index(product.m) - first_row, Index(kStretch)));
  const int runs = RUNS == 1 ? 1 : (rows - 1) / (TEAM * WIDTH) + 1;

  SUM sums[RUNS][WIDTH];
  for (int run = 0; run < runs; ++run) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) sums[run][j] = SUM(0);
  }
  Index column = job.begin + team;
  for (; column + (LOADS - 1) * kTeams < job.end; column += LOADS * kTeams) {
    add_columns<LOADS>(product, matrix, vector, column, first_row + place, runs, sums);
  }
  for (; column < job.end; column += kTeams) add_columns<1>(product, matrix, vector, column, first_row + place, runs, sums);

  for (int run = 0; run < runs; ++run) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) shares[team][place + run * TEAM * WIDTH + j] = sums[run][j];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

#pragma unroll 1
  for (int first = 0; first < rows; first += THREADS) {
    const int row = first + int(t);
    if (row >= rows) continue;
    SUM sum = shares[0][row];
    for (int other = 1; other < kTeams; ++other) sum += shares[other][row];
    Result{product, c, bias, out, job}.finish(first_row + row, 0, sum);
  }
}
