// Divides each element by a power of the squares in the channels around it.
//
//   T     the elements' type
//   EACH  elements that a thread takes, a threadgroup apart
#include "lane_division.h"
#include "load_if.h"

#ifndef T
#define T half
#define EACH 4
#endif

struct Response {
  long size;
  // The distance between channels, and their number.
  Divisor inner;
  Divisor channels;
  // The window reaches this far on each side.
  long before;
  long after;
  float scale;
  float beta;
  float k;
};

kernel void local_response_norm(device const T* x, device T* y, constant Response& response,
                                uint3 group [[threadgroup_position_in_grid]],
                                uint thread_index [[thread_index_in_threadgroup]]) {
  const Index first = (flat_group(group) * THREADS * EACH) + Index(thread_index);
  Index channels[EACH];
  float sums[EACH];
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    Index plane = lane_quotient(first + (i * THREADS), response.inner);
    channels[i] = lane_split(plane, response.channels);
    sums[i] = 0;
  }

  for (Index distance = -Index(response.before); distance <= Index(response.after); ++distance) {
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const Index at = first + (i * THREADS);
      const Index channel = channels[i] + distance;
      const bool is_inside = at < Index(response.size) && channel >= 0 && channel < Index(response.channels.value);
      const float value = float(load_if<T>(is_inside, x, at + (distance * Index(response.inner.value))));
      sums[i] = is_inside ? fma(value, value, sums[i]) : sums[i];
    }
  }

#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const Index at = first + (i * THREADS);
    if (at >= Index(response.size)) continue;
    const float base = fma(sums[i], response.scale, response.k);
    y[at] = T(float(x[at]) * (sizeof(T) == 2 ? fast::pow(base, -response.beta) : precise::pow(base, -response.beta)));
  }
}
