// The RMS norm of each row, by one threadgroup.
//
//   IN, OUT      types
//   COLUMNS      in a row
//   WIDTH        columns in a pack
//   ACCUMULATES  whether the result is added to the output
#include "order.h"

#ifndef IN
#define IN float
#define OUT bfloat
#define COLUMNS 1024
#define WIDTH 4
#define ACCUMULATES 0
#endif

constant constexpr int kPacks = COLUMNS / WIDTH;

kernel void rms_norm(constant float& epsilon, const device Pack<float, WIDTH>* weights,
                      const device Pack<IN, WIDTH>* input, device Pack<OUT, WIDTH>* output,
                      uint row [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup float partials[THREADS / 32];
  take_turn();
  input += long(row) * kPacks;
  output += long(row) * kPacks;

  float squares = 0;
  for (int first = 0; first < kPacks; first += THREADS) {
    if (first + int(t) >= kPacks) continue;
    const Pack<IN, WIDTH> x = input[first + int(t)];
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) squares = fma(float(x.elements[j]), float(x.elements[j]), squares);
  }
  squares = simd_sum(squares);
  if (THREADS > 32) {
    if (t % 32 == 0) partials[t / 32] = squares;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    squares = 0;
#pragma unroll
    for (int simd = 0; simd < THREADS / 32; ++simd) squares += partials[simd];
  }
  const float factor = rsqrt(squares * (1.0F / COLUMNS) + epsilon);

  for (int first = 0; first < kPacks; first += THREADS) {
    const int pack = first + int(t);
    if (pack >= kPacks) continue;
    const Pack<IN, WIDTH> x = input[pack];
    const Pack<float, WIDTH> w = weights[pack];
    Pack<OUT, WIDTH> y = {};
    if (ACCUMULATES) y = output[pack];
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) {
      y.elements[j] = OUT(fma(float(x.elements[j]) * factor, w.elements[j], float(y.elements[j])));
    }
    output[pack] = y;
  }
}
