// The windows of pooling, over arrays of the shape (outer, depth, height, width, inner).
//
//   T            the elements' type
//   IS_MAX       whether a window gives its maximum, or else its average
//   HAS_INDICES  whether a maximum's position in its image is written too
//   ADAPTIVE     whether the windows share out the input evenly, or else have a size and a stride
//   TAPS_D, TAPS_H, TAPS_W  the most elements of a window along each axis, or 0 if only the launch knows
#pragma once

#include "../norm/lane_division.h"
#include "../norm/load_if.h"
#include "../ops/shuffles.h"

#ifndef IS_MAX
#define T half
#define IS_MAX 1
#define HAS_INDICES 0
#define ADAPTIVE 0
#define TAPS_D 1
#define TAPS_H 2
#define TAPS_W 2
#endif

// As in src/ops/pool/window.cpp.
struct WindowAxis {
  long input;
  Divisor output;
  long size;
  long stride;
  long padding;
  Divisor dilation;
  // No window has more elements than this inside the input.
  long taps;
};

struct Windows {
  WindowAxis axes[3];
  long outer;
  long inner;
  // What an average is divided by, or 0 for the size of its window.
  float divisor;
  uint counts_padding;
};

// One window along one axis. Its taps are those from `first` on that lie in [0, end).
struct Span {
  Index first;
  Index step;
  Index taps;
  Index end;
  // The first that is not negative.
  Index first_inside;
  // What it adds to the divisor of an average.
  Index count;

  Index at(Index tap) const { return first + (tap * step); }
  bool has(Index position) const { return position >= 0 && position < end; }
};

template <int Taps>
inline Span span_of(constant Windows& windows, int which, Index output, Index stride) {
  constant WindowAxis& axis = windows.axes[which];
  const Index input = Index(axis.input);
  const Index taps = Taps > 0 ? Taps : Index(axis.taps);
  if (ADAPTIVE) {
    const Index first = lane_quotient(output * input, axis.output);
    const Index end = lane_quotient(((output + 1) * input) + Index(axis.output.value) - 1, axis.output);
    return {first, 1, taps, end, first, end - first};
  }
  const Index step = Taps == 1 ? 1 : Index(axis.dilation.value);
  const Index first = (output * stride) - Index(axis.padding);
  const Index padded_end = min(first + ((Index(axis.size) - 1) * step) + 1, input + Index(axis.padding));
  const Index end = Taps > 0 ? input : min(padded_end, input);
  const Index inside = first >= 0 ? first : first + (lane_quotient(step - 1 - first, axis.dilation) * step);
  const Index count = windows.counts_padding != 0 ? padded_end - first : min(padded_end, input) - max(first, Index(0));
  return {Taps > 0 ? first : inside, step, taps, end, inside, count};
}

template <int Taps>
inline Span span_of(constant Windows& windows, int which, Index output) {
  return span_of<Taps>(windows, which, output, Index(windows.axes[which].stride));
}

template <typename Value>
inline Value lowest_value() {
  return numeric_limits<Value>::lowest();
}
template <>
inline float lowest_value<float>() {
  return -INFINITY;
}

// One output, as its window is taken in.
struct Pooled {
  Accumulator<T> value;
  Index index;

  // As in PyTorch, the first of equal maxima wins, and the last NaN.
  void take(bool is_inside, T element, Index position) {
    const Accumulator<T> next = Accumulator<T>(element);
    const Accumulator<T> higher = next > value ? next : value;
    const Accumulator<T> joined = IS_MAX ? (next != next ? next : higher) : Accumulator<T>(value + next);
    if (IS_MAX) index = is_inside & ((next > value) | (next != next)) ? position : index;
    value = is_inside ? joined : value;
  }

  // Takes in what the lane at that distance has found in its part of the same window. T is a floating type.
  void join(ushort distance) {
    const float other = simd_shuffle_xor(float(value), distance);
    const Index position = from_opposite_lane(index, distance);
    const bool is_higher = other > float(value) || (other == float(value) && position < index);
    const bool wins = isnan(other) ? !isnan(float(value)) || position > index : is_higher;
    index = wins ? position : index;
    value = Accumulator<T>(IS_MAX ? (wins ? other : float(value)) : float(value) + other);
  }

  T result(constant Windows& windows, Span d, Span h, Span w) const {
    if (IS_MAX) return T(value);
    const float divisor = windows.divisor != 0 ? windows.divisor : float(d.count) * float(h.count) * float(w.count);
    return T(sizeof(T) == 2 ? fast::divide(float(value), divisor) : float(value) / divisor);
  }
};

inline Index position_of(constant Windows& windows, Index d, Index h, Index w) {
  return (((d * Index(windows.axes[1].input)) + h) * Index(windows.axes[2].input)) + w;
}

inline Pooled nothing_pooled(constant Windows& windows, Span d, Span h, Span w) {
  return {IS_MAX ? lowest_value<Accumulator<T>>() : Accumulator<T>(0),
          position_of(windows, d.first_inside, h.first_inside, w.first_inside)};
}
