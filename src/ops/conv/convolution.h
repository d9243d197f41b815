// One call of a convolution, checked.
#pragma once

#include <metalloid/op_definition.hpp>

namespace metalloid::ops {

/// A window slides over the *image*, which is the op's first input, and stops at each pixel of the *result*. Both
/// shapes are (batch, channels, spatial axes...), however the caller gave them.
struct Convolution {
  enum class Kind : std::uint8_t {
    forward,
    transposed,
    /// The result's gradient is the second input, and the output has the weight's shape.
    weight_gradient,
  };

  Kind kind = Kind::forward;
  DType dtype = DType::float32;
  Shape image = {};
  Shape result = {};
  /// As PyTorch has it.
  Shape weight = {};
  std::int64_t groups = 1;
  /// By spatial axis.
  std::vector<std::int64_t> stride = {};
  std::vector<std::int64_t> dilation = {};
  /// Before the image.
  std::vector<std::int64_t> padding = {};
  /// Whether the caller's shapes have a batch axis, and whether they end in the channels.
  bool is_batched = true;
  bool is_nhwc = false;
  /// Whether the channels are the fastest axis in memory.
  bool is_channels_last = false;

  std::size_t axes() const { return weight.size() - 2; }
  /// The caller's image or result, with its axes as they are here.
  Layout canonical(Layout layout) const;
};

bool supports_hopper(const OpProblem& problem, const Convolution& conv);
void launch_hopper(Planner& planner, const Convolution& conv);

using ConvolutionReader = std::function<Convolution(const OpProblem&)>;

/// In the order of preference.
std::vector<OpVariant> convolution_variants(const ConvolutionReader& read);

}  // namespace metalloid::ops
