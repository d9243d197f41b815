// The C++ functions of the reductions and sorts. tests/python/ops compares the ops themselves with PyTorch.
#include "tensor/tensors.h"

#include <metalloid/ops/reduce.hpp>

namespace metalloid::test {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

DEVICE_SUITE(ReduceOps);

TEST_P(ReduceOps, ReduceOverAxes) {
  const Tensor x = iota<float>({2, 3}, device());
  EXPECT_THAT(ops::sum(x).to_vector<float>(), ElementsAre(15));
  EXPECT_THAT(ops::sum(x, {0}, true).shape(), ElementsAre(1, 3));
  EXPECT_THAT(ops::mean(x, {-1}).to_vector<float>(), ElementsAre(1, 4));
  EXPECT_THAT(ops::prod(x, {1}, false, DType::int64).to_vector<std::int64_t>(), ElementsAre(0, 60));
  EXPECT_THAT(ops::var(x, {0}, 0).to_vector<float>(), ElementsAre(2.25, 2.25, 2.25));
  EXPECT_THAT(ops::std(x, {1}).to_vector<float>(), ElementsAre(FloatEq(1), FloatEq(1)));
  EXPECT_THAT(ops::vector_norm(x, 1, {1}).to_vector<float>(), ElementsAre(3, 12));
  EXPECT_THAT(ops::all(x, {1}).astype(DType::int32).to_vector<int>(), ElementsAre(0, 1));
  EXPECT_THAT(ops::cumsum(x, 1).to_vector<float>(), ElementsAre(0, 1, 3, 3, 7, 12));
  EXPECT_THROW(ops::any(x, {2}), IndexError);
}

TEST_P(ReduceOps, FindAndOrderElements) {
  const Tensor x = iota<float>({2, 3}, device());
  EXPECT_THAT(ops::max(x).to_vector<float>(), ElementsAre(5));
  const auto [values, indices] = ops::max(x, 0);
  EXPECT_THAT(values.to_vector<float>(), ElementsAre(3, 4, 5));
  EXPECT_THAT(indices.to_vector<std::int64_t>(), ElementsAre(1, 1, 1));
  EXPECT_THAT(ops::argmax(x).to_vector<std::int64_t>(), ElementsAre(5));
  EXPECT_THAT(ops::argsort(x, -1, true).to_vector<std::int64_t>(), ElementsAre(2, 1, 0, 2, 1, 0));
  EXPECT_THAT(ops::topk(x, 2).values.to_vector<float>(), ElementsAre(2, 1, 5, 4));
  EXPECT_THROW(ops::topk(x, 4), ArgumentError);
}

}  // namespace
}  // namespace metalloid::test
