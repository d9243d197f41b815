#pragma once

#include "../ops/common.h"

// The elements from `at` on if they are wanted, and else any. A GPU then reads the first of the array, as loads
// behind branches would wait for each other. The CPU masks the lane, which keeps the others' addresses a pattern.
template <typename Loaded, typename Element>
inline Loaded load_if(bool is_wanted, device const Element* array, Index at) {
  if (ON_CPU && !is_wanted) return Loaded{};
  return *reinterpret_cast<device const Loaded*>(array + (ON_CPU || is_wanted ? at : 0));
}
