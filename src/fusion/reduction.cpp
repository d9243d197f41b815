#include "fusion/reduction.h"

#include "ops/elementwise/functions.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

#include <algorithm>
#include <cmath>

namespace metalloid::fusion {
namespace {

using ops::ceil_div;

constexpr std::int64_t kSimdWidth = 32;
// Each of a thread's totals takes one element at each step, so this bounds their rounding errors.
constexpr std::int64_t kMaxSteps = 512;
constexpr std::int64_t kCpuColumnSteps = 64;
constexpr std::int64_t kCachedElements = std::int64_t{1} << 18;

std::string extreme_text(DType dtype, bool is_greatest) {
  if (ops::is_floating(dtype)) return is_greatest ? "TOTAL(INFINITY)" : "TOTAL(-INFINITY)";
  if (dtype == DType::boolean) return is_greatest ? "true" : "false";
  return is_greatest ? "numeric_limits<TOTAL>::max()" : "numeric_limits<TOTAL>::min()";
}

/// Enough to fill the device.
std::int64_t wanted_threads(const OpProblem& problem) {
  return ops::compute_units(problem) * (ops::on_cpu(problem) ? 4 * kSimdWidth : 2048);
}

/// Shapes the teams, and counts the steps as if there were one part.
void shape_teams(const OpProblem& problem, Pass& pass, std::int64_t width, std::int64_t threadgroup) {
  const bool has_columns = pass.inner > 1;
  const std::int64_t rows = has_columns ? pass.length : ceil_div(pass.length, width);
  if (has_columns) {
    pass.across = std::min(ops::ceil_power_of_two(ceil_div(pass.inner, width)), kSimdWidth);
    pass.tiles = ceil_div(pass.inner, pass.across * width);
  }
  // On the CPU, short rows are quicker with a lane each than with a tree of sums.
  const bool is_alone = ops::on_cpu(problem) && pass.length < kSimdWidth;
  pass.down = is_alone ? 1 : std::min(ops::ceil_power_of_two(rows), kSimdWidth / pass.across);
  while (pass.across * pass.down < threadgroup && pass.down < rows &&
         (pass.threads() < wanted_threads(problem) || rows > pass.down * kMaxSteps)) {
    pass.down *= 2;
  }
  pass.steps = ceil_div(rows, pass.down);
}

}  // namespace

Bytes Pass::bytes() const {
  struct {
    std::array<std::int64_t, 3> extents;
    std::array<ops::Divisor, 4> teams;
    std::array<std::int64_t, 4> rest;
  } const packed = {{outer, length, inner}, {across, down, tiles, parts}, {steps, has_packs, reads_totals, count}};
  return Bytes::of(packed);
}

std::optional<Reducer> reducer_for(const OpProblem& problem) {
  const DType result = problem.outputs[0].dtype;
  const DType total = ops::working_type(result);
  const std::string& op = problem.op;
  if (op == "sum" || op == "mean") return Reducer{"add", "TOTAL(0)", op == "mean", total, result};
  if (op == "prod") return Reducer{"mul", "TOTAL(1)", false, total, result};
  if (op == "amax") return Reducer{"maximum", extreme_text(total, false), false, total, result};
  if (op == "amin") return Reducer{"minimum", extreme_text(total, true), false, total, result};
  return std::nullopt;
}

ReductionOrder reduction_order(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  const std::size_t rank = input.shape.size();
  const std::vector<std::int64_t> dims = problem.has("dim") ? problem.integers("dim") : std::vector<std::int64_t>();
  std::vector<bool> is_reduced(std::max<std::size_t>(rank, 1), dims.empty());
  for (const std::int64_t dim : dims) is_reduced[ops::axis_of(problem, dim, rank)] = true;

  ops::AxisOrder reduced;
  std::vector<bool> is_inner(rank);
  for (const std::size_t axis : ops::order_of(input)) {
    if (is_reduced[axis]) reduced.push_back(axis);
    if (is_reduced[axis] && input.shape[axis] > 1) is_inner.assign(rank, false);
    is_inner[axis] = true;
  }
  ReductionOrder order;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (is_reduced[axis]) continue;
    order.axes.push_back(axis);
    if (!is_inner[axis] && input.shape[axis] > 1) order.first = order.axes.size();
  }
  order.axes.insert(order.axes.begin() + static_cast<std::ptrdiff_t>(order.first), reduced.begin(), reduced.end());
  order.last = order.first + reduced.size();
  return order;
}

std::vector<Pass> plan_passes(const OpProblem& problem, const std::array<std::int64_t, 3>& extents,
                              const ops::Walk& walk, std::int64_t threadgroup) {
  const auto [outer, length, inner] = extents;
  Pass first{.outer = outer, .length = length, .inner = inner, .count = length};
  first.has_packs =
      std::int64_t{ops::on_gpu(problem) && walk.has_packs && (inner > 1 ? inner : length) % walk.width == 0};
  shape_teams(problem, first, walk.width, threadgroup);

  const std::int64_t least_steps = ops::on_cpu(problem) ? kMaxSteps : 32;
  const std::int64_t parts = std::min(wanted_threads(problem) / first.threads(), first.steps / least_steps);
  const std::int64_t all_steps = first.steps;
  first.steps = std::min(ceil_div(all_steps, std::max<std::int64_t>(parts, 1)), kMaxSteps);
  if (ops::on_cpu(problem) && first.tiles > 1 && all_steps * inner > kCachedElements) {
    // A team reads only two cache lines of each row, and the next team should find their neighbours prefetched.
    first.steps = std::min(first.steps, std::max(kCpuColumnSteps, static_cast<std::int64_t>(std::sqrt(all_steps))));
  }
  first.parts = ceil_div(all_steps, first.steps);
  if (first.parts == 1) return {first};

  Pass second{.outer = outer, .length = first.parts, .inner = inner, .reads_totals = 1, .count = length};
  shape_teams(problem, second, walk.width, threadgroup);
  return {first, second};
}

}  // namespace metalloid::fusion
