// Reduces any axes of an array, one after another, in the order in which they lie in memory.
#pragma once

#include "ops/reduce/passes.h"

namespace metalloid::ops::reduce {

struct Reduction {
  Reducer reducer;
  /// For each axis of the input.
  std::vector<bool> is_reduced;
  /// The input is converted to this first.
  DType dtype = DType::float32;
};

/// What the first pass will read. The input is not empty.
Walk first_walk(const Layout& input, const Reduction& reduction);

/// Plans input 0 into the outputs, with `method` for the first pass.
void plan_reduction(Planner& planner, const Reduction& reduction, Method method);

/// Whether the kernels can read `from` as if it had been converted to `to`.
bool converts_on_load(DType from, DType to);

}  // namespace metalloid::ops::reduce
