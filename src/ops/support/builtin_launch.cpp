#include "ops/support/builtin_launch.h"

#include "ops/plan.h"
#include "ops/support/checks.h"

#include <algorithm>
#include <bit>

namespace metalloid::ops {
namespace {

// Leaves a 32-bit index room for a last step past the end.
constexpr std::int64_t kMaxNarrowIndex = std::int64_t{1} << 30;
// As in `flat_group`.
constexpr std::int64_t kGroupsInARow = std::int64_t{1} << 21;

}  // namespace

Macro::Macro(DType dtype) {
  static constexpr std::array kNames = {"bool", "char",  "uchar", "short",  "ushort", "int",    "uint",
                                        "long", "ulong", "half",  "bfloat", "float",  "Real64", "float2"};
  text = kNames.at(static_cast<std::size_t>(dtype));
}

void launch(Planner& planner, BuiltinLaunch kernel) {
  if (kernel.groups == 0) return;
  detail::PlannerState& state = detail::PlannerState::of(planner);
  const OpProblem& problem = planner.problem();
  const auto threads = static_cast<std::int64_t>(runtime::volume(kernel.threadgroup));

  CompileOptions options;
  std::int64_t largest = std::max(kernel.largest_index, kernel.groups * threads);
  bool has_float64 = false;
  for (const auto& argument : kernel.arguments) {
    if (const auto* operand = std::get_if<Operand>(&argument)) {
      largest = std::max({largest, operand->size(), tensor::reach_of(operand->layout()).highest});
      has_float64 = has_float64 || operand->dtype() == DType::float64;
    }
  }
  for (auto& [name, macro] : kernel.macros) {
    has_float64 = has_float64 || macro.text == "Real64";
    options.defines.emplace(name, std::move(macro.text));
  }
  const bool has_double = has_float64 && !problem.software_float64;
  if (has_double || kernel.is_native) options.dialect = Dialect::native;
  const bool is_wide = state.forces_wide || largest >= kMaxNarrowIndex;
  options.defines.insert({{"ON_CPU", Macro(on_cpu(problem)).text},
                          {"WIDE", Macro(is_wide).text},
                          {"THREADS", Macro(threads).text},
                          {"HALF_PRECISION", Macro(problem.half_precision).text},
                          {"FLOAT64", Macro(has_double ? 1 : 2 * int{has_float64}).text}});

  // A small grid never overshoots, so the setting that stands in for a large one adds groups: two, to suit clusters.
  const std::int64_t groups = kernel.groups + (state.forces_wide ? 2 : 0);
  const std::int64_t row = is_wide ? std::min(groups, kGroupsInARow) : groups;
  state.launch({.source = builtin_source(kernel.file),
                .kernel = std::string(kernel.kernel),
                .arguments = std::move(kernel.arguments),
                .groups = {static_cast<std::uint32_t>(row), static_cast<std::uint32_t>(ceil_div(groups, row))},
                .threadgroup = kernel.threadgroup,
                .options = std::move(options)},
               kernel.checks_indices);
  for (DerivedArgument& argument : kernel.derived) {
    std::get<LaunchStep>(state.plan.steps.back())
        .derived.emplace_back(state.range_of(argument.operand), std::move(argument.make));
  }
}

std::uint32_t threadgroup_setting(Planner& planner, std::int64_t suggested, std::int64_t least, std::int64_t most) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t size = least; size <= most; size *= 2) sizes.push_back(size);
  return static_cast<std::uint32_t>(planner.setting("threadgroup", suggested, std::move(sizes)));
}

// Granlund and Montgomery's method, which is exact for numerators under 2^31.
Divisor::Divisor(std::int64_t divisor) : value(std::max<std::int64_t>(divisor, 1)) {
  const auto narrow = static_cast<std::uint64_t>(std::min(value, std::int64_t{1} << 31));
  shift = static_cast<std::uint32_t>(std::bit_width(narrow - 1));
  multiplier = static_cast<std::uint32_t>(((((std::uint64_t{1} << shift) - narrow) << 32) / narrow) + 1);
}

std::int64_t pack_width(const Operand& operand, std::int64_t row, std::size_t bytes) {
  std::int64_t offsets = row;
  for (std::size_t axis = 0; axis < operand.shape().size(); ++axis) {
    // Strides below the row's length lie within it.
    const std::int64_t stride = operand.strides()[axis];
    const bool is_within_row = operand.is_contiguous() ? stride < row : stride == 1;
    if (operand.shape()[axis] > 1 && !is_within_row) offsets |= stride;
  }
  auto width = static_cast<std::int64_t>(std::min(bytes, operand.alignment()) / size_of(operand.dtype()));
  while (width > 1 && offsets % width != 0) width /= 2;
  return std::max<std::int64_t>(width, 1);
}

void merge_axes(Shape& shape, const std::vector<Strides*>& strides) {
  std::size_t kept = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const auto continues = [&](const Strides* each) { return (*each)[kept - 1] == (*each)[axis] * shape[axis]; };
    const bool joins = kept > 0 && std::ranges::all_of(strides, continues);
    if (!joins) ++kept;
    shape[kept - 1] = joins ? shape[kept - 1] * shape[axis] : shape[axis];
    for (Strides* each : strides) (*each)[kept - 1] = (*each)[axis];
  }
  shape.resize(kept);
  if (kept == 0) shape = {1};
  for (Strides* each : strides) {
    each->resize(kept);
    if (kept == 0) *each = {1};
  }
}

}  // namespace metalloid::ops
