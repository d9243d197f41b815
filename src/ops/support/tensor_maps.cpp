#include "ops/support/tensor_maps.h"

#include "ops/support/checks.h"

namespace metalloid::ops {
namespace {

std::int64_t unit_of(const Operand& operand) { return static_cast<std::int64_t>(16 / size_of(operand.dtype())); }

}  // namespace

bool can_be_mapped(const Operand& operand) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t stride = operand.strides()[axis];
    if (operand.shape()[axis] > 1 && (stride == 0 || stride % unit_of(operand) != 0)) return false;
  }
  return operand.alignment() == 16 && (operand.shape()[3] == 1 || operand.strides()[3] == 1);
}

Operand mappable(Planner& planner, const Operand& operand) {
  if (can_be_mapped(operand)) return operand;
  Shape padded = operand.shape();
  padded[3] = ceil_div(padded[3], unit_of(operand)) * unit_of(operand);
  Operand copy = planner.scratch(padded, operand.dtype()).view(operand.shape(), tensor::row_major(padded));
  planner.copy(copy, operand);
  return copy;
}

DerivedArgument map_of(const Operand& operand, Shape box) {
  return {operand, [layout = operand.layout(), box = std::move(box)](const Buffer& memory) {
            return Bytes::of(backends::cuda::box_map(memory, layout, box));
          }};
}

}  // namespace metalloid::ops
