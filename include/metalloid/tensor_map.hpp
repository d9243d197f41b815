#pragma once

#include <metalloid/export.hpp>
#include <metalloid/tensor.hpp>

#include <array>
#include <cstddef>

namespace metalloid {

/// What a kernel takes by value as a `TensorMap` of <metalloid/hopper.h>. It does not keep the memory alive.
using TensorMap = std::array<std::byte, 128>;

/// Describes a tensor of up to four axes on a Hopper GPU, and the boxes in which it is copied. Its last axis is dense,
/// and its address and other strides are multiples of 16 bytes. A box with rows of 128 bytes is laid out as a `Tile`,
/// and any other row-major.
METALLOID_API TensorMap tensor_map(const Tensor& tensor, const Shape& box);

}  // namespace metalloid
