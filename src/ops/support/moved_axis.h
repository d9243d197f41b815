#pragma once

#include <metalloid/op_definition.hpp>

namespace metalloid::ops {

/// The same elements, with axis `from` in place `to`. The other axes keep their order.
inline Operand with_axis_moved(const Operand& operand, std::ptrdiff_t from, std::ptrdiff_t to) {
  Layout layout = operand.layout();
  for (std::vector<std::int64_t>* values : {&layout.shape, &layout.strides}) {
    const std::int64_t moved = *(values->begin() + from);
    values->erase(values->begin() + from);
    values->insert(values->begin() + to, moved);
  }
  return operand.view(std::move(layout.shape), std::move(layout.strides));
}

/// An array with no axes stays as it is.
inline Operand with_axis_last(const Operand& operand, std::size_t axis) {
  if (operand.shape().empty()) return operand;
  return with_axis_moved(operand, static_cast<std::ptrdiff_t>(axis), std::ssize(operand.shape()) - 1);
}

}  // namespace metalloid::ops
