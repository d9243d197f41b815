// roi_backward: the gradient of roi_pool if it is given that op's input, and else of roi_align.
#include "ops/pool/roi.h"

#include "ops/builtin_ops.h"
#include "ops/support/checks.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& gradient = problem.input(0);
  const Layout result{problem.integers("input_size"), gradient.dtype};
  tensor::checked_size(problem.op, result.shape, DType::float32);
  require_rank(problem, "grad_output", gradient, 4, 4);
  if (problem.has_input(2)) {
    require_dtype(problem, "input", problem.input(2).dtype, gradient.dtype);
    require_shape(problem, "input", problem.input(2), result.shape);
  }
  // The forward op checks the rest.
  Attributes forward = problem.attributes;
  forward.erase("input_size");
  forward.emplace("output_size", Shape{gradient.shape[2], gradient.shape[3]});
  const OpPlan plan = Op::find("roi_align").plan(problem.device, {result, problem.input(1)}, forward);
  require_shape(problem, "grad_output", gradient, plan.outputs()[0].shape);
  return {result};
}

void plan(Planner& planner) {
  const Operand result = planner.output(0);
  const Operand sums = result.dtype() == DType::float32 ? result : planner.scratch(result.shape(), DType::float32);
  planner.fill(sums, 0);
  if (planner.input(0).size() != 0) {
    const Operand gradients = planner.contiguous(planner.input(0));
    const Operand boxes = planner.contiguous(planner.input(1));
    const bool is_max = planner.problem().has_input(2);
    const Layout bins{gradients.shape(), gradients.dtype(), tensor::row_major(gradients.shape())};
    const std::uint32_t threads = threadgroup_setting(planner, 256, 32, 512);
    launch(planner, {.file = "backward/roi.metal",
                     .kernel = "roi_backward",
                     .macros = {{"T", gradients.dtype()}, {"BOX", boxes.dtype()}, {"MAX", is_max}},
                     .arguments = {gradients, boxes, is_max ? planner.contiguous(planner.input(2)) : gradients, sums,
                                   regions_argument(planner.problem(), sums.layout(), bins)},
                     .groups = ceil_div(gradients.size(), threads),
                     .threadgroup = {threads},
                     .largest_index = 2 * std::max(sums.shape()[2], sums.shape()[3]),
                     .checks_indices = true});
  }
  if (sums.dtype() != result.dtype()) planner.copy(result, sums);
}

}  // namespace

void add_roi_backward_ops(Definitions& ops) {
  ops.push_back({.name = "roi_backward",
                 .inputs = {{"grad_output"}, {"boxes"}, {"input", OpDefinition::Input::Kind::optional_array}},
                 .attributes = {{"input_size", {}},
                                {"spatial_scale", 1.0},
                                {"sampling_ratio", std::int64_t{-1}},
                                {"aligned", false}},
                 .infer = infer,
                 .variants = {{"atomic", plan}}});
}

}  // namespace metalloid::ops
