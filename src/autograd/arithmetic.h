// The ops in which backward passes are written.
#pragma once

#include "ops/elementwise/functions.h"

#include <metalloid/op.hpp>

#include <string_view>

namespace metalloid::autograd {

using Axes = std::vector<std::int64_t>;

/// Calls ops with the options that a backward pass inherits: the stream, and `software_float64`.
class Arithmetic {
 public:
  explicit Arithmetic(OpOptions options) : options_(std::move(options)) {}

  std::vector<Tensor> call_all(std::string_view op, const std::vector<OpInput>& inputs,
                               const Attributes& attributes = {}) const;
  /// Its first output.
  Tensor call(std::string_view op, const std::vector<OpInput>& inputs, const Attributes& attributes = {}) const;

  Tensor add(const OpInput& a, const OpInput& b) const { return call("add", {a, b}); }
  Tensor sub(const OpInput& a, const OpInput& b) const { return call("sub", {a, b}); }
  Tensor mul(const OpInput& a, const OpInput& b) const { return call("mul", {a, b}); }
  Tensor div(const OpInput& a, const OpInput& b) const { return call("div", {a, b}); }
  Tensor matmul(const Tensor& a, const Tensor& b) const { return call("matmul", {a, b}); }
  Tensor where(const Tensor& condition, const OpInput& a, const OpInput& b) const {
    return call("where", {condition, a, b});
  }
  /// `gradient` times a derivative, in one kernel. kernels/backward/derivatives.h has the functions.
  Tensor derivative(std::string function, const Tensor& gradient, const OpInput& a, const OpInput& b = 0.0) const {
    return call("elementwise_backward", {gradient, a, b}, {{"function", std::move(function)}});
  }
  /// With no work if the factor is 1.
  Tensor scaled(const Tensor& x, double factor) const { return factor == 1 ? x : mul(x, factor); }

  /// Each keeps the axes, at extent 1, and gives half types and bools as float32. No axes means none.
  Tensor sum(const Tensor& x, const Axes& axes) const { return reduce("sum", x, axes); }
  Tensor mean(const Tensor& x, const Axes& axes) const { return reduce("mean", x, axes); }
  /// Undoes a broadcast from `shape`.
  Tensor sum_to(const Tensor& x, const Shape& shape) const;

  /// A half type as float32, so that what is computed from it is rounded only at the end.
  Tensor wide(const Tensor& x) const { return cast(x, ops::working_type(x.dtype())); }
  /// It also comes to this device.
  Tensor cast(const Tensor& x, DType dtype) const { return x.astype(dtype, options_.stream); }
  Tensor full(Shape shape, Scalar value, DType dtype) const;
  Tensor zeros(Shape shape, DType dtype) const { return full(std::move(shape), 0, dtype); }
  /// One element, broadcast.
  Tensor constant(Shape shape, Scalar value, DType dtype) const {
    return full({}, value, dtype).broadcast_to(std::move(shape));
  }
  /// int64: 0 to `count` - 1.
  Tensor iota(std::int64_t count) const;

 private:
  Tensor reduce(std::string_view op, const Tensor& x, const Axes& axes) const;

  OpOptions options_;
};

}  // namespace metalloid::autograd
