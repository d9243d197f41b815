// Reduces many small dense slabs of [length, inner], such as short rows. A threadgroup reads a run of them into
// threadgroup memory, and each thread then walks whole columns. The macros are those of reducers.h and tile.h.
#include "reducers.h"
#include "tile.h"

// The CPU can gather floats, but not halves.
using Held = conditional_t<ON_CPU, Accumulator<Element>, Element>;

template <int Count>
State take(threadgroup const Tile<Held>& tile, int top, int row, int inner, Index weight, Value parameter) {
  Pack<Held, 1> column[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    column[i].elements[0] = tile.elements[Tile<Held>::place(top + ((row + i) * inner))];
  }
  return state_of(column, row, 1, weight, parameter);
}

kernel void reduce_slabs(PASS_BUFFERS, constant Slabs& slabs, THREAD_POSITION) {
  threadgroup Tile<Held> tile;
  const Run run(pass, slabs, group, simd, lane);
  if (run.columns <= 0) return;
  const Index weight = Index(pass.weight);
  load_tile(tile, input + run.start, run.size, run.thread_index);

  for (int done = 0; done < run.columns; done += THREADS) {
    const int column = done + run.thread_index;
    if (column >= run.columns) continue;
    const int top = run.top(column, slabs);

    // Taking the odd rows first spares the shortest slabs any combining.
    State state;
    int row = run.length % 4;
    if (row == 1) {
      state = take<1>(tile, top, 0, run.inner, weight, parameter);
    } else if (row == 0) {
      state = take<4>(tile, top, 0, run.inner, weight, parameter);
      row = 4;
    } else {
      state = take<2>(tile, top, 0, run.inner, weight, parameter);
      if (row == 3) state = combine(state, take<1>(tile, top, 2, run.inner, weight, parameter));
    }
#pragma clang loop unroll(disable)
    for (; row < run.length; row += 4) state = combine(state, take<4>(tile, top, row, run.inner, weight, parameter));
    // A sum starts from +0, as in the other kernels.
    if (FOLD == FOLD_SUM) state = combine(empty_state(), state);
    STORE(run.first_column + column, state);
  }
}
