// Softmax and the normalisations all summarise a slice of the input, and then map its elements by that summary.
//
//   KIND        SOFTMAX, LOG_SOFTMAX, STANDARD (by the mean and variance) or RMS
//   T, U        the types of the input and the output
//   W           the type of the weights and biases
//   HAS_WEIGHT, HAS_BIAS
//   STORED      Summary, or the type of running means and variances that stand in for summaries
#pragma once

#include "../ops/common.h"

#define SOFTMAX 0
#define LOG_SOFTMAX 1
#define STANDARD 2
#define RMS 3

#ifndef KIND
#define KIND STANDARD
#endif
#ifndef T
#define T half
#endif
#ifndef U
#define U T
#endif
#ifndef W
#define W T
#define HAS_WEIGHT 0
#define HAS_BIAS 0
#endif
#ifndef STORED
#define STORED Summary
#endif

#define IS_SOFTMAX (KIND == SOFTMAX || KIND == LOG_SOFTMAX)

// The log-probability of a dominant element is minus the sum of the others' terms, which 1 + sum would round away.
constant constexpr bool kCountsPeaks = KIND == LOG_SOFTMAX && sizeof(U) == 4;

// For softmax, `center` is the maximum and `spread` the sum of exp(x - center). The maximum is never -inf, so that a
// part that is masked out has the sum 0. With kCountsPeaks, the terms of the maximum itself are in `count` instead.
//
// Otherwise the mean is `center + correction`, which keeps the digits that a large mean would round away, and `spread`
// is the sum of the squared distances from it. For RMS the mean counts as 0.
struct alignas(16) Summary {
  float center;
  float correction;
  float spread;
  float count;
};

inline Summary empty_summary() { return {IS_SOFTMAX ? -MAXFLOAT : 0.0f, 0, 0, 0}; }

inline Summary summary_at(device const Summary* summaries, device const Summary*, Index at) { return summaries[at]; }

template <typename Running>
inline Summary summary_at(device const Running* means, device const Running* variances, Index at) {
  return {float(means[at]), 0, float(variances[at]), 1};
}

// The errors of the fast functions vanish in rounding to 16 bits.
inline float exponential(float x) { return sizeof(U) == 2 ? fast::exp(x) : precise::exp(x); }
inline float ratio(float x, float y) { return sizeof(U) == 2 ? fast::divide(x, y) : x / y; }

// Adds the term of an element at `distance` from the maximum to one of a softmax's two sums, and returns it.
inline float add_term(float distance, thread float& sum, thread float& peaks) {
  const float term = exponential(distance);
  const bool is_peak = kCountsPeaks && distance == 0;
  sum += is_peak ? 0.0f : term;
  if (kCountsPeaks) peaks += is_peak ? 1.0f : 0.0f;
  return term;
}

// From the sums of the distances from a number near the mean, and of their squares.
inline Summary moments(float center, float distances, float squares, float count) {
  const float correction = fast::divide(distances, max(count, 1.0f));
  const float spread = fma(-correction, distances, squares);
  return {center, correction, spread < 0 ? 0.0f : spread, count};
}

inline Summary merged(Summary a, Summary b) {
  if (kCountsPeaks) {
    const Summary high = a.center >= b.center ? a : b;
    const Summary low = a.center >= b.center ? b : a;
    const float peaks = low.center == high.center ? low.count : 0.0f;
    const float rest = low.spread + (low.count - peaks);
    return {high.center, 0, fma(rest, exponential(low.center - high.center), high.spread), high.count + peaks};
  }
  if (IS_SOFTMAX) {
    const float top = max(a.center, b.center);
    return {top, 0, fma(a.spread, exponential(a.center - top), b.spread * exponential(b.center - top)), 0};
  }
  // Chan's formula. An empty side takes the other's mean, so that it changes nothing.
  const float center = a.count > 0 ? a.center : b.center;
  const float correction = a.count > 0 ? a.correction : b.correction;
  const float distance = b.count > 0 ? (b.center - center) + (b.correction - correction) : 0.0f;
  const float count = a.count + b.count;
  const float move = distance * (b.count / max(count, 1.0f));
  const float offset = correction + move;
  const float mean = center + offset;
  return {mean, offset - (mean - center), fma(distance * move, a.count, a.spread + b.spread), count};
}

// What is done to each element of a slice.
struct Map {
  float center;
  float scale;
  float offset;

  float operator()(float x) const {
    if (KIND == SOFTMAX) return exponential(x - center) * scale;
    if (KIND == LOG_SOFTMAX) return (x - center) + offset;
    if (KIND == RMS) return x * scale;
    return fma(x - center, scale, offset);
  }
};

inline Map map_of(Summary summary, float epsilon) {
  if (KIND == SOFTMAX) return {summary.center, ratio(1.0f, summary.spread), 0};
  if (kCountsPeaks) {
    const float sum = summary.spread + summary.count;
    const float lost = sum < 2 ? fast::divide(summary.spread - (sum - summary.count), max(sum, 1.0f)) : 0.0f;
    return {summary.center, 1, -(precise::log(sum) + lost)};
  }
  if (KIND == LOG_SOFTMAX) return {summary.center, 1, -precise::log(summary.spread)};
  const float variance = ratio(summary.spread, summary.count) + epsilon;
  // The fast root would take a subnormal for 0.
  const float scale = ON_CPU ? 1.0f / precise::sqrt(variance) : precise::rsqrt(variance);
  return {summary.center, scale, -summary.correction * scale};
}

// The map followed by one channel's weight and bias.
inline Map for_channel(Map map, device const W* weight, device const W* bias, Index channel) {
  const float factor = HAS_WEIGHT ? float(weight[channel]) : 1.0f;
  return {map.center, map.scale * factor, fma(map.offset, factor, HAS_BIAS ? float(bias[channel]) : 0.0f)};
}

template <typename Element, int Width>
inline Pack<float, Width> as_floats(Pack<Element, Width> pack) {
  Pack<float, Width> values;
#pragma unroll
  for (int i = 0; i < Width; ++i) values.elements[i] = float(pack.elements[i]);
  return values;
}

template <int Width>
inline void store(device U* y, Pack<float, Width> values) {
  Pack<U, Width> pack;
#pragma unroll
  for (int i = 0; i < Width; ++i) pack.elements[i] = U(values.elements[i]);
  *reinterpret_cast<device Pack<U, Width>*>(y) = pack;
}
