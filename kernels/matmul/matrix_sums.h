// The sums of a tile, kept in simdgroup_matrix fragments of 8 by 8. See tile_product.h.
#pragma once

#include "tile_copy.h"

// Tiles lie as their sources do, and are turned as they are loaded.
using LeftTile = Tile<MATRIX_ELEMENT, TILE_ROWS, DEPTH, A_ALONG_INNER>;
using RightTile = Tile<MATRIX_ELEMENT, TILE_COLUMNS, DEPTH, B_ALONG_INNER>;

// The SIMD groups stand in two rows, and each owns a block of the tile.
constant constexpr int kGroupsAcross = THREADS / 64;
constant constexpr int kBlockRows = TILE_ROWS / 2;
constant constexpr int kBlockColumns = TILE_COLUMNS / kGroupsAcross;
constant constexpr int kStripPitch = kBlockColumns + 8;

struct Workspace {
  LeftTile left;
  RightTile right;
  // Eight rows of each block, on their way out.
  float strips[THREADS / 32][8 * kStripPitch];
};

struct TileSums {
  using Fragment = simdgroup_matrix<MATRIX_ELEMENT, 8, 8>;

  int lane, simd;
  simdgroup_float8x8 sums[kBlockRows / 8][kBlockColumns / 8];

  TileSums(int t, int simd, int, int) : lane(t % 32), simd(simd) {
#pragma unroll
    for (int i = 0; i < kBlockRows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < kBlockColumns / 8; ++j) sums[i][j] = make_filled_simdgroup_matrix<float, 8, 8>(0.0f);
    }
  }

  int row(int i) const { return simd / kGroupsAcross * kBlockRows + i * 8; }
  int column(int j) const { return simd % kGroupsAcross * kBlockColumns + j * 8; }

  void add(const threadgroup Workspace& space) {
    // NVIDIA's instruction is 16 deep, so two steps of 8 stand together.
#if ON_CPU
#pragma unroll 1
#else
#pragma unroll
#endif
    for (int first = 0; first < DEPTH; first += 16) {
#pragma unroll
      for (int k = 0; k < 16; k += 8) {
        Fragment right[kBlockColumns / 8];
#pragma unroll
        for (int j = 0; j < kBlockColumns / 8; ++j) {
          simdgroup_load(right[j], space.right.elements + RightTile::place(column(j), first + k), RightTile::kPitch,
                         ulong2(0), RightTile::kAlongInner);
        }
#pragma unroll
        for (int i = 0; i < kBlockRows / 8; ++i) {
          Fragment left;
          simdgroup_load(left, space.left.elements + LeftTile::place(row(i), first + k), LeftTile::kPitch, ulong2(0),
                         !LeftTile::kAlongInner);
#pragma unroll
          for (int j = 0; j < kBlockColumns / 8; ++j)
            simdgroup_multiply_accumulate(sums[i][j], left, right[j], sums[i][j]);
        }
      }
    }
  }

  void finish(Result result, Index first_row, Index first_column, threadgroup Workspace& space) const {
    threadgroup float* strip = space.strips[simd];
#pragma unroll
    for (int i = 0; i < kBlockRows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < kBlockColumns / 8; ++j) simdgroup_store(sums[i][j], strip + j * 8, kStripPitch);
      simdgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll 1
      for (int first = 0; first < 8 * kBlockColumns; first += 32) {
        const int down = (first + lane) / kBlockColumns;
        const int across = (first + lane) % kBlockColumns;
        result.finish(first_row + row(i) + down, first_column + column(0) + across, strip[down * kStripPitch + across]);
      }
      simdgroup_barrier(mem_flags::mem_threadgroup);
    }
  }
};
