// The gradients of roi_pool and roi_align. A thread for each bin adds to the pixels that the bin read. `sums` starts as
// zeros, and is row-major as `x` is, which only roi_pool's gradient reads.
//
//   T    the elements' type
//   BOX  the type of the boxes
//   MAX  whether it is roi_pool's
#include "../pool/roi.h"

#ifndef T
#define T half
#define BOX float
#define MAX 0
#endif

inline void add_to_largest(device atomic_float* sums, device const T* x, constant Regions& regions, Bin bin, float4 box,
                           float gradient) {
  const Interval rows = pixels_of(box.y, box.w, regions.scale, bin.row, regions.rows.value, regions.height);
  const Interval columns = pixels_of(box.x, box.z, regions.scale, bin.column, regions.columns.value, regions.width);
  float top = -MAXFLOAT;
  Index chosen = -1;
  for (Index row = rows.first; row < rows.end; ++row) {
    for (Index column = columns.first; column < columns.end; ++column) {
      const Index pixel = (row * Index(regions.width)) + column;
      const float value = float(x[pixel]);
      chosen = value > top ? pixel : chosen;
      top = value > top ? value : top;
    }
  }
  if (chosen >= 0) atomic_fetch_add_explicit(sums + chosen, gradient, memory_order_relaxed);
}

inline void add_between(device atomic_float* line, Sample column, float gradient) {
  atomic_fetch_add_explicit(line + column.low, (1 - column.weight) * gradient, memory_order_relaxed);
  atomic_fetch_add_explicit(line + column.high, column.weight * gradient, memory_order_relaxed);
}

inline void add_to_samples(device atomic_float* sums, constant Regions& regions, Bin bin, float4 box, float gradient) {
  const Samples rows = samples_of(regions, box.y, box.w, bin.row, regions.rows.value, regions.height);
  const Samples columns = samples_of(regions, box.x, box.z, bin.column, regions.columns.value, regions.width);
  const float share = gradient / (rows.count * columns.count);
  for (Index i = 0; i < rows.visits; ++i) {
    const Sample row = rows[i];
    for (Index j = 0; j < columns.visits && row.is_inside; ++j) {
      const Sample column = columns[j];
      if (!column.is_inside) continue;
      add_between(sums + (row.low * Index(regions.width)), column, (1 - row.weight) * share);
      add_between(sums + (row.high * Index(regions.width)), column, row.weight * share);
    }
  }
}

kernel void roi_backward(device const T* gradients, device const BOX* boxes, device const T* x,
                         device atomic_float* sums, constant Regions& regions, device BadIndex& bad,
                         constant uint& site, uint3 group [[threadgroup_position_in_grid]],
                         uint thread_index [[thread_index_in_threadgroup]]) {
  const Index output = (flat_group(group) * THREADS) + Index(thread_index);
  if (output >= Index(regions.outputs)) return;
  const Bin bin = bin_of(regions, output);
  device const BOX* row = boxes + (bin.box * 5);
  const Index plane = plane_of(regions, bin, float(row[0]), bad, site);
  if (plane < 0) return;
  const float4 box = float4(float(row[1]), float(row[2]), float(row[3]), float(row[4]));
  if (MAX) {
    add_to_largest(sums + plane, x + plane, regions, bin, box, float(gradients[output]));
  } else {
    add_to_samples(sums + plane, regions, bin, box, float(gradients[output]));
  }
}
