// Operands of four axes, as the tensor maps of Hopper's kernels take them.
#pragma once

#include "backends/cuda/tensor_maps.h"
#include "ops/support/builtin_launch.h"

namespace metalloid::ops {

/// Whether its last axis is dense, and its address and its other strides are multiples of 16 bytes.
bool can_be_mapped(const Operand& operand);

/// The operand if it can, or else a copy with padded rows.
Operand mappable(Planner& planner, const Operand& operand);

DerivedArgument map_of(const Operand& operand, Shape box);

}  // namespace metalloid::ops
