// One call of a convolution, checked.
#pragma once

#include "ops/support/checks.h"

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

/// Of one group.
inline std::int64_t inputs_of(const Convolution& conv) { return conv.image[1] / conv.groups; }
inline std::int64_t outputs_of(const Convolution& conv) { return conv.result[1] / conv.groups; }
inline std::int64_t taps_of(const Convolution& conv) { return inputs_of(conv) * product(conv.weight, 2); }

Operand canonical_input(Planner& planner, const Convolution& conv, std::size_t index);
/// A view with the shape (groups, the result's channels, the image's channels, kernel...).
Operand grouped_weights(Planner& planner, const Convolution& conv);
/// A dense row of taps for each channel of the result.
Operand weight_rows(Planner& planner, const Convolution& conv);

/// A variant for one kind of shape.
struct Shortcut {
  const char* name;
  /// The numbers of spatial axes that it can have.
  std::size_t least_axes;
  std::size_t most_axes;
  void (*launch)(Planner&, const Convolution&);
  bool (*supports)(const Convolution&);
  bool (*suits)(const OpProblem&, const Convolution&);
};

/// In the order of preference. None is for a weight's gradient.
std::span<const Shortcut> shortcuts();

bool supports_hopper(const OpProblem& problem, const Convolution& conv);
void launch_hopper(Planner& planner, const Convolution& conv);

using ConvolutionReader = std::function<Convolution(const OpProblem&)>;

/// In the order of preference. It has the shortcuts for that many spatial axes, and none for 0.
std::vector<OpVariant> convolution_variants(const ConvolutionReader& read, std::size_t axes);

}  // namespace metalloid::ops
