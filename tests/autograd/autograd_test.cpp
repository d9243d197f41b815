#include "ops/call.h"
#include "runtime/state.h"
#include "tensor/recording.h"
#include "tensor/tensors.h"

#include <metalloid/metalloid.hpp>
#include <metalloid/ops.hpp>

namespace metalloid::test {
namespace {

using testing::ElementsAre;

DEVICE_SUITE(Autograd);

Tensor one_two_three(const Device& device) { return Tensor::from_vector<float>({1, 2, 3}, {3}, device); }

Tensors for_each_element(const MetalKernel& kernel, const Tensors& inputs) {
  return kernel({.inputs = {inputs.begin(), inputs.end()},
                 .output_shapes = {inputs[0].shape()},
                 .output_dtypes = {inputs[0].dtype()},
                 .grid = {static_cast<std::uint32_t>(inputs[0].size())},
                 .threadgroup = {256}});
}

TEST_P(Autograd, CustomSquare) {
  const MetalKernel forward =
      metal_kernel({"forward", {"x"}, {"y"}, "uint idx = thread_position_in_grid.x; y[idx] = x[idx] * x[idx];"});
  const MetalKernel backward =
      metal_kernel({"backward",
                    {"x", "grad_y"},
                    {"grad_x"},
                    "uint idx = thread_position_in_grid.x; grad_x[idx] = 2.0 * x[idx] * grad_y[idx];"});
  const CustomFunction square =
      custom_function([&](const Tensors& inputs) { return for_each_element(forward, inputs); },
                      [&](const Tensors& primals, const Tensors& cotangents, const Tensors&) {
                        return for_each_element(backward, {primals[0], cotangents[0]});
                      });

  const auto [value, gradient] =
      value_and_grad([&](const Tensor& x) { return ops::sum(square({x})[0]); })(one_two_three(device()));
  EXPECT_EQ(value.item().as<float>(), 14);
  EXPECT_THAT(gradient.to_vector<float>(), ElementsAre(2, 4, 6));
  const auto bare = grad([&](const Tensor& x) { return ops::sum(for_each_element(forward, {x})[0]); });
  EXPECT_ERROR(ArgumentError, bare(one_two_three(device())), "the kernel 'forward' has no gradient");
}

TEST_P(Autograd, EachSignature) {
  const Tensor x = one_two_three(device());
  const auto loss = [](const Tensors& in) { return ops::sum(in[0] * in[1] * in[1] * stop_gradient(in[0])); };
  const Tensors both = grad(loss, {1, 0})({x, x});
  EXPECT_THAT(both.at(0).to_vector<float>(), ElementsAre(2, 16, 54));
  EXPECT_THAT(both.at(1).to_vector<float>(), ElementsAre(1, 8, 27));

  const auto [values, gradients] = value_and_grad([&](const Tensors& in) { return Tensors{loss(in), in[1]}; })({x, x});
  EXPECT_EQ(values.size(), 2);
  EXPECT_THAT(gradients.at(0).to_vector<float>(), ElementsAre(1, 8, 27));

  const auto [outputs, products] = vjp([](const Tensors& in) { return Tensors{in[0].flip(0) * 2.0}; }, {x}, {x});
  EXPECT_THAT(products.at(0).to_vector<float>(), ElementsAre(6, 4, 2));

  EXPECT_ERROR(ArgumentError, grad(loss, {2})({x, x}), "argnums has 2");
  EXPECT_ERROR(ArgumentError, grad(loss, {0, 0}), "twice");
  EXPECT_ERROR(ArgumentError, grad(loss)({x.astype(DType::int32), x}), "floating type for argument 0");
}

TEST_P(Autograd, KeepsTheStreamAndTheFormOfFloat64) {
  const Tensor x = one_two_three(device()).astype(DType::float64);
  const Stream stream = device().create_stream();
  int backward_ops = 0;
  bool is_backward = false;
  const tensor::Recorder recorder([&](const tensor::Operation& operation) {
    if (!is_backward || operation.kind != tensor::Operation::Kind::op) return;
    ++backward_ops;
    EXPECT_TRUE(operation.call->options.software_float64);
    EXPECT_EQ(detail::Access::state(operation.outputs[0].stream()), detail::Access::state(stream));
  });
  const auto square = [&](const Tensors& in) {
    Tensors outputs = Op::find("square")({in[0]}, {}, {.software_float64 = true, .stream = stream});
    is_backward = true;
    return outputs;
  };
  EXPECT_THAT(vjp(square, {x}, {x}).second.at(0).to_vector<double>(), ElementsAre(2, 8, 18));
  EXPECT_EQ(backward_ops, 1);
}

}  // namespace
}  // namespace metalloid::test
