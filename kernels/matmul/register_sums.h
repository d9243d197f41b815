// The sums of a tile, kept in each thread's registers. See tile_product.h.
#pragma once

#include "tile_copy.h"

// The CPU takes a tile's rows one value at a time, so they may stay as they came.
using LeftTile = Tile<SUM, TILE_ROWS, DEPTH, ON_CPU && A_ALONG_INNER>;
using RightTile = Tile<SUM, TILE_COLUMNS, DEPTH, false>;

struct Workspace {
  LeftTile left;
  RightTile right;
};

#if ON_CPU

// One SIMD group owns the tile, with a lane to a column. It works through blocks of BLOCK_ROWS rows by 32 columns,
// each of which fits the processor's registers.
struct TileSums {
  static_assert(THREADS == 32 && TILE_ROWS % BLOCK_ROWS == 0, "blocks cover the tile");

  int lane, rows, columns;
  SUM sums[TILE_COLUMNS / 32][TILE_ROWS];

  TileSums(int t, int, int rows, int columns) : lane(t), rows(rows), columns(columns) {
    for (int run = 0; run * 32 < columns; ++run) {
      for (int row = 0; row < min(rows + BLOCK_ROWS, TILE_ROWS); ++row) sums[run][row] = SUM(0);
    }
  }

  void add(const threadgroup Workspace& space) {
    for (int run = 0; run * 32 < columns; ++run) {
      for (int row = 0; row < rows; row += BLOCK_ROWS) {
        SUM block[BLOCK_ROWS];
#pragma unroll
        for (int r = 0; r < BLOCK_ROWS; ++r) block[r] = sums[run][row + r];
        const threadgroup SUM* left = space.left.elements + LeftTile::place(row, 0);
        const threadgroup SUM* right = space.right.elements + run * 32;
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) {
          const SUM b = right[RightTile::place(lane, k)];
#pragma unroll
          for (int r = 0; r < BLOCK_ROWS; ++r) block[r] = multiply_add(SUM(left[LeftTile::place(r, k)]), b, block[r]);
        }
#pragma unroll
        for (int r = 0; r < BLOCK_ROWS; ++r) sums[run][row + r] = block[r];
      }
    }
  }

  void finish(Result result, Index first_row, Index first_column, threadgroup Workspace&) const {
    for (int row = 0; row < rows; ++row) {
      for (int run = 0; run * 32 < columns; ++run) {
        result.finish(first_row + row, first_column + run * 32 + lane, sums[run][row]);
      }
    }
  }
};

#else

// The threads stand 16 to a row. Each has runs of 4 neighbouring rows and columns, which it loads as one.
struct TileSums {
  static constant constexpr int kRun = 4;
  static constant constexpr int kAcross = 16;
  static constant constexpr int kDown = THREADS / kAcross;
  static constant constexpr int kRows = TILE_ROWS / kDown;
  static constant constexpr int kColumns = TILE_COLUMNS / kAcross;

  struct alignas(16) Run {
    SUM values[kRun];
  };

  template <typename AnyTile>
  static Run run_at(const threadgroup AnyTile& tile, int outer, int k) {
    return *reinterpret_cast<const threadgroup Run*>(tile.elements + AnyTile::place(outer, k));
  }

  int t;
  SUM sums[kRows][kColumns];

  TileSums(int t, int, int, int) : t(t), sums{} {}

  int row(int i) const { return (i / kRun * kDown + t / kAcross) * kRun + i % kRun; }
  int column(int j) const { return (j / kRun * kAcross + t % kAcross) * kRun + j % kRun; }

  void add(const threadgroup Workspace& space) {
#pragma unroll 4
    for (int k = 0; k < DEPTH; ++k) {
      Run left[kRows / kRun], right[kColumns / kRun];
#pragma unroll
      for (int i = 0; i < kRows; i += kRun) left[i / kRun] = run_at(space.left, row(i), k);
#pragma unroll
      for (int j = 0; j < kColumns; j += kRun) right[j / kRun] = run_at(space.right, column(j), k);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
#pragma unroll
        for (int j = 0; j < kColumns; ++j) {
          sums[i][j] = multiply_add(left[i / kRun].values[i % kRun], right[j / kRun].values[j % kRun], sums[i][j]);
        }
      }
    }
  }

  // A few rows at a time pass through the right tile, so that neighbouring threads write neighbouring elements.
  void finish(Result result, Index first_row, Index first_column, threadgroup Workspace& space) const {
    static_assert(kDown <= DEPTH, "the tile has a line for each row of threads");
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns; ++j) space.right.elements[RightTile::place(column(j), t / kAcross)] = sums[i][j];
      simdgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll 1
      for (int j = 0; j < kColumns; ++j) {
        const int place = j * kAcross + t % kAcross;
        result.finish(first_row + row(i), first_column + place,
                      space.right.elements[RightTile::place(place, t / kAcross)]);
      }
      simdgroup_barrier(mem_flags::mem_threadgroup);
    }
  }
};

#endif
