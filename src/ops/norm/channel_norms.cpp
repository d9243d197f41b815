// The normalisations of arrays of the shape (N, C, ...): group, instance, batch and local response.
#include "ops/builtin_ops.h"
#include "ops/norm/channels_last.h"
#include "ops/norm/slices.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

constexpr auto kOptional = OpDefinition::Input::Kind::optional_array;
constexpr std::size_t kRunningMean = 1;
constexpr std::size_t kRunningVariance = 2;

/// A call of group_norm, instance_norm or batch_norm.
struct Call {
  std::int64_t batch;
  std::int64_t channels;
  std::int64_t plane;
  bool channels_last;
  /// A slice is one group of channels, of one instance or of all.
  std::int64_t groups = channels;
  bool by_instance = false;
  /// If not, the running statistics are used.
  bool measures = true;
  bool updates = false;
  std::size_t weight_input = 1;

  std::int64_t in_group() const { return channels / std::max<std::int64_t>(groups, 1); }
};

/// The input has two axes or more.
Call call_of(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  Call call{input.shape[0], input.shape[1], product(input.shape, 2), is_channels_last(input)};
  if (problem.op == "group_norm") {
    call.groups = problem.integer("num_groups");
    call.by_instance = true;
    return call;
  }
  const bool is_instance_norm = problem.op == "instance_norm";
  call.measures = problem.flag(is_instance_norm ? "use_input_stats" : "training");
  call.by_instance = is_instance_norm && call.measures;
  call.updates = call.measures && problem.has_input(kRunningMean);
  call.weight_input = 3;
  return call;
}

void check_running_statistics(const OpProblem& problem, const Call& call) {
  problem.number("momentum");
  const bool has_mean = problem.has_input(kRunningMean);
  if (has_mean != problem.has_input(kRunningVariance)) {
    refuse(problem, "expected both running_mean and running_var or neither, but got only {}",
           has_mean ? "running_mean" : "running_var");
  }
  if (!has_mean && !call.measures) {
    refuse(problem, "expected running_mean and running_var, as the input's statistics are not used, but got neither");
  }
  norm::check_parameter(problem, kRunningMean, "running_mean", {call.channels});
  norm::check_parameter(problem, kRunningVariance, "running_var", {call.channels});
  if (has_mean) {
    require_dtype(problem, "running_var", problem.input(kRunningVariance).dtype, problem.input(kRunningMean).dtype);
  }
  if (call.measures && call.plane * (call.by_instance ? 1 : call.batch) == 1) {
    refuse(problem, "expected more than 1 value for each channel{}, but got the shape {}",
           call.by_instance ? " of an instance" : " when training", tuple_text(problem.input(0).shape));
  }
}

std::vector<Layout> infer_channel_norm(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  require_float32_or_less(problem, "input", input.dtype);
  require_rank(problem, "input", input, 2, tensor::kMaxRank);
  problem.number("eps");
  const Call call = call_of(problem);
  if (problem.op != "group_norm") {
    check_running_statistics(problem, call);
  } else if (call.groups <= 0 || call.channels % call.groups != 0) {
    refuse(problem, "expected num_groups to be positive and to divide the {} channels, but got {}", call.channels,
           call.groups);
  }
  norm::check_parameter(problem, call.weight_input, "weight", {call.channels});
  norm::check_parameter(problem, call.weight_input + 1, "bias", {call.channels});
  std::vector<Layout> outputs = {dense_layout(input.shape, input.dtype, call.channels_last)};
  if (call.updates) outputs.resize(3, {{call.channels}, problem.input(kRunningMean).dtype});
  return outputs;
}

norm::Job job_of(Planner& planner, const Call& call) {
  const Operand y = planner.output(0);
  norm::Job job{norm::Kind::standard, dense_operand(planner, planner.input(0), y.dtype(), call.channels_last), y};
  job.epsilon = static_cast<float>(planner.problem().number("eps"));
  take_weights(planner, job, call.weight_input, call.weight_input + 1);
  return job;
}

norm::Rows rows_of(const Call& call) {
  const std::int64_t count = call.batch * call.groups;
  return {count, call.in_group() * call.plane, call.by_instance ? count : call.groups, call.plane, call.groups};
}

norm::Columns columns_of(const Call& call) {
  if (call.by_instance) return {call.batch, call.plane, call.channels, call.in_group()};
  if (call.channels_last) return {1, call.batch * call.plane, call.channels};
  return {1, call.batch, call.channels * call.plane, call.plane, call.plane};
}

void update_running_statistics(Planner& planner, const Call& call, const Operand& summaries) {
  struct Update {
    std::int64_t instances, channels;
    float momentum;
    std::uint32_t padding;
  };
  constexpr std::uint32_t kThreads = 64;
  const auto momentum = static_cast<float>(planner.problem().number("momentum"));
  launch(planner, {.file = "norm/merge.metal",
                   .kernel = "update_running",
                   .macros = {{"T", planner.output(kRunningMean).dtype()}},
                   .arguments = {summaries, planner.contiguous(planner.input(kRunningMean)),
                                 planner.contiguous(planner.input(kRunningVariance)), planner.output(kRunningMean),
                                 planner.output(kRunningVariance),
                                 Bytes::of(Update{call.by_instance ? call.batch : 1, call.channels, momentum, 0})},
                   .groups = ceil_div(call.channels, kThreads),
                   .threadgroup = {kThreads}});
}

