// pool_backward: the gradient of max, average and adaptive pooling.
#include "ops/builtin_ops.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

#include <algorithm>
#include <array>

namespace metalloid::ops {
namespace {

// As in kernels/backward/pool.metal.
struct PooledAxis {
  Divisor extent;
  Divisor windows;
  Divisor stride;
  std::int64_t span = 1;
  std::int64_t padding = 0;
};

struct Pooling {
  std::array<PooledAxis, 3> axes = {};
  std::int64_t size = 0;
  float divisor = 0;
  std::int32_t counts_padding = 0;
};

/// An attribute's value for one of the pooled axes.
std::int64_t value_for(const OpProblem& problem, std::string_view name, std::size_t axis, std::int64_t least) {
  constexpr std::int64_t kMost = std::int64_t{1} << 31;
  const std::vector<std::int64_t> values = problem.integers(name);
  const bool fits = values.size() == 1 || std::ssize(values) == problem.integer("axes");
  if (!fits || std::ranges::min(values) < least || std::ranges::max(values) > kMost) {
    refuse(problem, "expected for {} one number from {} to 2^31, or one for each axis, but got {}", name, least,
           tuple_text(values));
  }
  return values[values.size() == 1 ? 0 : axis];
}

Pooling pooling_of(const OpProblem& problem) {
  const Shape input = problem.integers("input_size");
  const Shape& pooled = problem.input(0).shape;
  const std::int64_t count = problem.integer("axes");
  if (count < 1 || count > 3) refuse(problem, "expected 1 to 3 axes, but got {}", count);
  require_rank(problem, "grad_output", problem.input(0), count, tensor::kMaxRank);
  if (input.size() != pooled.size() || !std::equal(input.begin(), input.end() - count, pooled.begin())) {
    refuse(problem, "expected an input_size that differs from {} only in its last {} axes, but got {}",
           tuple_text(pooled), count, tuple_text(input));
  }
  Pooling pooling{
      .size = tensor::checked_size(problem.op, input, problem.input(0).dtype),
      .divisor = problem.has("divisor_override") ? static_cast<float>(problem.integer("divisor_override")) : 0,
      .counts_padding = problem.flag("count_include_pad") ? 1 : 0};
  for (std::int64_t i = 0; i < count; ++i) {
    PooledAxis& axis = pooling.axes.at(3 - count + i);
    axis.extent = std::max<std::int64_t>(input[input.size() - count + i], 1);
    axis.windows = std::max<std::int64_t>(pooled[input.size() - count + i], 1);
    if (!problem.has("kernel_size")) continue;
    const bool has_stride = problem.has("stride") && !problem.integers("stride").empty();
    axis.stride = value_for(problem, has_stride ? "stride" : "kernel_size", i, 1);
    axis.span = ((value_for(problem, "kernel_size", i, 1) - 1) * value_for(problem, "dilation", i, 1)) + 1;
    axis.padding = value_for(problem, "padding", i, 0);
  }
  return pooling;
}

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& gradient = problem.input(0);
  require_float32_or_less(problem, "grad_output", gradient.dtype);
  if (problem.has_input(1)) {
    require_dtype(problem, "indices", problem.input(1).dtype, DType::int64);
    require_shape(problem, "indices", problem.input(1), gradient.shape);
  }
  pooling_of(problem);
  return {{problem.integers("input_size"), gradient.dtype}};
}

void plan_gather(Planner& planner) {
  const OpProblem& problem = planner.problem();
  if (product(problem.input(0).shape) == 0) {
    planner.fill(planner.output(0), 0);
    return;
  }
  const Pooling pooling = pooling_of(problem);
  const bool is_adaptive = !problem.has("kernel_size");
  std::int64_t largest = 0;
  for (const PooledAxis& axis : pooling.axes) {
    const std::int64_t extent = axis.extent.value;
    largest =
        std::max(largest, is_adaptive ? tensor::checked_size(problem.op, {extent, axis.windows.value}, DType::uint8)
                                      : extent + axis.padding + axis.span + axis.stride.value);
  }
  const bool is_max = problem.has_input(1);
  const std::uint32_t threads = threadgroup_setting(planner, 256);
  launch(planner, {.file = "backward/pool.metal",
                   .kernel = "pool_backward",
                   .macros = {{"T", problem.input(0).dtype}, {"MAX", is_max}, {"ADAPTIVE", is_adaptive}},
                   .arguments = {planner.contiguous(planner.input(0)),
                                 is_max ? planner.contiguous(planner.input(1)) : planner.scratch({1}, DType::int64),
                                 planner.output(0), Bytes::of(pooling)},
                   .groups = ceil_div(pooling.size, threads),
                   .threadgroup = {threads},
                   .largest_index = largest});
}

/// The indices of a maximum already say where each gradient goes. The CPU's gathers are slower than that.
void plan_scatter(Planner& planner) {
  const Operand output = planner.output(0);
  const std::int64_t planes = product(output.shape(), 0, output.shape().size() - planner.problem().integer("axes"));
  const auto by_plane = [&](const Operand& array) { return array.view({planes, array.size() / planes}); };
  const Operand zero = planner.scratch({1}, output.dtype());
  planner.fill(zero, 0);
  planner.call("scatter_add",
               {zero.view(by_plane(output).shape(), Strides{0, 0}), by_plane(planner.contiguous(planner.input(1))),
                by_plane(planner.contiguous(planner.input(0)))},
               {{"dim", std::int64_t{1}}}, {by_plane(output)});
}

bool has_indices(const OpProblem& problem) { return problem.has_input(1) && product(problem.input(1).shape) != 0; }

}  // namespace

void add_pool_backward_ops(Definitions& ops) {
  // The attributes are the forward op's, and the number of axes that it pools. With no kernel_size it is adaptive.
  ops.push_back({.name = "pool_backward",
                 .inputs = {{"grad_output"}, {"indices", OpDefinition::Input::Kind::optional_array}},
                 .attributes = {{"input_size", {}},
                                {"axes", {}},
                                {"kernel_size", {}},
                                {"stride", {}},
                                {"padding", std::int64_t{0}},
                                {"dilation", std::int64_t{1}},
                                {"count_include_pad", true},
                                {"divisor_override", {}}},
                 .infer = infer,
                 .variants = {{"scatter", plan_scatter, has_indices, on_cpu}, {"gather", plan_gather}}});
}

}  // namespace metalloid::ops
