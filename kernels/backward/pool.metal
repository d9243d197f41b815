// The gradient of pooling. Each element of the input sums what it gets from the windows that cover it, so there are no
// atomics. All the arrays are row-major planes of three axes.
//
//   T         the elements
//   MAX       whether a window gives all to the element that `indices` names, and not an equal share to each
//   ADAPTIVE  whether the windows divide each axis evenly

#ifndef T
#define T half
#define MAX 0
#define ADAPTIVE 0
#endif

#include "../norm/lane_division.h"

struct PooledAxis {
  Divisor extent;
  Divisor windows;
  Divisor stride;
  // From a window's first element to its last, dilation included.
  long span;
  long padding;
};

struct Pooling {
  PooledAxis axes[3];
  long size;
  // 0 if each window is divided by its own count.
  float divisor;
  int counts_padding;
};

struct Range {
  Index first;
  Index end;
};

inline Range windows_over(Index position, constant PooledAxis& axis) {
  const Index windows = Index(axis.windows.value);
  if (ADAPTIVE) {
    return {lane_quotient(position * windows, axis.extent), lane_quotient(((position + 1) * windows) - 1, axis.extent) + 1};
  }
  const Index padded = position + Index(axis.padding);
  const Index first = lane_quotient(max(padded - Index(axis.span) + Index(axis.stride.value), Index(0)), axis.stride);
  return {first, min(lane_quotient(padded, axis.stride) + 1, windows)};
}

inline float count_of(Index window, constant PooledAxis& axis, bool counts_padding) {
  const Index extent = Index(axis.extent.value);
  if (ADAPTIVE) {
    return float(lane_quotient(((window + 1) * extent) - 1, axis.windows) + 1 - lane_quotient(window * extent, axis.windows));
  }
  const Index first = (window * Index(axis.stride.value)) - Index(axis.padding);
  const Index margin = counts_padding ? Index(axis.padding) : 0;
  return float(min(first + Index(axis.span), extent + margin) - max(first, -margin));
}

kernel void pool_backward(const device T* gradients, const device long* indices, device T* results,
                          constant Pooling& pooling, uint3 group [[threadgroup_position_in_grid]],
                          uint thread_index [[thread_index_in_threadgroup]]) {
  const Index element = (flat_group(group) * THREADS) + Index(thread_index);
  if (element >= Index(pooling.size)) return;
  constant PooledAxis* axes = pooling.axes;
  Index plane = element;
  const Range xs = windows_over(lane_split(plane, axes[2].extent), axes[2]);
  const Range ys = windows_over(lane_split(plane, axes[1].extent), axes[1]);
  const Range zs = windows_over(lane_split(plane, axes[0].extent), axes[0]);
  const Index place = element - (plane * Index(axes[0].extent.value * axes[1].extent.value * axes[2].extent.value));

  const bool counts_padding = pooling.counts_padding != 0;
  float sum = 0;
  for (Index z = zs.first; z < zs.end; ++z) {
    for (Index y = ys.first; y < ys.end; ++y) {
      const Index row = (((plane * Index(axes[0].windows.value)) + z) * Index(axes[1].windows.value)) + y;
      const float area = count_of(z, axes[0], counts_padding) * count_of(y, axes[1], counts_padding);
      for (Index x = xs.first; x < xs.end; ++x) {
        const Index window = (row * Index(axes[2].windows.value)) + x;
        const float gradient = float(gradients[window]);
        if (MAX) {
          sum += indices[window] == place ? gradient : 0.0f;
        } else {
          sum += gradient / (pooling.divisor != 0 ? pooling.divisor : area * count_of(x, axes[2], counts_padding));
        }
      }
    }
  }
  results[element] = T(sum);
}
