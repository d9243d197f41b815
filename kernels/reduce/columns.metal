// Reduces down columns. A team takes one span of one strip of columns. Besides the macros of reducers.h and
// strip.h:
//
//   LANES   threads one below another in a team
//   UNROLL  rows that a thread loads at once: 4 or 8
#include "reducers.h"
#include "strip.h"

using Packed = Pack<Element, WIDTH>;

// Narrow or odd rows are read `fold` at a time, as one wide row. The pass describes the wide ones.
struct Columns {
  Divisor strips;
  long fold;
  // Of a narrow row.
  Divisor width;
  // The elements after the last whole wide row.
  long rest;
};

template <int Rows>
void take_rows(thread State (&states)[PACKS][WIDTH], device const Element* top, Strip strip, thread Index& row, Index step, Index weight,
               Value parameter) {
  UNROLL_ON_GPU
  for (int i = 0; i < strip.count; ++i) {
    Packed loaded[Rows];
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      loaded[r] = reinterpret_cast<device const Packed*>(top + ((row + (r * LANES)) * step))[strip.pack(i)];
    }
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) {
      Pack<Element, 1> column[Rows];
#pragma unroll
      for (int r = 0; r < Rows; ++r) column[r].elements[0] = loaded[r].elements[j];
      states[i][j] = combine(states[i][j], state_of(column, row, LANES, weight, parameter));
    }
  }
  row += Rows * LANES;
}

kernel void reduce_columns(PASS_BUFFERS, constant Columns& columns, THREAD_POSITION) {
  const Team<ACROSS * LANES> team(group, simd, lane);
  const Index teams = Index(pass.outer * pass.splits.value * columns.strips.value);
  const int down = LANES == 1 ? 0 : team.member / ACROSS;
  const Index step = Index(pass.step);
  const Index weight = Index(pass.weight * columns.fold);

  // Spare teams repeat the last strip, as they must reach the shuffles and the barrier.
  const Strip strip(pass, columns.strips, min(team.number, teams - 1), team.member % ACROSS);
  device const Element* top = input + strip.top;
  const Index end = strip.end;

  State states[PACKS][WIDTH];
  UNROLL_ON_GPU
  for (int i = 0; i < strip.count; ++i) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) states[i][j] = empty_state();
  }

  Index row = strip.begin + down;
#pragma clang loop unroll(disable)
  while (row + ((UNROLL - 1) * LANES) < end) take_rows<UNROLL>(states, top, strip, row, step, weight, parameter);
  if (UNROLL > 4 && row + (3 * LANES) < end) take_rows<4>(states, top, strip, row, step, weight, parameter);
  if (row + LANES < end) take_rows<2>(states, top, strip, row, step, weight, parameter);
  if (row < end) take_rows<1>(states, top, strip, row, step, weight, parameter);

  if (!LAST && columns.fold > 1) {
    const Index rest = row == end && end == Index(pass.length) ? Index(columns.rest) : 0;
    UNROLL_ON_GPU
    for (int i = 0; i < strip.count; ++i) {
#pragma unroll
      for (int j = 0; j < WIDTH; ++j) {
        const Index column = (strip.pack(i) * WIDTH) + j;
        if (column < rest) {
          const Pack<Element, 1> last[1] = {{{top[(end * step) + column]}}};
          states[i][j] = combine(states[i][j], state_of(last, end, 0, weight, parameter));
        }
        states[i][j] = moved(states[i][j], POSITION(quotient(column, columns.width)) * POSITION(pass.weight));
      }
    }
  }

#if LANES > 1
  UNROLL_ON_GPU
  for (int i = 0; i < PACKS; ++i) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) {
      states[i][j] = combine_lanes<ACROSS, ACROSS * LANES>(i < strip.count ? states[i][j] : empty_state());
    }
  }
#endif
#if ACROSS * LANES > 32
  threadgroup State partial[PACKS * WIDTH][THREADS / 32][ACROSS];
  if (lane < ACROSS) {
#pragma unroll
    for (int i = 0; i < PACKS * WIDTH; ++i) partial[i][simd][lane] = states[i / WIDTH][i % WIDTH];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (down != 0) return;
  for (uint other = 1; other < ACROSS * LANES / 32; ++other) {
#pragma unroll
    for (int i = 0; i < PACKS * WIDTH; ++i) {
      states[i / WIDTH][i % WIDTH] = combine(states[i / WIDTH][i % WIDTH], partial[i][simd + other][lane]);
    }
  }
#endif

  if (down != 0 || team.number >= teams) return;
  UNROLL_ON_GPU
  for (int i = 0; i < strip.count; ++i) {
    if (!strip.owns(i)) continue;
    const Index at = ((strip.span * strip.packs) + strip.pack(i)) * WIDTH;
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) STORE(at + j, states[i][j]);
  }
}