void plan_in_steps(Planner& planner, bool by_rows) {
  const Call call = call_of(planner.problem());
  if (planner.output(0).size() == 0) {
    for (const std::size_t index : {kRunningMean, kRunningVariance}) {
      planner.copy(planner.output(index), planner.input(index));
    }
    return;
  }
  const norm::Job job = job_of(planner, call);
  const auto statistics = [&]() -> norm::Statistics {
    if (!call.measures) {
      return {planner.contiguous(planner.input(kRunningMean)), planner.contiguous(planner.input(kRunningVariance))};
    }
    return by_rows ? summarize_rows(planner, job, rows_of(call)) : summarize_columns(planner, job, columns_of(call));
  }();
  if (by_rows) {
    map_rows(planner, job, rows_of(call), statistics);
  } else {
    map_columns(planner, job, columns_of(call), statistics);
  }
  if (call.updates) update_running_statistics(planner, call, statistics.summaries);
}

OpVariant registers_variant() {
  return {.name = "registers",
          .plan =
              [](Planner& planner) {
                const Call call = call_of(planner.problem());
                normalize_rows(planner, job_of(planner, call), rows_of(call));
              },
          .supports =
              [](const OpProblem& problem) {
                const Call call = call_of(problem);
                return call.by_instance && !call.updates && !call.channels_last &&
                       norm::fits_registers(problem, rows_of(call).length, problem.input(0).dtype);
              }};
}

/// Besides channels that are last, it takes batches of small images, with a column for each pixel of each channel.
OpVariant columns_variant() {
  return {.name = "columns",
          .plan = [](Planner& planner) { plan_in_steps(planner, false); },
          .supports =
              [](const OpProblem& problem) {
                const Call call = call_of(problem);
                return call.channels_last || !call.by_instance;
              },
          .suits =
              [](const OpProblem& problem) {
                const Call call = call_of(problem);
                return call.channels_last || call.plane < std::min<std::int64_t>(call.batch * 8, 256);
              }};
}

OpVariant split_variant() {
  return {.name = "split",
          .plan = [](Planner& planner) { plan_in_steps(planner, true); },
          .supports = [](const OpProblem& problem) { return !is_channels_last(problem.input(0)); }};
}

OpDefinition running_norm_op(std::string name, const char* flag, bool by_default, std::vector<OpVariant> variants) {
  return {.name = std::move(name),
          .inputs = {{"input"},
                     {"running_mean", kOptional},
                     {"running_var", kOptional},
                     {"weight", kOptional},
                     {"bias", kOptional}},
          .attributes = {{flag, by_default}, {"momentum", 0.1}, {"eps", 1e-5}},
          .infer = infer_channel_norm,
          .variants = std::move(variants)};
}

std::vector<Layout> infer_local_response(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  require_float32_or_less(problem, "input", input.dtype);
  require_rank(problem, "input", input, 3, tensor::kMaxRank);
  if (problem.integer("size") < 1) refuse(problem, "expected a size of 1 or more, but got {}", problem.integer("size"));
  for (const char* name : {"alpha", "beta", "k"}) problem.number(name);
  return {dense_layout(input.shape, input.dtype, is_channels_last(input))};
}

void plan_local_response(Planner& planner) {
  struct Response {
    std::int64_t size;
    Divisor inner, channels;
    std::int64_t before, after;
    float scale, beta, k, padding;
  };
  const OpProblem& problem = planner.problem();
  const Operand y = planner.output(0);
  const bool channels_last = is_channels_last(problem.input(0));
  const std::int64_t channels = y.shape()[1];
  const std::int64_t size = problem.integer("size");
  const Response response{.size = y.size(),
                          .inner = channels_last ? 1 : product(y.shape(), 2),
                          .channels = channels,
                          .before = std::min(size / 2, channels - 1),
                          .after = std::min((size - 1) / 2, channels - 1),
                          .scale = static_cast<float>(problem.number("alpha") / static_cast<double>(size)),
                          .beta = static_cast<float>(problem.number("beta")),
                          .k = static_cast<float>(problem.number("k")),
                          .padding = 0};
  const std::int64_t each = on_cpu(problem) ? 1 : 4;
  const std::uint32_t threads = threadgroup_setting(planner, 256);
  launch(planner,
         {.file = "norm/local_response.metal",
          .kernel = "local_response_norm",
          .macros = {{"T", y.dtype()}, {"EACH", each}},
          .arguments = {dense_operand(planner, planner.input(0), y.dtype(), channels_last), y, Bytes::of(response)},
          .groups = ceil_div(y.size(), each * threads),
          .threadgroup = {threads},
          .largest_index = y.size() + (response.after * response.inner.value)});
}

}  // namespace

void add_channel_norm_ops(Definitions& ops) {
  ops.push_back({.name = "group_norm",
                 .inputs = {{"input"}, {"weight", kOptional}, {"bias", kOptional}},
                 .attributes = {{"num_groups", std::nullopt}, {"eps", 1e-5}},
                 .infer = infer_channel_norm,
                 .variants = {registers_variant(), columns_variant(), split_variant()}});
  ops.push_back(running_norm_op("instance_norm", "use_input_stats", true,
                                {registers_variant(), columns_variant(), split_variant()}));
  ops.push_back(running_norm_op("batch_norm", "training", false, {columns_variant(), split_variant()}));
  ops.push_back({.name = "local_response_norm",
                 .inputs = {{"input"}},
                 .attributes = {{"size", std::nullopt}, {"alpha", 1e-4}, {"beta", 0.75}, {"k", 1.0}},
                 .infer = infer_local_response,
                 .variants = {{"direct", plan_local_response}}});
}

}  // namespace metalloid::ops
