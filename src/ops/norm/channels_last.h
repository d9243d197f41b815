// Arrays of the shape (N, C, ...) whose channels are neighbours in memory.
#pragma once

#include <metalloid/op_definition.hpp>

namespace metalloid::ops {

/// Whether the channels have the least stride, with or without gaps. It is false if either order would describe it.
bool is_channels_last(const Layout& layout, std::size_t channel_axis = 1);

/// With no gaps. The channels are last, or else the order is row-major.
Layout dense_layout(Shape shape, DType dtype, bool channels_last, std::size_t channel_axis = 1);

/// The operand itself if it lies as `dense_layout` has it, and else such a copy of it.
Operand dense_operand(Planner& planner, const Operand& operand, DType dtype, bool channels_last,
                      std::size_t channel_axis = 1);

}  // namespace metalloid::ops
