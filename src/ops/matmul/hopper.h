// The host's side of kernels/matmul/hopper.metal, for products and for convolutions.
#pragma once

#include "ops/matmul/product.h"

namespace metalloid::ops {

bool supports_hopper(const OpProblem& problem, const Product& product);

void launch_hopper(Planner& planner, BoundProduct product);

/// A convolution in two dimensions, of one group. Each pair is the height, then the width.
struct HopperConvolution {
  using Pair = std::array<std::int64_t, 2>;

  /// (batch, height, width, channels) and (outputs, taps, channels). The channels are dense, and all else is aligned.
  Operand images;
  Operand weights;
  Pair result;
  Pair taps;
  Pair stride;
  Pair padding;
  Pair dilation;
};

/// `product` has a row for each pixel of the result, and its bias and its result. The rest is filled in.
void launch_hopper_windows(Planner& planner, BoundProduct product, const HopperConvolution& conv);

}  // namespace metalloid::ops
