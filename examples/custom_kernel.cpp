// Squares a tensor with a custom kernel, and takes the gradient with another.
#include <metalloid/metalloid.hpp>
#include <metalloid/ops.hpp>

#include <iostream>

using metalloid::KernelInput;
using metalloid::MetalKernel;
using metalloid::Tensor;
using metalloid::Tensors;

namespace {

/// Runs a thread for each element of the first input.
Tensors for_each_element(const MetalKernel& kernel, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  return kernel({.inputs = std::vector<KernelInput>(inputs.begin(), inputs.end()),
                 .output_shapes = {x.shape()},
                 .output_dtypes = {x.dtype()},
                 .grid = {static_cast<std::uint32_t>(x.size())},
                 .threadgroup = {256},
                 .templates = {{"T", x.dtype()}}});
}

void print(const char* name, const Tensor& tensor) {
  std::cout << name << " =";
  for (const float value : tensor.to_vector<float>()) std::cout << ' ' << value;
  std::cout << '\n';
}

}  // namespace

int main() {
  const MetalKernel forward = metalloid::metal_kernel({"square", {"x"}, {"y"}, R"(
    uint i = thread_position_in_grid.x;
    y[i] = x[i] * x[i];
  )"});
  const MetalKernel backward = metalloid::metal_kernel({"square_vjp", {"x", "dy"}, {"dx"}, R"(
    uint i = thread_position_in_grid.x;
    dx[i] = T(2) * x[i] * dy[i];
  )"});
  const auto square =
      metalloid::custom_function([&](const Tensors& inputs) { return for_each_element(forward, inputs); },
                                 [&](const Tensors& primals, const Tensors& cotangents, const Tensors& /*outputs*/) {
                                   return for_each_element(backward, {primals[0], cotangents[0]});
                                 });

  const auto sum_of_squares = [&](const Tensor& x) { return metalloid::ops::sum(square({x})[0]); };
  const auto [value, gradient] = metalloid::value_and_grad(sum_of_squares)(Tensor::from_vector<float>({1, 2, 3}, {3}));
  print("value", value);
  print("gradient", gradient);
}
