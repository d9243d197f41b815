#include "ops/norm/channels_last.h"

#include "tensor/layout.h"

#include <algorithm>
#include <cstdlib>

namespace metalloid::ops {

bool is_channels_last(const Layout& layout, std::size_t channel_axis) {
  if (layout.shape.size() <= channel_axis + 1 || layout.shape[channel_axis] < 2) return false;
  const std::int64_t stride = std::abs(layout.strides[channel_axis]);
  bool has_positions = false;
  for (std::size_t axis = channel_axis + 1; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] < 2) continue;
    if (std::abs(layout.strides[axis]) <= stride) return false;
    has_positions = true;
  }
  return has_positions && stride != 0;
}

Layout dense_layout(Shape shape, DType dtype, bool channels_last, std::size_t channel_axis) {
  if (!channels_last) return {.shape = shape, .dtype = dtype, .strides = tensor::row_major(shape)};
  const auto axis = static_cast<std::ptrdiff_t>(channel_axis);
  Shape in_memory = shape;
  std::rotate(in_memory.begin() + axis, in_memory.begin() + axis + 1, in_memory.end());
  Strides strides = tensor::row_major(in_memory);
  std::rotate(strides.begin() + axis, strides.end() - 1, strides.end());
  return {.shape = std::move(shape), .dtype = dtype, .strides = std::move(strides)};
}

Operand dense_operand(Planner& planner, const Operand& operand, DType dtype, bool channels_last,
                      std::size_t channel_axis) {
  const Layout dense = dense_layout(operand.shape(), dtype, channels_last, channel_axis);
  bool is_dense = dtype == operand.dtype();
  for (std::size_t axis = 0; axis < dense.shape.size(); ++axis) {
    is_dense = is_dense && (dense.shape[axis] == 1 || dense.strides[axis] == operand.strides()[axis]);
  }
  if (is_dense) return operand;
  Operand copy = planner.scratch(dense.shape, dtype).view(dense.shape, dense.strides);
  planner.copy(copy, operand);
  return copy;
}

}  // namespace metalloid::ops
