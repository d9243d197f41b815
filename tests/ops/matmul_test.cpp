// The C++ functions of products, convolutions and attention. tests/python/ops compares the ops with PyTorch.
#include "tensor/tensors.h"

#include <metalloid/ops/attention.hpp>
#include <metalloid/ops/conv.hpp>
#include <metalloid/ops/matmul.hpp>
#include <metalloid/ops/quantize.hpp>

#include <cmath>

namespace metalloid::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

DEVICE_SUITE(ProductOps);

std::vector<float> floats(const Tensor& tensor) { return tensor.to_vector<float>(); }

TEST_P(ProductOps, EachNameHasItsMeaning) {
  const Tensor a = iota<float>({2, 3}, device());
  const Tensor b = a.transpose(0, 1);
  const Tensor v = iota<float>({3}, device());
  const Tensor c = iota<float>({2}, device());
  EXPECT_THAT(floats(ops::dot(v, v)), ElementsAre(5));
  EXPECT_THAT(floats(ops::mv(a, v)), ElementsAre(5, 14));
  EXPECT_THAT(floats(ops::addmv(c, a, v, {.alpha = 2, .beta = 3})), ElementsAre(10, 31));
  EXPECT_THAT(floats(ops::linear(v, a, c)), ElementsAre(5, 15));
  EXPECT_THAT(floats(ops::matmul(c, a)), ElementsAre(3, 4, 5));
  EXPECT_THAT(floats(ops::mm(a, b)), ElementsAre(5, 14, 14, 50));
  EXPECT_THAT(floats(ops::bmm(a.unsqueeze(0), b.unsqueeze(0))), ElementsAre(5, 14, 14, 50));
  EXPECT_THAT(floats(ops::addmm(c, a, b)), ElementsAre(5, 15, 14, 51));
  EXPECT_THAT(floats(ops::baddbmm(c, a.unsqueeze(0), b.unsqueeze(0), {.beta = -1})), ElementsAre(5, 13, 14, 49));
  EXPECT_THAT(
      floats(ops::gemm(a, a, {.c = c, .alpha = -1, .beta = 19, .bias = c, .trans_b = true, .activation = "relu"})),
      ElementsAre(0, 6, 0, 0));
  EXPECT_THROW(ops::mm(a, a), ArgumentError);
}

TEST_P(ProductOps, EveryVariantHandlesRaggedAndEmptyRows) {
  const auto filled = [&](Shape shape, float value) {
    return Tensor::full(std::move(shape), value, DType::float32, device());
  };
  for (const char* variant : {"simdgroup_matrix", "tiled", "basic"}) {
    const OpOptions options{.variant = variant};
    EXPECT_THAT(floats(ops::addmm(filled({3, 2}, NAN), filled({3, 5}, 1), filled({5, 2}, 1), {.beta = 0}, options)),
                Each(5));
    EXPECT_THAT(floats(ops::addmm(filled({2, 2}, 1), filled({2, 0}, 1), filled({0, 2}, 1), {.beta = 2}, options)),
                ElementsAre(2, 2, 2, 2));
  }
  EXPECT_THAT(floats(ops::mv(filled({3, 5}, 1), filled({5}, 1))), ElementsAre(5, 5, 5));
}

TEST_P(ProductOps, Convolutions) {
  const Tensor x = iota<float>({1, 1, 4}, device());
  const Tensor w = Tensor::from_vector<float>({1, 10}, {1, 1, 2}, device());
  const Tensor bias = Tensor::from_vector<float>({100}, {1}, device());
  EXPECT_THAT(floats(ops::conv1d(x, w, bias, {.padding_rule = "same"})), ElementsAre(110, 121, 132, 103));
  EXPECT_THAT(floats(ops::conv_transpose1d(x, w, {}, {.stride = {2}, .output_padding = {1}})),
              ElementsAre(0, 0, 1, 10, 2, 20, 3, 30, 0));
  for (const char* variant : {"implicit_gemm", "direct"}) {
    const Tensor y =
        ops::conv2d(x.unsqueeze(-1), w.unsqueeze(0), {}, {.dilation = {1, 2}, .layout = "NHWC"}, {.variant = variant});
    EXPECT_THAT(y.shape(), ElementsAre(1, 1, 2, 1));
    EXPECT_THAT(floats(y), ElementsAre(20, 31));
  }
  EXPECT_THROW(ops::conv3d(x, w), ArgumentError);
}

TEST_P(ProductOps, AttentionRopeAndQuantizedWeights) {
  const auto near = [](const std::vector<float>& values) { return Pointwise(FloatNear(1e-5F), values); };
  const auto filled = [&](Shape shape, Scalar value, DType dtype) {
    return Tensor::full(std::move(shape), value, dtype, device());
  };
  // Equal scores give the mean of the values that a query sees.
  const Tensor zeros = filled({3, 2}, 0, DType::float32);
  const Tensor value = iota<float>({3, 2}, device());
  EXPECT_THAT(floats(ops::scaled_dot_product_attention(zeros, zeros, value, {.is_causal = true, .window = 2})),
              near({0, 1, 1, 2, 3, 4}));
  EXPECT_THAT(floats(ops::rope(iota<float>({1, 2}, device()), {.offset = 4, .scale = 0.5})),
              near({-std::sin(2.0F), std::cos(2.0F)}));

  const ops::Quantized weights{filled({2, 4}, 0x76543210, DType::uint32), filled({2, 1}, 2, DType::float32),
                               iota<float>({2, 1}, device())};
  EXPECT_THAT(floats(ops::quantized_matmul(filled({32}, 1, DType::float32), weights, 32, 4)), ElementsAre(224, 256));
}

}  // namespace
}  // namespace metalloid::test
