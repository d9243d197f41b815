// The windows of pooling. This is the host's side of kernels/pool/window.h.
#pragma once

#include "ops/support/builtin_launch.h"

#include <array>

namespace metalloid::ops {

/// By depth, height and width. An op of fewer axes has 1 in the first places.
struct Window {
  using Extents = std::array<std::int64_t, 3>;

  Extents input = {1, 1, 1};
  Extents output = {1, 1, 1};
  /// If it is adaptive, the largest size of any window.
  Extents kernel = {1, 1, 1};
  Extents stride = {1, 1, 1};
  Extents padding = {0, 0, 0};
  Extents dilation = {1, 1, 1};
  /// Whether the windows differ in size. Those of an adaptive op that do not are described as any others.
  bool is_adaptive = false;
  bool counts_padding = true;
  /// Of an average, or 0 for the size of its window.
  std::int64_t divisor = 0;
};

/// Reads and checks the attributes of a pooling op over the last `axes` of `input`. It is adaptive if it has the
/// attribute "output_size".
Window window_of(const OpProblem& problem, const Layout& input, std::size_t axes);

/// The kernels' `Windows`.
Bytes windows_argument(const Window& window, std::int64_t outer, std::int64_t inner);

/// The most elements of a window along an axis that lie inside the input.
std::int64_t taps_of(const Window& window, std::size_t axis);

/// The largest number that the kernels reach in placing the windows.
std::int64_t largest_position(const Window& window);

}  // namespace metalloid::ops
