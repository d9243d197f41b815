// The host's side of kernels/layout/walk.h.
#pragma once

#include "ops/support/builtin_launch.h"

namespace metalloid::ops {

/// A shape, and the strides along it of up to four operands.
struct Walk {
  Shape shape;
  std::vector<Strides> strides;
  /// Goes down the same columns of all rows first, if the rows are long.
  bool by_slabs = false;

  void merge();
  /// The most elements, up to `most`, by which the last axis and the other strides of the `dense` operands all divide.
  /// It is 1 unless the last stride is 1 for those operands, and 0 for the others.
  std::int64_t pack_width(std::int64_t most, const std::vector<std::size_t>& dense) const;
  /// Counts the last axis, and the `dense` operands' strides, in packs.
  void pack(std::int64_t width, const std::vector<std::size_t>& dense);
};

/// Adds the macros, the grid and, as argument `position`, the walk to `kernel`, and launches it. A thread takes `run`
/// positions.
void launch_walk(Planner& planner, const Walk& walk, std::int64_t run, std::size_t position, BuiltinLaunch kernel);

/// The MSL type that moves 1, 2, 4, 8 or 16 bytes.
Macro word_of(std::int64_t bytes);

/// The most elements of the operands' type that the device should move as one word, if it starts at their first.
std::int64_t widest_word(const OpProblem& problem, const std::vector<Operand>& operands);

std::int64_t element_bytes(const Operand& operand);

/// An array with no axes counts as one with a single element.
Operand at_least_1d(const Operand& operand);

/// `length` positions of one axis.
Operand narrowed(const Operand& operand, std::size_t axis, std::int64_t start, std::int64_t length);

/// Refuses all but int64 and int32.
void require_indices(const OpProblem& problem, std::string_view what, DType dtype);

/// The bytes of a list, for a kernel.
template <typename T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {{bytes.begin(), bytes.end()}};
}

/// `count` copies of one element.
Bytes bytes_of(const Scalar& value, std::int64_t count = 1);

}  // namespace metalloid::ops
