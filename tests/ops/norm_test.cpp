#include "support/device_test.h"
#include "support/errors.h"

#include <metalloid/ops/norm.hpp>
#include <metalloid/ops/pool.hpp>

#include <cmath>

namespace metalloid::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

DEVICE_SUITE(NormAndPool);

Tensor array_on(const Device& device, const std::vector<float>& values, Shape shape) {
  return Tensor::from_vector(values, std::move(shape), device);
}

void expect_near(const Tensor& result, const std::vector<float>& expected) {
  EXPECT_THAT(result.to_vector<float>(), Pointwise(FloatNear(1e-6F), expected));
}

TEST_P(NormAndPool, Normalisations) {
  const Tensor x = array_on(device(), {1, 7, 5, 5}, {2, 2});
  const Tensor weight = array_on(device(), {2, 3}, {2});
  expect_near(ops::softmax(x, 1).select(0, 1), {0.5F, 0.5F});
  expect_near(ops::log_softmax(x, -1).select(0, 1), {std::log(0.5F), std::log(0.5F)});
  expect_near(ops::layer_norm(x, {2}, weight, weight, 16), {0.8F, 4.8F, 2, 3});
  expect_near(ops::rms_norm(x, {2}, weight, 0.0), {0.4F, 4.2F, 2, 3});
  expect_near(ops::group_norm(x, 1, {}, {}, 16), {-0.6F, 0.6F, 0, 0});
  expect_near(ops::instance_norm(x.unsqueeze(0), {.eps = 16}), {-0.6F, 0.6F, 0, 0});
  expect_near(ops::local_response_norm(x.unsqueeze(0), 1, 1, 0.5, 0), {1, 1, 1, 1});
  EXPECT_ERROR(IndexError, ops::softmax(x, 2), "softmax", "-2 to 1", "got 2");
}

TEST_P(NormAndPool, TrainingUpdatesTheRunningStatistics) {
  const Tensor mean = array_on(device(), {0, 0}, {2});
  const Tensor variance = array_on(device(), {2, 4}, {2});
  const ops::ChannelNormParameters parameters{.running_mean = mean, .running_var = variance, .momentum = 0.5, .eps = 0};
  expect_near(ops::batch_norm(array_on(device(), {1, 7, 5, 5}, {2, 2}), parameters, true), {-1, 1, 1, -1});
  expect_near(mean, {1.5F, 3});
  expect_near(variance, {5, 3});
}

TEST_P(NormAndPool, Pools) {
  const Tensor x = array_on(device(), {1, 8, 3, 4, 5, 6, 7, 2}, {1, 1, 2, 4});
  const auto [values, indices] = ops::max_pool2d_with_indices(x, {.kernel_size = {2}});
  expect_near(values, {8, 7});
  EXPECT_THAT(indices.to_vector<std::int64_t>(), ElementsAre(1, 6));
  expect_near(ops::avg_pool2d(x, {.kernel_size = {2}, .divisor_override = 2}), {10, 8});
  expect_near(ops::adaptive_avg_pool2d(x, {1, -1}), {3, 7, 5, 3});
  expect_near(ops::global_max_pool(x), {8});

  const Tensor boxes = array_on(device(), {0, 2, 0, 3, 1}, {1, 5});
  expect_near(ops::roi_pool(x, boxes, {1}), {7});
  expect_near(ops::roi_align(x, boxes, {.output_size = {1}}), {4});
}

}  // namespace
}  // namespace metalloid::test
