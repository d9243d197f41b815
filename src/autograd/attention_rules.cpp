// Gradients of attention and of RoPE. Attention's are computed in float from all its scores, which are made again.
#include "autograd/rule.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace metalloid::autograd {
namespace {

enum Input : std::uint8_t { kQuery, kKey, kValue, kMask };
constexpr double kHidden = -std::numeric_limits<double>::infinity();

std::int64_t heads_of(const Shape& shape) { return shape.size() > 2 ? shape[shape.size() - 3] : 1; }

/// How many of the result's heads share one of the input's, unless broadcasting sees to that.
std::int64_t sharing(const Step& step, Input input) {
  const std::int64_t heads = heads_of(step.shape(input));
  return heads == 1 ? 1 : heads_of(step.gradient().shape()) / heads;
}

Tensor for_each_head(const Step& step, Input input) {
  const Tensor x = step.wide(step.input(input));
  const std::int64_t count = sharing(step, input);
  return count == 1 ? x : step.call("repeat_interleave", {x}, {{"repeats", count}, {"dim", std::int64_t{-3}}});
}

Tensor for_shared_heads(const Step& step, Input input, const Tensor& gradient) {
  const std::int64_t count = sharing(step, input);
  if (count == 1) return gradient;
  Shape shape = gradient.shape();
  shape[shape.size() - 3] /= count;
  shape.insert(shape.end() - 2, count);
  return step.sum(gradient.reshape(shape), {-3}).squeeze(-3);
}

Tensor masked(const Step& step, Tensor scores) {
  const OpProblem& problem = step.problem;
  if (problem.has_input(kMask)) {
    const Tensor& mask = step.input(kMask);
    scores = mask.dtype() == DType::boolean ? step.where(mask, scores, kHidden) : step.add(scores, mask);
  }
  if (!problem.flag("is_causal") && !problem.has("window")) return scores;
  const Tensor places = step.add(step.iota(scores.shape()[scores.ndim() - 2]), problem.integer("query_offset"));
  const Tensor ahead = step.sub(step.iota(scores.shape().back()), places.unsqueeze(1));
  if (problem.flag("is_causal")) scores = step.where(step.call("le", {ahead, 0}), scores, kHidden);
  if (!problem.has("window")) return scores;
  return step.where(step.call("lt", {step.call("abs", {ahead}), problem.integer("window")}), scores, kHidden);
}

/// A query that sees no key has no weights.
Tensor weights_of(const Step& step, const Tensor& scores) {
  const Attributes along_keys = {{"dim", std::int64_t{-1}}};
  const Tensor is_blind = step.call("all", {step.call("eq", {scores, kHidden})}, along_keys).unsqueeze(-1);
  return step.where(is_blind, 0.0, step.call("softmax", {step.where(is_blind, 0.0, scores)}, along_keys));
}

void attention(Step& step) {
  if (step.gradient().size() == 0 || step.input(kValue).size() == 0) return;
  const auto depth = static_cast<double>(std::max<std::int64_t>(step.shape(kQuery).back(), 1));
  const double scale = step.problem.has("scale") ? step.problem.number("scale") : 1 / std::sqrt(depth);
  const auto product = [&](const Tensor& a, const Tensor& b) { return step.call("gemm", {a, b}, {{"alpha", scale}}); };
  const Tensor gradient = step.wide(step.gradient());
  const Tensor query = step.wide(step.input(kQuery));
  const Tensor key = for_each_head(step, kKey);
  const Tensor weights = weights_of(step, masked(step, product(query, key.transpose(-1, -2))));
  step.give(kValue, [&] { return for_shared_heads(step, kValue, step.matmul(weights.transpose(-1, -2), gradient)); });

  Tensor of_scores = step.matmul(gradient, for_each_head(step, kValue).transpose(-1, -2));
  of_scores = step.mul(weights, step.sub(of_scores, step.sum(step.mul(of_scores, weights), {-1})));
  step.give(kQuery, [&] { return product(of_scores, key); });
  step.give(kKey, [&] { return for_shared_heads(step, kKey, product(of_scores.transpose(-1, -2), query)); });
  step.give(kMask, [&] { return of_scores; });
}

/// The transpose of a rotation turns the other way.
void rope(Step& step) {
  Attributes attributes = step.problem.attributes;
  attributes["scale"] = -step.problem.number("scale");
  const OpInput frequencies = step.problem.has_input(2) ? step.operand(2) : OpInput();
  step.give(0, [&] { return step.call("rope", {step.gradient(), step.operand(1), frequencies}, attributes); });
}

}  // namespace

Rules attention_rules() {
  return {{{"scaled_dot_product_attention"}, {kAllInputs}, attention},
          {{"rope"}, {kInput1 | kInput2, kIndices, kNoGradient}, rope}};
}

}  // namespace metalloid::autograd
