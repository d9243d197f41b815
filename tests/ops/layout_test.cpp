// The C++ functions of layout and quantisation. tests/python/ops compares the ops themselves with PyTorch.
#include "tensor/tensors.h"

#include <metalloid/ops/layout.hpp>
#include <metalloid/ops/quantize.hpp>

namespace metalloid::test {
namespace {

using testing::ElementsAre;

DEVICE_SUITE(LayoutOps);

TEST_P(LayoutOps, ViewsShareMemory) {
  const Tensor x = iota<int>({2, 1, 3}, device());
  EXPECT_THAT(ops::transpose(x, 0, -1).strides(), ElementsAre(1, 3, 3));
  EXPECT_THAT(ops::flatten(x, 1).shape(), ElementsAre(2, 3));
  EXPECT_THAT(ops::squeeze(x).shape(), ElementsAre(2, 3));
  EXPECT_THAT(ops::squeeze(x, 0).shape(), ElementsAre(2, 1, 3));
  EXPECT_THAT(ops::unsqueeze(x, -1).shape(), ElementsAre(2, 1, 3, 1));
  EXPECT_THAT(ops::flip(x, {0, 2}).to_vector<int>(), ElementsAre(5, 4, 3, 2, 1, 0));
  EXPECT_THAT(ops::chunk(x, 2, -1).at(1).to_vector<int>(), ElementsAre(2, 5));
  EXPECT_EQ(ops::split(x, {1, 1}).at(1).offset(), 3);
  EXPECT_EQ(ops::narrow(x, 2, -2, 1).offset(), 1);
  EXPECT_EQ(ops::contiguous(x).data(), x.data());
  EXPECT_THROW(ops::narrow(x, 2, 2, 2), ArgumentError);
  EXPECT_THROW(ops::split(x, {1, 2}), ArgumentError);
  EXPECT_THROW(ops::flip(x, {3}), IndexError);
}

TEST_P(LayoutOps, CopiesAndIndexing) {
  const Tensor x = iota<int>({3}, device());
  const Tensor index = Tensor::from_vector<int>({2, 0, 2}, {3}, device());
  EXPECT_THAT(ops::cat({x, index}).to_vector<int>(), ElementsAre(0, 1, 2, 2, 0, 2));
  EXPECT_THAT(ops::stack({x, index}, 1).to_vector<int>(), ElementsAre(0, 2, 1, 0, 2, 2));
  EXPECT_THAT(ops::pad(x, {1, -1}, "constant", 9).to_vector<int>(), ElementsAre(9, 0, 1));
  EXPECT_THAT(ops::repeat_interleave(x, 2).to_vector<int>(), ElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_THAT(ops::gather(x, 0, index).to_vector<int>(), ElementsAre(2, 0, 2));
  EXPECT_THAT(ops::one_hot(index).shape(), ElementsAre(3, 3));
  EXPECT_THAT(ops::scatter(x, 0, index, 7).to_vector<int>(), ElementsAre(7, 1, 7));
  EXPECT_THAT(ops::index_add(x, 0, index, x, 10).to_vector<int>(), ElementsAre(10, 1, 22));
  EXPECT_THROW(ops::index_select(ops::narrow(x, 0, 0, 2), 0, index).synchronize(), IndexError);
}

TEST_P(LayoutOps, QuantisesAndBack) {
  const Tensor x = Tensor::from_vector<float>({-1, 0.25F, 100}, {3}, device());
  const Tensor levels = ops::quantize_per_tensor(x, 0.5, 1, DType::int8);
  EXPECT_THAT(ops::dequantize_per_tensor(levels, 0.5, 1).to_vector<float>(), ElementsAre(-1, 0, 63));

  const Tensor w = ops::tile(iota<float>({16}, device()), {1, 4});
  const auto [words, scales, biases] = ops::quantize(w);
  EXPECT_EQ(words.to_vector<std::uint32_t>().at(0), 0x89ABCDEF);
  EXPECT_EQ(ops::dequantize({words, scales, biases}).to_vector<float>(), w.to_vector<float>());
}

}  // namespace
}  // namespace metalloid::test
