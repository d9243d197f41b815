// Convolutions. The input is (N, C, spatial axes...), and N may be left out. If its channels are the fastest axis in
// memory, so are the result's.
#pragma once

#include <metalloid/op.hpp>

namespace metalloid::ops {

/// Each list has one number for all the spatial axes, or one for each.
struct ConvParameters {
  std::vector<std::int64_t> stride = {1};
  std::vector<std::int64_t> padding = {0};
  /// "same" or "valid", in place of `padding`. A transposed convolution has neither.
  std::string padding_rule = {};
  /// Only for a transposed convolution.
  std::vector<std::int64_t> output_padding = {};
  std::vector<std::int64_t> dilation = {1};
  std::int64_t groups = 1;
  /// "NHWC" if the shapes of the input and the result end in their channels. The weight's shape stays as it is.
  std::string layout = "NCHW";
};

/// The weight is (O, C / groups, kernel...).
METALLOID_API Tensor conv1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                            const ConvParameters& conv = {}, const OpOptions& options = {});
METALLOID_API Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                            const ConvParameters& conv = {}, const OpOptions& options = {});
METALLOID_API Tensor conv3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                            const ConvParameters& conv = {}, const OpOptions& options = {});

/// The weight is (C, O / groups, kernel...).
METALLOID_API Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                                      const ConvParameters& conv = {}, const OpOptions& options = {});
METALLOID_API Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                                      const ConvParameters& conv = {}, const OpOptions& options = {});
METALLOID_API Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                                      const ConvParameters& conv = {}, const OpOptions& options = {});

}  // namespace metalloid::ops
