// softmax and log_softmax along one axis, and layer_norm and rms_norm over the last ones.
#include "ops/builtin_ops.h"
#include "ops/norm/channels_last.h"
#include "ops/norm/slices.h"
#include "ops/support/checks.h"

#include <algorithm>
#include <limits>

namespace metalloid::ops {
namespace {

using norm::Kind;

std::vector<Layout> infer_softmax(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  axis_of(problem, problem.integer("dim"), input.shape.size());
  const DType dtype = problem.has("dtype") ? problem.dtype("dtype") : input.dtype;
  require_real(problem, "input", input.dtype);
  require_floating(problem, problem.has("dtype") ? "dtype" : "input", dtype);
  // PyTorch's callers expect a row-major result of a transposed stack of matrices.
  return {dense_layout(input.shape, dtype, input.shape.size() >= 4 && is_channels_last(input))};
}

/// The axis as it lies in the output's memory.
norm::Columns softmax_axis(const OpProblem& problem) {
  const Layout& output = problem.outputs[0];
  const std::int64_t size = product(output.shape);
  if (size == 0 || output.shape.empty()) return {.matrices = size, .length = 1, .count = 1};
  const std::size_t axis = axis_of(problem, problem.integer("dim"), output.shape.size());
  const std::int64_t length = output.shape[axis];
  const std::int64_t inner = length == 1 ? 1 : output.strides[axis];
  return {.matrices = size / (length * inner), .length = length, .count = inner};
}

norm::Job softmax_job(Planner& planner, Kind kind) {
  const Operand input = planner.input(0);
  const Operand y = planner.output(0);
  const bool widens = y.dtype() == DType::float32 && is_floating(input.dtype()) && input.dtype() != DType::float64;
  return {kind, dense_operand(planner, input, widens ? input.dtype() : y.dtype(), !y.is_contiguous()), y};
}

bool is_float64(const OpProblem& problem) { return problem.outputs[0].dtype == DType::float64; }

/// Softmax as other ops. Like the kernels, log_softmax keeps the maximum's own term out of the sum.
void plan_composed_softmax(Planner& planner, Kind kind) {
  const Operand y = planner.output(0);
  const Attributes along{{"dim", planner.problem().integer("dim")}, {"keepdim", true}};
  const Operand x = planner.contiguous(planner.input(0), y.dtype());
  const Operand distances = planner.call("sub", {x, planner.call("amax", {x}, along)[0]})[0];
  const Operand terms = planner.call("exp", {distances})[0];
  if (kind == Kind::softmax) {
    planner.call("div", {terms, planner.call("sum", {terms}, along)[0]}, {}, {y});
    return;
  }
  const Operand is_peak = planner.call("eq", {distances, 0})[0];
  const Operand others = planner.call("sum", {planner.call("where", {is_peak, 0, terms})[0]}, along)[0];
  const Operand ties = planner.call("sub", {planner.call("sum", {is_peak}, along)[0], 1})[0];
  planner.call("sub", {distances, planner.call("log1p", {planner.call("add", {others, ties})[0]})[0]}, {}, {y});
}

bool is_row_in_registers(const OpProblem& problem) {
  const norm::Columns axis = softmax_axis(problem);
  return !is_float64(problem) && axis.count == 1 &&
         norm::fits_registers(problem, axis.length, problem.outputs[0].dtype);
}

/// One launch walks whole columns. Long ones must be many, and wide enough to fill sectors or the CPU's lanes.
bool suits_whole_columns(const OpProblem& problem) {
  const norm::Columns axis = softmax_axis(problem);
  if (on_cpu(problem) && axis.count < 32 && axis.length >= 32) return false;
  if (axis.length <= 256) return true;
  return on_gpu(problem) && axis.count >= 16 && axis.matrices * axis.count >= compute_units(problem) * 512;
}

void plan_split_softmax(Planner& planner, Kind kind) {
  const norm::Job job = softmax_job(planner, kind);
  const norm::Columns axis = softmax_axis(planner.problem());
  if (axis.count > 1) {
    map_columns(planner, job, axis, summarize_columns(planner, job, axis));
    return;
  }
  const norm::Rows rows{axis.matrices, axis.length};
  map_rows(planner, job, rows, summarize_rows(planner, job, rows));
}

OpDefinition softmax_op(std::string name, Kind kind) {
  const auto plan_registers = [kind](Planner& planner) {
    const norm::Columns axis = softmax_axis(planner.problem());
    normalize_rows(planner, softmax_job(planner, kind), {axis.matrices, axis.length});
  };
  const auto plan_columns = [kind](Planner& planner) {
    softmax_columns(planner, softmax_job(planner, kind), softmax_axis(planner.problem()));
  };
  const auto has_columns = [](const OpProblem& problem) {
    return !is_float64(problem) && softmax_axis(problem).count > 1;
  };
  return {
      .name = std::move(name),
      .inputs = {{"input"}},
      .attributes = {{"dim", std::nullopt}, {"dtype", std::nullopt}},
      .infer = infer_softmax,
      .variants = {{"registers", plan_registers, is_row_in_registers},
                   {"columns", plan_columns, has_columns, suits_whole_columns},
                   {"split", [kind](Planner& planner) { plan_split_softmax(planner, kind); }, std::not_fn(is_float64)},
                   {"composed", [kind](Planner& planner) { plan_composed_softmax(planner, kind); }, is_float64}}};
}

std::vector<Layout> infer_row_norm(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  require_float32_or_less(problem, "input", input.dtype);
  const Shape shape = problem.integers("normalized_shape");
  if (shape.empty()) refuse(problem, "expected normalized_shape to have 1 or more dimensions, but got ()");
  if (shape.size() > input.shape.size() || !std::equal(shape.rbegin(), shape.rend(), input.shape.rbegin())) {
    refuse(problem, "expected the shape of input to end with normalized_shape {}, but got {}", tuple_text(shape),
           tuple_text(input.shape));
  }
  if (problem.has("eps")) problem.number("eps");
  norm::check_parameter(problem, 1, "weight", shape);
  if (problem.inputs.size() > 2) norm::check_parameter(problem, 2, "bias", shape);
  return {{input.shape, input.dtype}};
}

std::int64_t row_length(const OpProblem& problem) { return product(problem.integers("normalized_shape")); }

void plan_row_norm(Planner& planner, Kind kind, bool is_split) {
  const OpProblem& problem = planner.problem();
  norm::Job job{kind, planner.contiguous(planner.input(0)), planner.output(0)};
  job.epsilon = problem.has("eps") ? static_cast<float>(problem.number("eps")) : std::numeric_limits<float>::epsilon();
  take_weights(planner, job, 1, kind == Kind::standard ? std::optional<std::size_t>(2) : std::nullopt);
  const std::int64_t length = row_length(problem);
  const norm::Rows rows{job.x.size() / length, length};
  if (is_split) {
    map_rows(planner, job, rows, summarize_rows(planner, job, rows));
  } else {
    normalize_rows(planner, job, rows);
  }
}

OpDefinition row_norm_op(std::string name, Kind kind, std::optional<Attribute> epsilon) {
  constexpr auto kOptional = OpDefinition::Input::Kind::optional_array;
  const auto fits = [](const OpProblem& problem) {
    return norm::fits_registers(problem, row_length(problem), problem.input(0).dtype);
  };
  OpDefinition op{.name = std::move(name),
                  .inputs = {{"input"}, {"weight", kOptional}},
                  .attributes = {{"normalized_shape", std::nullopt}, {"eps", std::move(epsilon)}},
                  .infer = infer_row_norm,
                  .variants = {{"registers", [kind](Planner& planner) { plan_row_norm(planner, kind, false); }, fits},
                               {"split", [kind](Planner& planner) { plan_row_norm(planner, kind, true); }}}};
  if (kind == Kind::standard) op.inputs.push_back({"bias", kOptional});
  return op;
}

}  // namespace

void add_axis_norm_ops(Definitions& ops) {
  ops.push_back(softmax_op("softmax", Kind::softmax));
  ops.push_back(softmax_op("log_softmax", Kind::log_softmax));
  ops.push_back(row_norm_op("layer_norm", Kind::standard, 1e-5));
  ops.push_back(row_norm_op("rms_norm", Kind::rms, std::nullopt));
}

}  // namespace metalloid::ops
