// Pooling over regions of interest, with a thread for each output.
//
//   T    the elements' type
//   BOX  the type of the boxes, which are rows of (image, x1, y1, x2, y2)
#include "roi.h"

#ifndef T
#define T half
#define BOX float
#endif

kernel void roi_pool(device const T* x, device const BOX* boxes, device T* y, constant Regions& regions,
                     device BadIndex& bad, constant uint& site, uint3 group [[threadgroup_position_in_grid]],
                     uint thread_index [[thread_index_in_threadgroup]]) {
  const Index output = (flat_group(group) * THREADS) + Index(thread_index);
  if (output >= Index(regions.outputs)) return;
  const Bin bin = bin_of(regions, output);
  device const BOX* box = boxes + (bin.box * 5);
  const Index plane = plane_of(regions, bin, float(box[0]), bad, site);
  const Interval rows =
      pixels_of(float(box[2]), float(box[4]), regions.scale, bin.row, regions.rows.value, regions.height);
  const Interval columns =
      pixels_of(float(box[1]), float(box[3]), regions.scale, bin.column, regions.columns.value, regions.width);

  const bool is_empty = plane < 0 || rows.end <= rows.first || columns.end <= columns.first;
  float top = is_empty ? 0.0f : -MAXFLOAT;
  for (Index row = rows.first; row < rows.end && !is_empty; ++row) {
    for (Index column = columns.first; column < columns.end; ++column) {
      const float value = float(x[plane + (row * Index(regions.strides[2])) + (column * Index(regions.strides[3]))]);
      top = value > top ? value : top;
    }
  }
  y[output] = T(top);
}

kernel void roi_align(device const T* x, device const BOX* boxes, device T* y, constant Regions& regions,
                      device BadIndex& bad, constant uint& site, uint3 group [[threadgroup_position_in_grid]],
                      uint thread_index [[thread_index_in_threadgroup]]) {
  const Index output = (flat_group(group) * THREADS) + Index(thread_index);
  if (output >= Index(regions.outputs)) return;
  const Bin bin = bin_of(regions, output);
  device const BOX* box = boxes + (bin.box * 5);
  const Index plane = plane_of(regions, bin, float(box[0]), bad, site);
  const Samples rows = samples_of(regions, float(box[2]), float(box[4]), bin.row, regions.rows.value, regions.height);
  const Samples columns =
      samples_of(regions, float(box[1]), float(box[3]), bin.column, regions.columns.value, regions.width);

  float sum = 0;
  for (Index i = 0; i < rows.visits && plane >= 0; ++i) {
    const Sample row = rows[i];
    const Index upper = plane + (row.low * Index(regions.strides[2]));
    const Index lower = plane + (row.high * Index(regions.strides[2]));
    for (Index j = 0; j < columns.visits && row.is_inside; ++j) {
      const Sample column = columns[j];
      const Index left = column.low * Index(regions.strides[3]);
      const Index right = column.high * Index(regions.strides[3]);
      const float above = ((1 - column.weight) * float(x[upper + left])) + (column.weight * float(x[upper + right]));
      const float below = ((1 - column.weight) * float(x[lower + left])) + (column.weight * float(x[lower + right]));
      sum += column.is_inside ? ((1 - row.weight) * above) + (row.weight * below) : 0.0f;
    }
  }
  y[output] = T(sum / (rows.count * columns.count));
}
