// Descriptions of arrays for Hopper's tensor memory accelerator. Both throw ArgumentError for one that it cannot take.
#pragma once

#include <metalloid/tensor_map.hpp>

namespace metalloid::backends::cuda {

/// Whether the device has the instructions of msl/metalloid/hopper.h, which later GPUs dropped, and a driver that takes
/// them.
bool is_hopper(const Device& device);

/// `memory` starts at the first element. The stride of an axis of extent 1 does not matter.
TensorMap box_map(const Buffer& memory, const Layout& layout, const Shape& box);

/// Where a convolution's windows start, for the height and then the width.
struct Windows {
  /// The first, which is negative with padding.
  std::array<int, 2> first;
  /// How far the last may lie past the image's last pixel.
  std::array<int, 2> past_end;
  std::array<int, 2> stride;
};

/// Of images with the shape (batch, height, width, channels). A box is 64 channels of 64 windows.
TensorMap window_map(const Buffer& memory, const Layout& layout, const Windows& windows);

}  // namespace metalloid::backends::cuda
