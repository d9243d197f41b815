// A float product of factors that have been packed for the CPU. One SIMD group has a tile of the result, and works
// through it in blocks that fill the processor's registers. Besides those of product.h:
//
//   TILE_ROWS, TILE_COLUMNS
//   PANEL        columns in a block: 16, with two rows in the 32 lanes, or 32
//   BLOCK_SUMS   in each lane
//   DEPTH        of the inner dimension in a step. A panel of the right factor that long stays in the first cache
//
// The left factor has the shape (steps, rows, DEPTH + PANEL), and the right (panels, inner, PANEL).
#include "product.h"

#ifndef PANEL
#define TILE_ROWS 96
#define TILE_COLUMNS 128
#define PANEL 16
#define BLOCK_SUMS 3
#define DEPTH 256
#endif

constant constexpr int kLaneRows = 32 / PANEL;
constant constexpr int kBlockRows = BLOCK_SUMS * kLaneRows;
// Rows that were a power of two apart would compete for the same places in the caches.
constant constexpr int kPitch = DEPTH + PANEL;

kernel void gemm_packed_cpu(PRODUCT_ARGUMENTS, const device float* left, const device float* right,
                            constant long& left_rows, uint3 group [[threadgroup_position_in_grid]],
                            uint lane [[thread_index_in_simdgroup]]) {
  if (flat_group(group) >= Index(product.jobs)) return;
  const Job job = job_of(product, flat_group(group));
  Index top = job.tile;
  const Index first_panel = split_off(top, product.tiles_across) * (TILE_COLUMNS / PANEL);
  top *= TILE_ROWS;
  const int blocks = (int(min(Index(product.m) - top, Index(TILE_ROWS))) + kBlockRows - 1) / kBlockRows;
  const int panels = int(min((Index(product.n) + PANEL - 1) / PANEL - first_panel, Index(TILE_COLUMNS / PANEL)));

  float sums[TILE_COLUMNS / PANEL][TILE_ROWS / kBlockRows][BLOCK_SUMS];
  for (Index first = job.begin; first < job.end; first += DEPTH) {
    const int length = int(min(job.end - first, Index(DEPTH)));
    for (int panel = 0; panel < panels; ++panel) {
      for (int block = 0; block < blocks; ++block) {
        const device float* rows = left + (first / DEPTH * left_rows + top + block * kBlockRows) * kPitch;
        const device float* lines = right + ((first_panel + panel) * product.k + first) * PANEL;
        float held[BLOCK_SUMS] = {};
        for (int k = 0; k < length; ++k, ++rows, lines += PANEL) {
          const float factor = lines[lane % PANEL];
#pragma unroll
          for (int i = 0; i < BLOCK_SUMS; ++i) held[i] = fma((rows + i * kLaneRows * kPitch)[lane / PANEL * kPitch], factor, held[i]);
        }
#pragma unroll
        for (int i = 0; i < BLOCK_SUMS; ++i) {
          if (first != job.begin) held[i] += sums[panel][block][i];
          sums[panel][block][i] = held[i];
        }
      }
    }
  }

  // Each lane takes a column of a row, from the panel that has it.
  const Result result = {product, c, bias, out, job};
  for (int row = 0; row < min(blocks * kBlockRows, int(min(Index(product.m) - top, Index(TILE_ROWS)))); ++row) {
    for (int panel = 0; panel < panels; panel += kLaneRows) {
      const int block = row / kBlockRows;
      const int i = row % kBlockRows / kLaneRows;
      float sum = sums[panel][block][i];
      if (kLaneRows == 2) {
        const float other = sums[min(panel + 1, panels - 1)][block][i];
        if (row % 2 == 0) {
          const float moved = simd_shuffle_xor(other, 16);
          sum = lane < 16 ? sum : moved;
        } else {
          const float moved = simd_shuffle_xor(sum, 16);
          sum = lane < 16 ? moved : other;
        }
      }
      result.finish(top + row, (first_panel + panel) * PANEL + lane, sum);
    }
  }
}
