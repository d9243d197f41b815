// Many vectors times a matrix in panels. A threadgroup has one panel, and a tile of the vectors, which
// panel_inputs.metal has packed. It turns a slab of the panel into floats, and works through the tile in blocks.
// Besides those of the headers:
//
//   TILE_BLOCKS  the most in a tile
//   DEPTH        columns in a slab: a multiple of GROUP, few enough to stay in the first cache
#include "block_product.h"
#include "panel_product.h"

#ifndef DEPTH
#define TILE_BLOCKS 8
#define DEPTH 128
#endif

// As in src/llm/panels.cpp.
struct Batch {
  int vectors;
  int blocks;
  int tile_blocks;
};

kernel void panel_matmul(MATRIX_ARGUMENTS, device OUTPUT* output, const device float* packed, constant Batch& batch,
                         uint2 group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_simdgroup]]) {
  threadgroup Line slab[DEPTH];
  threadgroup Line tiles[MATRICES][TILE_BLOCKS * BLOCK_VECTORS];
  const long first_block = long(group.y) * batch.tile_blocks;
  const long blocks = min(long(batch.tile_blocks), batch.blocks - first_block);

#pragma unroll 1
  for (long matrix = 0; matrix < MATRICES; ++matrix) {
    for (long vector = 0; vector < blocks * BLOCK_VECTORS; ++vector) tiles[matrix][vector][lane] = 0;
    const PanelRow row = ROW_OF(matrix == 1, group.x, lane);
#pragma unroll 1
    for (int begin = 0; begin < COLUMNS; begin += DEPTH) {
      const int length = min(COLUMNS - begin, DEPTH);
      row.unpack(begin, begin + length, [&](long column, float weight) { slab[column - begin][lane] = weight; });
      simdgroup_barrier(mem_flags::mem_threadgroup);
      const device float* x = packed + (long(begin / DEPTH) * batch.blocks + first_block) * (BLOCK_VECTORS * DEPTH);
      for (long block = 0; block < blocks; ++block, x += BLOCK_VECTORS * DEPTH) {
        multiply_block<DEPTH, 1>(&tiles[matrix][block * BLOCK_VECTORS], x, slab, length, lane);
      }
      simdgroup_barrier(mem_flags::mem_threadgroup);
    }
  }

  const long first = first_block * BLOCK_VECTORS;
  for (long vector = 0; vector < min(blocks * BLOCK_VECTORS, batch.vectors - first); ++vector) {
    finish(output + (first + vector) * ROWS, long(group.x) * kPanelRows + lane, tiles[0][vector][lane],
           tiles[MATRICES - 1][vector][lane], bias, up_bias);
  }
}
