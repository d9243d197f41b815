// Scans down columns. A thread takes whole spans of them, UNROLL rows at once. The other macros are those of scan.h
// and strip.h.
#include "scan.h"
#include "strip.h"

template <int Rows>
void scan_batch(device const T* input, device OUT* output, Strip strip, Index row,
                thread Running<Value> (&running)[PACKS][WIDTH]) {
  const Index first = (strip.top / WIDTH) + (row * strip.packs);
  UNROLL_ON_GPU
  for (int i = 0; i < strip.count; ++i) {
    Pack<T, WIDTH> loaded[Rows];
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      loaded[r] = (reinterpret_cast<device const Pack<T, WIDTH>*>(input) + first + (r * strip.packs))[strip.pack(i)];
    }
    Value sums[WIDTH];
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      Pack<OUT, WIDTH> results;
#pragma unroll
      for (int j = 0; j < WIDTH; ++j) {
        sums[j] = r == 0 ? value_of(loaded[r].elements[j]) : sums[j] + value_of(loaded[r].elements[j]);
        results.elements[j] = OUT(running[i][j].sum + sums[j]);
      }
      if (strip.owns(i)) {
        (reinterpret_cast<device Pack<OUT, WIDTH>*>(output) + first + (r * strip.packs))[strip.pack(i)] = results;
      }
    }
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) running[i][j].add(sums[j]);
  }
}

kernel void scan_columns(SCAN_BUFFERS, constant Divisor& strips, THREAD_POSITION) {
  const Team<ACROSS> team(group, simd, lane);
  if (team.number >= Index(pass.outer * pass.splits.value * strips.value)) return;
  const Strip strip(pass, strips, team.number, team.member);

  Running<Value> running[PACKS][WIDTH];
  UNROLL_ON_GPU
  for (int i = 0; i < strip.count; ++i) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) {
      running[i][j] = {Value(0), Value(0)};
#if CARRIES
      if (strip.begin > 0) running[i][j].sum = carries[((((strip.span - 1) * strip.packs) + strip.pack(i)) * WIDTH) + j];
#endif
    }
  }

  Index row = strip.begin;
#pragma clang loop unroll(disable)
  for (; row + UNROLL <= strip.end; row += UNROLL) scan_batch<UNROLL>(input, output, strip, row, running);
#pragma clang loop unroll(disable)
  for (; row + 2 <= strip.end; row += 2) scan_batch<2>(input, output, strip, row, running);
  if (row < strip.end) scan_batch<1>(input, output, strip, row, running);
}
