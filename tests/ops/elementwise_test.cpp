#include "support/device_test.h"
#include "support/errors.h"

#include <metalloid/fuse.hpp>
#include <metalloid/ops.hpp>

namespace metalloid::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

DEVICE_SUITE(Elementwise);

Tensor vector_on(const Device& device, const std::vector<float>& values) {
  return Tensor::from_vector(values, {std::ssize(values)}, device);
}

TEST_P(Elementwise, FunctionsAndOperators) {
  const Tensor x = vector_on(device(), {-2, 1, 4});
  EXPECT_THAT((1 - (x * 2.0)).to_vector<float>(), ElementsAre(5, -1, -7));
  EXPECT_THAT(ops::axpy(3, x, x).to_vector<float>(), ElementsAre(-8, 4, 16));
  EXPECT_THAT(ops::clamp(x, std::nullopt, 2).to_vector<float>(), ElementsAre(-2, 1, 2));
  EXPECT_THAT(ops::div(x, 3, "floor").to_vector<float>(), ElementsAre(-1, 0, 1));
  EXPECT_EQ(ops::cast(x, DType::int8).dtype(), DType::int8);
  EXPECT_ERROR(ArgumentError, ops::gelu(x, "erf"), "gelu", "'none' or 'tanh'", "'erf'");
}

TEST_P(Elementwise, AFusedFunctionIsOneKernel) {
  const auto fused = fuse([](const Tensor& x, double scale) { return ops::relu(x * scale) + x; });
  EXPECT_THAT(fused(vector_on(device(), {-2, 1, 4}), 3.0).to_vector<float>(), ElementsAre(-2, 4, 16));
  EXPECT_THAT(fused.sources(vector_on(device(), {1, 2}), 1.0), ElementsAre(HasSubstr("op::relu(t0)")));
}

TEST_P(Elementwise, AFusedFunctionOfListsSeesItsOwnWrites) {
  const auto fused = fuse([](const std::vector<Tensor>& inputs) {
    const Tensor before = ops::relu(inputs[0] * 3) + inputs[0];
    inputs[0].fill(0);
    return std::vector{before};
  });
  EXPECT_THAT(fused({vector_on(device(), {-2, 1, 4})})[0].to_vector<float>(), ElementsAre(-2, 4, 16));
}

}  // namespace
}  // namespace metalloid::test
