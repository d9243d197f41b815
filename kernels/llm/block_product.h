// The inner loop of the CPU's large products: a few vectors times 32 rows, with the sums in the processor's registers.
//
//   BLOCK_ROWS     that are taken at once: 16, with two vectors in the 32 lanes, or 32
//   BLOCK_VECTORS
#pragma once

#include "../ops/common.h"

#ifndef BLOCK_ROWS
#define BLOCK_ROWS 16
#define BLOCK_VECTORS 6
#endif

// A number for each row.
using Line = float[32];

// Adds to each `sums[v]` the sum over k of `x[v * VectorStride + k * Stride] * columns[k]`. A lane writes other lanes'
// rows.
template <long VectorStride, long Stride, typename Pointer>
void multiply_block(threadgroup Line* sums, Pointer x, const threadgroup Line* columns, long length, uint lane) {
  constexpr int kLaneVectors = 32 / BLOCK_ROWS;
  constexpr int kHeld = BLOCK_VECTORS / kLaneVectors;
  const uint vector = lane / BLOCK_ROWS;
#pragma unroll 1
  for (long top = 0; top < 32; top += BLOCK_ROWS) {
    const long row = top + lane % BLOCK_ROWS;
    float held[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) held[i] = (sums + i * kLaneVectors)[vector][row];
#pragma unroll 1
    for (long k = 0; k < length; ++k) {
      const float factor = columns[k][row];
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        held[i] = fma((x + k * Stride + i * kLaneVectors * VectorStride)[vector * VectorStride], factor, held[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kHeld; ++i) (sums + i * kLaneVectors)[vector][row] = held[i];
  }
}
