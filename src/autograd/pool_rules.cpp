// Gradients of pooling. Which element was the largest is found again, as the forward op need not say.
#include "autograd/rule.h"
#include "ops/support/checks.h"

namespace metalloid::autograd {
namespace {

/// For an op whose name ends in "1d", "2d" or "3d".
void windows(Step& step) {
  const OpProblem& problem = step.problem;
  Attributes attributes = problem.attributes;
  OpInput indices;
  if (problem.has("return_indices")) {
    attributes["return_indices"] = true;
    indices = step.call_all(problem.op, {step.input(0)}, attributes).at(1);
  }
  for (const char* name : {"return_indices", "ceil_mode", "output_size"}) attributes.erase(name);
  attributes["input_size"] = step.shape(0);
  attributes["axes"] = std::int64_t{problem.op[problem.op.size() - 2] - '0'};
  step.give(0, [&] { return step.call("pool_backward", {step.gradient(), indices}, attributes); });
}

void global_average(Step& step) {
  step.give(0, [&] {
    const Tensor each = step.div(step.wide(step.gradient()), ops::product(step.shape(0), 2));
    return step.cast(each, step.gradient().dtype()).broadcast_to(step.shape(0));
  });
}

void global_maximum(Step& step) {
  const Shape& shape = step.shape(0);
  const Shape rows{shape[0], shape[1], ops::product(shape, 2)};
  step.give(0, [&] {
    const Tensor indices = step.call_all("adaptive_max_pool1d", {step.input(0).reshape(rows)},
                                         {{"output_size", std::int64_t{1}}, {"return_indices", true}})[1];
    return step
        .call("pool_backward", {step.gradient().reshape(indices.shape()), indices},
              {{"input_size", rows}, {"axes", std::int64_t{1}}})
        .reshape(shape);
  });
}

void regions(Step& step) {
  Attributes attributes = step.problem.attributes;
  attributes.erase("output_size");
  attributes["input_size"] = step.shape(0);
  const OpInput input = step.problem.op == "roi_pool" ? step.operand(0) : OpInput();
  step.give(0, [&] { return step.call("roi_backward", {step.gradient(), step.input(1), input}, attributes); });
}

}  // namespace

Rules pool_rules() {
  return {
      {{"max_pool1d", "max_pool2d", "max_pool3d"}, {kInput0}, windows},
      {{"adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d"}, {kInput0}, windows},
      {{"avg_pool1d", "avg_pool2d", "avg_pool3d"}, {kNothing}, windows},
      {{"adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}, {kNothing}, windows},
      {{"global_avg_pool"}, {kNothing}, global_average},
      {{"global_max_pool"}, {kInput0}, global_maximum},
      {{"roi_pool"}, {kAllInputs, kNoGradient}, regions},
      {{"roi_align"}, {kInput1, kNoGradient}, regions},
  };
}

}  // namespace metalloid::autograd
