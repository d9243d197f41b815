// Softmax and the normalisations, as in torch.nn.functional. See docs/ops/norm.md.
#pragma once

#include <metalloid/op.hpp>

namespace metalloid::ops {

/// With a `dtype`, the input is converted to it first.
METALLOID_API Tensor softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {},
                             const OpOptions& options = {});
METALLOID_API Tensor log_softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {},
                                 const OpOptions& options = {});

METALLOID_API Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                                const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                                double eps = 1e-5, const OpOptions& options = {});
/// By default `eps` is float32's epsilon.
METALLOID_API Tensor rms_norm(const Tensor& input, const Shape& normalized_shape,
                              const std::optional<Tensor>& weight = {}, std::optional<double> eps = {},
                              const OpOptions& options = {});
METALLOID_API Tensor group_norm(const Tensor& input, std::int64_t num_groups, const std::optional<Tensor>& weight = {},
                                const std::optional<Tensor>& bias = {}, double eps = 1e-5,
                                const OpOptions& options = {});

/// Each tensor has one element for each channel.
struct ChannelNormParameters {
  /// They are updated in place when the input's own statistics are used.
  std::optional<Tensor> running_mean = {};
  std::optional<Tensor> running_var = {};
  std::optional<Tensor> weight = {};
  std::optional<Tensor> bias = {};
  double momentum = 0.1;
  double eps = 1e-5;
};

METALLOID_API Tensor batch_norm(const Tensor& input, const ChannelNormParameters& parameters, bool training = false,
                                const OpOptions& options = {});
METALLOID_API Tensor instance_norm(const Tensor& input, const ChannelNormParameters& parameters = {},
                                   bool use_input_stats = true, const OpOptions& options = {});

METALLOID_API Tensor local_response_norm(const Tensor& input, std::int64_t size, double alpha = 1e-4,
                                         double beta = 0.75, double k = 1.0, const OpOptions& options = {});

}  // namespace metalloid::ops
