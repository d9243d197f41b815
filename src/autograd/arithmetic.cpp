#include "autograd/arithmetic.h"

#include <numeric>

namespace metalloid::autograd {

std::vector<Tensor> Arithmetic::call_all(std::string_view op, const std::vector<OpInput>& inputs,
                                         const Attributes& attributes) const {
  return Op::find(op)(inputs, attributes, options_);
}

Tensor Arithmetic::call(std::string_view op, const std::vector<OpInput>& inputs, const Attributes& attributes) const {
  return call_all(op, inputs, attributes).front();
}

Tensor Arithmetic::reduce(std::string_view op, const Tensor& x, const Axes& axes) const {
  const DType dtype = x.dtype() == DType::float64 ? DType::float64 : DType::float32;
  if (axes.empty()) return cast(x, dtype);
  return call(op, {x}, {{"dim", axes}, {"keepdim", true}, {"dtype", dtype}});
}

Tensor Arithmetic::sum_to(const Tensor& x, const Shape& shape) const {
  if (x.shape() == shape) return x;
  const std::int64_t added = std::ssize(x.shape()) - std::ssize(shape);
  Axes axes;
  for (std::int64_t axis = 0; axis < std::ssize(x.shape()); ++axis) {
    if (x.shape()[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return (axes.empty() ? x : sum(x, axes)).reshape(shape);
}

Tensor Arithmetic::full(Shape shape, Scalar value, DType dtype) const {
  return Tensor::full(std::move(shape), value, dtype, options_.stream);
}

Tensor Arithmetic::iota(std::int64_t count) const {
  std::vector<std::int64_t> numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::from_vector(numbers, {count}, options_.stream);
}

}  // namespace metalloid::autograd
