// Ops on each element. Inputs are broadcast together, and their types are promoted as in PyTorch.
#pragma once

#include <metalloid/export.hpp>
#include <metalloid/op.hpp>

#include <concepts>
#include <optional>
#include <string_view>

namespace metalloid::ops {

/// input + alpha * other.
METALLOID_API Tensor add(const OpInput& input, const OpInput& other, Scalar alpha = 1, const OpOptions& options = {});
METALLOID_API Tensor sub(const OpInput& input, const OpInput& other, Scalar alpha = 1, const OpOptions& options = {});
/// alpha * x + y.
METALLOID_API Tensor axpy(Scalar alpha, const Tensor& x, const Tensor& y, const OpOptions& options = {});
/// `rounding_mode` is "trunc" or "floor". Without it, integers become float32.
METALLOID_API Tensor div(const OpInput& input, const OpInput& other, std::optional<std::string_view> rounding_mode = {},
                         const OpOptions& options = {});
METALLOID_API Tensor pow(const OpInput& input, const OpInput& exponent, const OpOptions& options = {});
METALLOID_API Tensor mul(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor remainder(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor maximum(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor minimum(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor eq(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor ne(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor lt(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor le(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor gt(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor ge(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor logical_and(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor logical_or(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor bitwise_and(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor bitwise_or(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor bitwise_xor(const OpInput& input, const OpInput& other, const OpOptions& options = {});
METALLOID_API Tensor where(const Tensor& condition, const OpInput& input, const OpInput& other,
                           const OpOptions& options = {});
/// One bound may be `std::nullopt`.
METALLOID_API Tensor clamp(const Tensor& input, const OpInput& min, const OpInput& max, const OpOptions& options = {});

METALLOID_API Tensor neg(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor abs(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor sign(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor reciprocal(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor square(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor sqrt(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor rsqrt(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor exp(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor expm1(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor log(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor log1p(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor sin(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor cos(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor erf(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor floor(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor ceil(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor round(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor isnan(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor logical_not(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor bitwise_not(const Tensor& input, const OpOptions& options = {});

METALLOID_API Tensor relu(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor relu6(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor sigmoid(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor tanh(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor silu(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor selu(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor hardswish(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor mish(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01, const OpOptions& options = {});
METALLOID_API Tensor elu(const Tensor& input, double alpha = 1, const OpOptions& options = {});
/// `weight` has one slope for each position on axis 1, or one for all.
METALLOID_API Tensor prelu(const Tensor& input, const Tensor& weight, const OpOptions& options = {});
/// `approximate` is "none" or "tanh".
METALLOID_API Tensor gelu(const Tensor& input, std::string_view approximate = "none", const OpOptions& options = {});

/// Converts as `Tensor::astype` does, but always to a new tensor, whose axes lie in the input's order.
METALLOID_API Tensor cast(const Tensor& input, DType dtype, const OpOptions& options = {});

}  // namespace metalloid::ops

namespace metalloid {

/// Two tensors, or a tensor and a number in either order.
template <typename A, typename B>
concept TensorOperands =
    (std::same_as<A, Tensor> && (std::same_as<B, Tensor> || Element<B>)) || (Element<A> && std::same_as<B, Tensor>);

template <typename A, typename B>
  requires TensorOperands<A, B>
Tensor operator+(const A& a, const B& b) {
  return ops::add(a, b);
}

template <typename A, typename B>
  requires TensorOperands<A, B>
Tensor operator-(const A& a, const B& b) {
  return ops::sub(a, b);
}

template <typename A, typename B>
  requires TensorOperands<A, B>
Tensor operator*(const A& a, const B& b) {
  return ops::mul(a, b);
}

template <typename A, typename B>
  requires TensorOperands<A, B>
Tensor operator/(const A& a, const B& b) {
  return ops::div(a, b);
}

inline Tensor operator-(const Tensor& input) { return ops::neg(input); }

}  // namespace metalloid
