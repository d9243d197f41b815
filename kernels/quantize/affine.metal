// Between reals and integers, with a scale and a zero point for each channel. The walk's operands are the two dense
// arrays, the scales and the zero points.
//
//   ELEMENT, LEVEL  the real type and the integer type
//   WIDTH           neighbouring elements of one channel that move as one, and that the walk counts as one
#include "../layout/walk.h"

#ifndef ELEMENT
#define ELEMENT half
#define LEVEL char
#define WIDTH 8
#endif

using T = ELEMENT;
using Q = LEVEL;

// As PyTorch does on the CPU, it multiplies by the scale's reciprocal. NaN counts as 0.
struct Quantizer {
  float factor;
  float zero_point;

  Quantizer(float scale, int zero) : factor(1.0F / scale), zero_point(float(zero)) {}
  Q operator()(T element) const {
    const float steps = rint(float(element) * factor);
    const float level = (isnan(steps) ? 0.0F : steps) + zero_point;
    return Q(int(clamp(level, float(numeric_limits<Q>::min()), float(numeric_limits<Q>::max()))));
  }
};

struct Dequantizer {
  float factor;
  int zero_point;

  Dequantizer(float scale, int zero) : factor(scale), zero_point(zero) {}
  T operator()(Q level) const {
    using Difference = conditional_t<sizeof(Q) < 4, int, long>;
    return T(float(Difference(level) - zero_point) * factor);
  }
};

template <typename Converter, typename To, typename From>
void convert_run(device Pack<To, WIDTH>* output, const device Pack<From, WIDTH>* input, constant float* scales,
                 constant int* zero_points, constant Walk& walk, Walker walker) {
  Pack<From, WIDTH> packs[RUN] = {};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Place place = walker.place(walk, i);
    if (place.exists) packs[i] = input[offset_in(walk, 0, place)];
  }
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Place place = walker.place(walk, i);
    if (!place.exists) continue;
    const Converter converter(scales[offset_in(walk, 1, place)], zero_points[offset_in(walk, 2, place)]);
    Pack<To, WIDTH> result;
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) result.elements[j] = converter(packs[i].elements[j]);
    output[offset_in(walk, 0, place)] = result;
  }
}

kernel void quantize_affine(device Pack<Q, WIDTH>* output, const device Pack<T, WIDTH>* input, constant float* scales,
                            constant int* zero_points, constant Walk& walk,
                            uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                            uint lane [[thread_index_in_simdgroup]]) {
  convert_run<Quantizer, Q, T>(output, input, scales, zero_points, walk, Walker(group, simd, lane));
}

kernel void dequantize_affine(device Pack<T, WIDTH>* output, const device Pack<Q, WIDTH>* input, constant float* scales,
                              constant int* zero_points, constant Walk& walk,
                              uint3 group [[threadgroup_position_in_grid]],
                              uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  convert_run<Dequantizer, T, Q>(output, input, scales, zero_points, walk, Walker(group, simd, lane));
}
