// Scans many small slabs of [length, inner], such as short rows, in threadgroup memory. Each thread walks whole
// columns. The macros are those of scan.h and tile.h.
#include "scan.h"
#include "tile.h"

// The CPU can gather floats, but not halves.
using Held = conditional_t<ON_CPU, Accumulator<OUT>, OUT>;

kernel void scan_slabs(SCAN_BUFFERS, constant Slabs& slabs, THREAD_POSITION) {
  threadgroup Tile<Held> tile;
  const Run run(pass, slabs, group, simd, lane);
  if (run.columns <= 0) return;
  load_tile(tile, input + run.start, run.size, run.thread_index);

  for (int done = 0; done < run.columns; done += THREADS) {
    if (done + run.thread_index >= run.columns) continue;
    const int top = run.top(done + run.thread_index, slabs);
    // Sums of eight go into the total, which keeps the chain of roundings short.
    Value total = Value(0);
    for (int first = 0; first < run.length; first += 8) {
      Value sum = Value(0);
      for (int row = first; row < min(first + 8, run.length); ++row) {
        threadgroup Held& element = tile.elements[Tile<Held>::place(top + (row * run.inner))];
        sum = sum + value_of(element);
        element = Held(total + sum);
      }
      total = total + sum;
    }
  }
  store_tile(tile, output + run.start, run.size, run.thread_index);
}
