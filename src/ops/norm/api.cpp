#include <metalloid/ops/norm.hpp>

namespace metalloid::ops {
namespace {

Attributes softmax_attributes(std::int64_t dim, std::optional<DType> dtype) {
  Attributes attributes = {{"dim", dim}};
  if (dtype) attributes.emplace("dtype", *dtype);
  return attributes;
}

Tensor running_norm(const Op& op, const Tensor& input, const ChannelNormParameters& parameters, const char* flag,
                    bool value, const OpOptions& options) {
  const auto& [mean, variance, weight, bias, momentum, eps] = parameters;
  const std::vector<Tensor> results =
      op({input, mean, variance, weight, bias}, {{flag, value}, {"momentum", momentum}, {"eps", eps}}, options);
  if (results.size() > 1 && mean && variance) {
    mean->copy_from(results[1]);
    variance->copy_from(results[2]);
  }
  return results[0];
}

}  // namespace

Tensor softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype, const OpOptions& options) {
  static const Op op = Op::find("softmax");
  return op({input}, softmax_attributes(dim, dtype), options)[0];
}

Tensor log_softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype, const OpOptions& options) {
  static const Op op = Op::find("log_softmax");
  return op({input}, softmax_attributes(dim, dtype), options)[0];
}

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double eps, const OpOptions& options) {
  static const Op op = Op::find("layer_norm");
  return op({input, weight, bias}, {{"normalized_shape", normalized_shape}, {"eps", eps}}, options)[0];
}

Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const std::optional<Tensor>& weight,
                std::optional<double> eps, const OpOptions& options) {
  static const Op op = Op::find("rms_norm");
  Attributes attributes = {{"normalized_shape", normalized_shape}};
  if (eps) attributes.emplace("eps", *eps);
  return op({input, weight}, attributes, options)[0];
}

Tensor group_norm(const Tensor& input, std::int64_t num_groups, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double eps, const OpOptions& options) {
  static const Op op = Op::find("group_norm");
  return op({input, weight, bias}, {{"num_groups", num_groups}, {"eps", eps}}, options)[0];
}

Tensor batch_norm(const Tensor& input, const ChannelNormParameters& parameters, bool training,
                  const OpOptions& options) {
  static const Op op = Op::find("batch_norm");
  return running_norm(op, input, parameters, "training", training, options);
}

Tensor instance_norm(const Tensor& input, const ChannelNormParameters& parameters, bool use_input_stats,
                     const OpOptions& options) {
  static const Op op = Op::find("instance_norm");
  return running_norm(op, input, parameters, "use_input_stats", use_input_stats, options);
}

Tensor local_response_norm(const Tensor& input, std::int64_t size, double alpha, double beta, double k,
                           const OpOptions& options) {
  static const Op op = Op::find("local_response_norm");
  return op({input}, {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"k", k}}, options)[0];
}

}  // namespace metalloid::ops
