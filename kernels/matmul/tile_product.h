// One tile of the product of two sources (tile_copy.h). Besides those of product.h:
//
//   TILE_ROWS, TILE_COLUMNS  of the result, to a threadgroup
//   DEPTH                    of the inner dimension, to a step
//   MATRIX_ELEMENT           if it is defined, simdgroup_matrix does the work, on operands of this type
//   A_ALONG_INNER, A_WIDTH, A_DENSE, and the same for B: the form of each source
#pragma once

#ifndef DEPTH
#define TILE_ROWS 64
#define TILE_COLUMNS 64
#define DEPTH 16
#endif

#include "tile_copy.h"

#ifdef MATRIX_ELEMENT
#include "matrix_sums.h"
#else
#include "register_sums.h"
#endif

template <typename Left, typename Right>
void multiply_tile(Left left, Right right, Result result, threadgroup Workspace& space, int t, int simd) {
  constant Product& product = result.product;
  const Job job = result.job;
  Index first_row = job.tile;
  const Index first_column = split_off(first_row, product.tiles_across) * TILE_COLUMNS;
  first_row *= TILE_ROWS;
  TileCopy<Left, LeftTile> left_copy = {left, first_row, Index(product.m), job.end, t, {}};
  TileCopy<Right, RightTile> right_copy = {right, first_column, Index(product.n), job.end, t, {}};
  TileSums sums(t, simd, int(min(Index(product.m) - first_row, Index(TILE_ROWS))),
                int(min(Index(product.n) - first_column, Index(TILE_COLUMNS))));

  if (!ON_CPU) {
    left_copy.fetch(job.begin);
    right_copy.fetch(job.begin);
  }
  for (Index k = job.begin; k < job.end; k += DEPTH) {
    if (ON_CPU) {
      left_copy.copy(space.left, k);
      right_copy.copy(space.right, k);
    } else {
      left_copy.deliver(space.left);
      right_copy.deliver(space.right);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (!ON_CPU) {
      left_copy.fetch(k + DEPTH);
      right_copy.fetch(k + DEPTH);
    }
    sums.add(space);
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  sums.finish(result, first_row, first_column, space);
}
