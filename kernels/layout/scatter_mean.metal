// Divides each sum by the number of its terms. Integers round down, as PyTorch's do.
//
//   RESULT  the type of the sums
#include "../ops/common.h"

#ifndef RESULT
#define RESULT int
#endif

using A = RESULT;

struct Mean {
  long size;
  // 1 if each slot's own element counts.
  long self;
};

template <typename Value>
Value mean_of(Value sum, Value terms) {
  const Value mean = sum / terms;
  if constexpr (is_integral_v<Value>) return mean - Value(mean * terms > sum);
  return mean;
}

kernel void scatter_mean(device A* sums, const device uint* counts, constant Mean& mean,
                         uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  const Index i = (flat_group(group) * THREADS) + Index(local);
  if (i >= Index(mean.size)) return;
  const uint terms = counts[i] + uint(mean.self);
  if (terms > 1) sums[i] = mean_of<A>(sums[i], A(terms));
}
