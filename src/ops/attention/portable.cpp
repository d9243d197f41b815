// The host's side of kernels/attention/attention.h and the kernels on it.
#include "ops/attention/attention.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

#include <algorithm>
#include <array>

namespace metalloid::ops {
namespace {

struct Arguments {
  using ByAxis = std::array<std::int64_t, 3>;

  std::int64_t queries, keys, depth, value_depth;
  std::int64_t behind, ahead;
  ByAxis query, key, value, mask;
  std::int64_t mask_column;
  std::int64_t heads;
  Divisor key_heads;
  Divisor sharing;
  std::int64_t jobs = 0;
  Divisor blocks = {};
  Divisor parts = {};
  std::int64_t part_length = 0;
  float scale = 1;
  float unused = 0;
};

Arguments arguments_of(const Attention& attention, const AttentionOperands& operands) {
  const auto outer = [](const Strides& strides) { return Arguments::ByAxis{strides[0], strides[1], strides[2]}; };
  const Strides mask = operands.mask ? operands.mask->strides() : Strides(4);
  return {.queries = attention.queries,
          .keys = attention.keys,
          .depth = attention.depth,
          .value_depth = attention.value_depth,
          .behind = attention.behind,
          .ahead = attention.ahead,
          .query = outer(operands.query.strides()),
          .key = outer(operands.key.strides()),
          .value = outer(operands.value.strides()),
          .mask = outer(mask),
          .mask_column = mask[3],
          .heads = attention.heads,
          .key_heads = attention.key_heads,
          .sharing = attention.sharing(),
          .scale = static_cast<float>(attention.scale)};
}

/// Packs are whole or absent, so that a kernel has two forms.
std::int64_t width_of(const OpProblem& problem, const AttentionOperands& operands) {
  const auto full = static_cast<std::int64_t>(16 / size_of(operands.query.dtype()));
  const auto has_packs = [full](const Operand& operand) {
    const Strides& strides = operand.strides();
    return operand.alignment() == 16 && (strides[0] | strides[1] | strides[2] | operand.shape()[3]) % full == 0;
  };
  return on_gpu(problem) && has_packs(operands.query) && has_packs(operands.key) && has_packs(operands.value) ? full
                                                                                                              : 1;
}

void launch_with(Planner& planner, const AttentionOperands& operands, const Arguments& arguments, const Operand& out,
                 BuiltinLaunch kernel) {
  const Operand mask = operands.mask.value_or(operands.value);
  kernel.macros.insert(
      {{"T", operands.query.dtype()}, {"MASK", mask.dtype()}, {"HAS_MASK", operands.mask.has_value()}});
  kernel.arguments = {Bytes::of(arguments), operands.query, operands.key, operands.value, mask, out};
  kernel.largest_index = 4 * (arguments.queries + arguments.keys);
  launch(planner, std::move(kernel));
}

}  // namespace

void launch_flash(Planner& planner, const Attention& attention, const AttentionOperands& operands) {
  constexpr std::int64_t kTileBytes = 8192;
  const OpProblem& problem = planner.problem();
  const std::int64_t depth =
      std::max<std::int64_t>(ceil_power_of_two(std::max(attention.depth, attention.value_depth)), 16);
  const std::int64_t row_bytes = depth * static_cast<std::int64_t>(size_of(attention.dtype));
  const std::int64_t strips = row_bytes <= 256 ? 2 : 1;
  const std::uint32_t threads = threadgroup_setting(planner, 128, 64, 256);

  Arguments arguments = arguments_of(attention, operands);
  arguments.blocks = ceil_div(attention.queries, threads / 32 * 8 * strips);
  arguments.jobs = product(attention.batch) * attention.heads * arguments.blocks.value;
  launch_with(planner, operands, arguments, operands.out,
              {.file = "attention/flash.metal",
               .kernel = "attention_flash",
               .macros = {{"DEPTH", depth},
                          {"KEYS", std::min<std::int64_t>(kTileBytes / row_bytes, 32)},
                          {"STRIPS", strips},
                          {"WIDTH", width_of(problem, operands)}},
               .groups = arguments.jobs,
               .threadgroup = {threads}});
}

void launch_split_keys(Planner& planner, const Attention& attention, const AttentionOperands& operands) {
  constexpr std::int64_t kSteps = 4;
  constexpr std::int64_t kShortestPart = 32;
  const OpProblem& problem = planner.problem();
  const std::int64_t width = width_of(problem, operands);
  const std::int64_t packs = ceil_div(std::max(attention.depth, attention.value_depth), width);
  const std::int64_t team = on_cpu(problem) ? 32 : std::clamp<std::int64_t>(ceil_power_of_two(packs), 8, 32);
  const std::int64_t chunks = ceil_div(packs, team);
  const std::int64_t all_rows = attention.queries * attention.sharing();
  const std::int64_t rows = planner.setting(
      "rows", std::min<std::int64_t>(ceil_power_of_two(all_rows), chunks * width > 8 ? 2 : 4), {1, 2, 4});

  Arguments arguments = arguments_of(attention, operands);
  arguments.blocks = ceil_div(all_rows, rows);
  const std::int64_t jobs = product(attention.batch) * attention.key_heads * arguments.blocks.value;
  const std::int64_t seen = std::clamp<std::int64_t>(attention.behind + attention.ahead + rows, 1, attention.keys);
  const std::int64_t wanted_jobs = compute_units(problem) * (on_cpu(problem) ? 2 : 12);
  const std::int64_t wanted_parts = planner.setting(
      "split_keys", std::clamp<std::int64_t>(std::min(wanted_jobs / jobs, seen / kShortestPart), 1, 256), {1, 4, 16});
  arguments.part_length = ceil_div(seen, wanted_parts * kSteps * 32 / team) * kSteps * 32 / team;
  const std::int64_t parts = ceil_div(seen, arguments.part_length);
  arguments.parts = parts;
  arguments.jobs = jobs * parts;

  const std::int64_t results = product(operands.out.shape(), 0, 3);
  const Operand out =
      parts == 1 ? operands.out : planner.scratch({results, parts, attention.value_depth + 2}, DType::float32);
  const std::uint32_t threads = threadgroup_setting(planner, on_cpu(problem) ? 32 : 128, 32, 256);
  launch_with(planner, operands, arguments, out,
              {.file = "attention/split_keys.metal",
               .kernel = "attention_split_keys",
               .macros = {{"ROWS", rows},
                          {"TEAM", team},
                          {"CHUNKS", chunks},
                          {"STEPS", kSteps},
                          {"SPLIT", parts > 1},
                          {"WIDTH", width}},
               .groups = ceil_div(arguments.jobs, threads / 32),
               .threadgroup = {threads}});
  if (parts == 1) return;

  arguments.blocks = ceil_div(attention.value_depth, 32);
  arguments.jobs = results * arguments.blocks.value;
  launch(planner, {.file = "attention/split_keys.metal",
                   .kernel = "attention_join",
                   .macros = {{"T", attention.dtype}, {"MASK", "bool"}, {"HAS_MASK", 0}, {"WIDTH", 1}},
                   .arguments = {Bytes::of(arguments), out, operands.out},
                   .groups = ceil_div(arguments.jobs, 2),
                   .threadgroup = {64}});
}

}  // namespace metalloid::ops
