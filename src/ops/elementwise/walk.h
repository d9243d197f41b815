// Walks over arrays that are broadcast together. This is the host's side of kernels/elementwise/walk.h and tile.h.
#pragma once

#include <metalloid/op_definition.hpp>

#include <string_view>
#include <vector>

namespace metalloid::ops {

/// Axes, from the outermost to the innermost.
using AxisOrder = std::vector<std::size_t>;

/// The order in which the axes lie in memory.
AxisOrder order_of(const Layout& layout);

/// An output whose axes lie in the order of the first input that is not broadcast, as in PyTorch.
Layout output_like(const std::vector<Layout>& inputs, Shape shape, DType dtype);

struct Walk {
  /// A large one that lay across the walk has been turned round, into scratch memory.
  std::vector<Operand> arrays;
  /// The MSL name of each array's Access.
  std::vector<std::string_view> access;
  std::size_t rank = 1;
  std::int64_t width = 1;
  std::int64_t size = 0;
  bool has_packs = false;
  Bytes bytes;
};

struct WalkOptions {
  /// Dense arrays that are written at the walk's index.
  std::vector<Operand> outputs = {};
  /// ARRAYS, if that is more than there are.
  std::size_t slots = 0;
  bool has_float64 = false;
};

/// Sizes and alignment change only its bytes, and never which kernel it needs.
Walk make_walk(Planner& planner, std::vector<Operand> arrays, const Shape& shape, const AxisOrder& order,
               const WalkOptions& options);

struct Tiling {
  std::uint32_t threads = 0;
  std::int64_t steps = 1;
  std::int64_t groups = 0;
  /// The end of the last tile.
  std::int64_t largest_index = 0;
};

/// Takes the setting "threadgroup".
Tiling make_tiling(Planner& planner, const Walk& walk);

}  // namespace metalloid::ops
