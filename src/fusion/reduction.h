// The host's side of kernels/fusion/reduce.h.
#pragma once

#include "ops/elementwise/walk.h"

#include <metalloid/op_definition.hpp>

#include <string>
#include <vector>

namespace metalloid::fusion {

/// How a reduction combines elements.
struct Reducer {
  /// In the namespace `op`.
  std::string_view combine;
  /// MSL for the total of no elements.
  std::string start;
  bool is_mean = false;
  DType total = DType::float32;
  DType result = DType::float32;
};

/// Nothing, if the op cannot end a fused kernel.
std::optional<Reducer> reducer_for(const OpProblem& problem);

/// The kept axes, with the reduced ones together among them, from position `first` up to `last`.
struct ReductionOrder {
  ops::AxisOrder axes;
  std::size_t first = 0;
  std::size_t last = 0;
};

/// The order that is nearest to the input's in memory, and in which the results come out row-major.
ReductionOrder reduction_order(const OpProblem& problem);

/// The fields are those of `Reduction` in the kernel.
struct Pass {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  std::int64_t across = 1;
  std::int64_t down = 1;
  std::int64_t tiles = 1;
  std::int64_t parts = 1;
  std::int64_t steps = 1;
  std::int64_t has_packs = 0;
  std::int64_t reads_totals = 0;
  std::int64_t count = 1;

  Bytes bytes() const;
  std::int64_t threads() const { return outer * parts * tiles * across * down; }
};

/// One pass, or two if the first leaves parts. `extents` is (outer, length, inner).
std::vector<Pass> plan_passes(const OpProblem& problem, const std::array<std::int64_t, 3>& extents,
                              const ops::Walk& walk, std::int64_t threadgroup);

}  // namespace metalloid::fusion
