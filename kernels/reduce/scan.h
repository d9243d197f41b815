// Cumulative sums down the middle axis of a dense [outer, length, inner].
//
//   T, OUT   the types of the input and of the result
//   VALUE    the type of the sums
//   CARRIES  whether the length is cut into spans. `carries` then has the sum up to the end of each
#pragma once

#include "lanes.h"

#ifndef VALUE
#define T half
#define OUT half
#define VALUE float
#define CARRIES 1
#define WIDTH 8
#define UNROLL 4
#define LANES 128
#define ACROSS 32
#define PACKS 1
#define PEEL 1
#define TILE 8192
#endif

using Value = VALUE;

#if CARRIES
#define SCAN_BUFFERS device const T *input, device OUT *output, device const Value *carries, constant Pass &pass
#else
#define SCAN_BUFFERS device const T *input, device OUT *output, constant Pass &pass
#endif

template <typename E>
Value value_of(E element) {
  return Value(Accumulator<E>(element));
}

// Kahan's sum, whose error does not grow with the number of terms.
template <typename V>
struct Running {
  V sum;
  V excess;

  void add(V term) {
    if constexpr (is_integral_v<V>) {
      sum += term;
    } else {
      const V corrected = term - excess;
      const V next = sum + corrected;
      const V error = (next - sum) - corrected;
      excess = isfinite(error) ? error : V(0);
      sum = next;
    }
  }
};
