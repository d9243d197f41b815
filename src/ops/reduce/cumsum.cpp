// Cumulative sums. No threadgroup may wait for another, so where there are too few rows or columns to fill the device,
// they are cut into spans, whose sums are taken and scanned first.
#include "ops/builtin_ops.h"
#include "ops/reduce/axes.h"
#include "ops/support/moved_axis.h"

#include <algorithm>
#include <numeric>

namespace metalloid::ops {
namespace reduce {
namespace {

struct Scan {
  Walk walk;
  Operand input;
  Operand output;

  std::int64_t bytes() const { return std::max(bytes_of(input.dtype()), bytes_of(output.dtype())); }
  std::int64_t width(const OpProblem& problem) const {
    return std::min(widest_pack(problem, bytes_of(input.dtype()), input.alignment()),
                    widest_pack(problem, bytes_of(output.dtype()), output.alignment()));
  }
};

struct Arrangement {
  BuiltinLaunch launch;
  std::int64_t span = 0;
};

/// The steps of the axis in one span, for `threads` in all that take `batch` of them at once. It is the whole length if
/// there are `enough` threads, or if more launches would cost more than they gain.
std::int64_t choose_span(const Chooser& choose, std::int64_t length, std::int64_t batch, std::int64_t threads,
                         std::int64_t enough) {
  const OpProblem& problem = choose.planner.problem();
  const std::int64_t needed = ceil_div(length, batch);
  std::int64_t steps = 0;
  if (threads < enough && needed > (on_cpu(problem) ? 4096 : 12)) {
    steps = std::clamp<std::int64_t>(floor_power_of_two(needed * threads / (8 * busy_threads(problem))),
                                     batch < 64 ? 4 : 1, kMaxSteps / 2);
  }
  steps = choose("steps", steps, {0, 1, 2, 8});
  return steps == 0 ? length : std::min(length, steps * batch);
}

Arrangement arrange_rows(const Chooser& choose, const Scan& scan) {
  const OpProblem& problem = choose.planner.problem();
  const Walk& walk = scan.walk;
  std::int64_t width = scan.width(problem);
  if (walk.length < 32 * width) width = std::gcd(width, walk.length);
  const bool peels = walk.length % width != 0;
  const std::int64_t packs = ceil_div(walk.length + (peels ? width - 1 : 0), width);

  const std::int64_t busy = busy_threads(problem);
  const std::int64_t deepest = on_gpu(problem) && width * scan.bytes() < 8 ? 8 : 4;
  const std::int64_t threads = choose.power_of_two("threadgroup", 256, 32, 512);
  std::int64_t lanes = 32;
  if (on_gpu(problem)) {
    lanes = ceil_power_of_two(ceil_div(packs, deepest));
    if (lanes * width * scan.bytes() < 64) lanes = std::min(ceil_power_of_two(packs), 4 * lanes);
    lanes = std::min(lanes, threads);
    // A last step that is nearly empty is a smaller waste in a smaller team.
    const auto is_wasteful = [&] { return ceil_div(packs, lanes * deepest) * lanes * deepest * 8 > packs * 9; };
    while (lanes > 32 && is_wasteful() && walk.outer * lanes >= busy) lanes /= 2;
  }
  lanes = choose.power_of_two("lanes", lanes, 8, threads);
  const std::int64_t unroll = std::min(deepest, ceil_power_of_two(ceil_div(packs, lanes)));

  const std::int64_t batch = lanes * unroll * width;
  std::int64_t span =
      choose_span(choose, walk.length, batch, walk.outer * lanes, on_cpu(problem) ? busy / 8 : busy / 10);
  // It leaves room for a start between two packs.
  if (peels && span < walk.length) span -= width;
  return {{.file = "reduce/scan_rows.metal",
           .kernel = "scan_rows",
           .macros = {{"LANES", lanes}, {"WIDTH", width}, {"UNROLL", unroll}, {"PEEL", peels}},
           .groups = ceil_div(walk.outer * ceil_div(walk.length, span), threads / lanes),
           .threadgroup = threadgroup_of(threads)},
          span};
}

Arrangement arrange_columns(const Chooser& choose, const Scan& scan) {
  const OpProblem& problem = choose.planner.problem();
  const Walk& walk = scan.walk;
  const std::int64_t width = std::gcd(std::min<std::int64_t>(scan.width(problem), 8), walk.inner);
  const std::int64_t packs = walk.inner / width;
  const bool is_small = walk.outer * packs < busy_threads(problem);
  const std::int64_t threads = choose.power_of_two("threadgroup", on_cpu(problem) ? 32 : is_small ? 64 : 256, 32, 256);
  const std::int64_t across =
      std::min<std::int64_t>(32, on_cpu(problem) ? floor_power_of_two(packs) : ceil_power_of_two(packs));
  // The CPU streams through long pieces of each row.
  const std::int64_t run = on_cpu(problem) && across == 32 ? 32 : 1;
  const std::int64_t unroll = on_gpu(problem) && walk.length >= 32 ? 8 : 4;
  const std::int64_t strips = ceil_div(packs, across * run);

  const std::int64_t teams = walk.outer * strips;
  const std::int64_t enough = busy_threads(problem) / (on_cpu(problem) ? 8 : 4 * width);
  const std::int64_t span = choose_span(choose, walk.length, unroll, teams * across, enough);
  return {{.file = "reduce/scan_columns.metal",
           .kernel = "scan_columns",
           .macros = {{"ACROSS", across}, {"WIDTH", width}, {"PACKS", run}, {"UNROLL", unroll}},
           .arguments = {Bytes::of(Divisor(strips))},
           .groups = ceil_div(teams * ceil_div(walk.length, span), threads / across),
           .threadgroup = threadgroup_of(threads)},
          span};
}

Arrangement arrange_slabs(const Chooser& choose, const Scan& scan) {
  const std::int64_t width = scan.width(choose.planner.problem());
  return {tile_slabs(choose, "reduce/scan_slabs.metal", "scan_slabs", scan.walk, scan.bytes(), width),
          scan.walk.length};
}

bool suits_scan(Method method, const OpProblem& problem, const Walk& walk, std::int64_t bytes) {
  // The CPU would rather transpose narrow columns than leave its lanes apart.
  if (method == Method::rows) return walk.inner < (on_cpu(problem) ? 32 : 2);
  if (method == Method::columns) return true;
  if (walk.inner == 1) return on_cpu(problem) ? walk.length < 24 : suits(method, problem, walk, bytes);
  return on_cpu(problem) ? walk.inner < 32 : walk.inner * bytes < 32 || suits(method, problem, walk, bytes);
}

void plan_scan(const Chooser& choose, Method method, const Scan& scan) {
  Planner& planner = choose.planner;
  const OpProblem& problem = planner.problem();
  const Walk& walk = scan.walk;
  const auto arrange = method == Method::slabs  ? arrange_slabs
                       : method == Method::rows ? arrange_rows
                                                : arrange_columns;
  auto [kernel, span] = arrange(choose, scan);
  const std::int64_t splits = ceil_div(walk.length, span);
  const DType value = sum_type(scan.output.dtype());

  std::vector<std::variant<Operand, Bytes>> arguments = {scan.input, scan.output};
  if (splits > 1) {
    const Shape shape = {walk.outer, splits, walk.inner};
    const Pass pass{.reducer = {.value = value}, .walk = walk, .input = scan.input, .span = span};
    const Operand sums = run_pass({planner}, method, pass)->bytes.view(shape, value);
    const Scan carries{Walk::dense(walk.outer, splits, walk.inner), sums, planner.scratch(shape, value)};
    plan_scan({planner},
              *std::ranges::find_if(kMethods,
                                    [&](Method each) {
                                      return supports(each, carries.walk, carries.bytes()) &&
                                             suits_scan(each, problem, carries.walk, carries.bytes());
                                    }),
              carries);
    arguments.emplace_back(carries.output);
  }
  arguments.emplace_back(Bytes::of(PassArgument{walk, span, splits}));
  kernel.arguments.insert(kernel.arguments.begin(), arguments.begin(), arguments.end());
  kernel.macros.insert(
      {{"T", scan.input.dtype()}, {"OUT", scan.output.dtype()}, {"VALUE", value}, {"CARRIES", splits > 1}});
  launch(planner, std::move(kernel));
}

Walk walk_of(const OpProblem& problem) {
  const Shape& shape = problem.input(0).shape;
  const std::size_t axis = axis_of(problem, problem.integer("dim"), shape.size());
  return Walk::dense(product(shape, 0, axis), product(shape, axis, axis + 1), product(shape, axis + 1));
}

DType type_to_read(const OpProblem& problem) {
  const DType input = problem.input(0).dtype;
  const DType result = problem.outputs[0].dtype;
  return converts_on_load(input, result) ? input : result;
}

void plan_cumsum(Planner& planner, Method method) {
  const OpProblem& problem = planner.problem();
  Walk walk = walk_of(problem);
  Operand input = planner.input(0);
  Operand output = planner.output(0);
  if (method == Method::rows && walk.inner > 1) {
    const std::size_t axis = axis_of(problem, problem.integer("dim"), input.shape().size());
    input = with_axis_last(input, axis);
    output = with_axis_last(output, axis);
    walk = Walk::dense(walk.outer * walk.inner, walk.length, 1);
  }
  const Operand result = output.is_contiguous() ? output : planner.scratch(output.shape(), output.dtype());
  plan_scan({planner, true}, method, {walk, planner.contiguous(input, type_to_read(problem)), result});
  if (!output.is_contiguous()) planner.copy(output, result);
}

OpVariant variant_of(Method method) {
  const auto bytes = [](const OpProblem& problem) { return bytes_of(problem.outputs[0].dtype); };
  return {
      .name = name_of(method),
      .plan = [=](Planner& planner) { plan_cumsum(planner, method); },
      .supports =
          [=](const OpProblem& problem) {
            return method == Method::rows ||
                   supports(method, walk_of(problem), std::max(bytes(problem), bytes_of(type_to_read(problem))));
          },
      .suits = [=](const OpProblem& problem) { return suits_scan(method, problem, walk_of(problem), bytes(problem)); }};
}

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  require_real(problem, "input", input.dtype);
  walk_of(problem);
  DType dtype = is_floating(input.dtype) ? input.dtype : DType::int64;
  if (problem.has("dtype")) dtype = problem.dtype("dtype");
  if (dtype == DType::boolean || dtype == DType::complex64) {
    refuse(problem, "expected an integer or floating-point dtype, but got {}", to_string(dtype));
  }
  return {{input.shape, dtype}};
}

}  // namespace
}  // namespace reduce

void add_cumsum_op(Definitions& ops) {
  OpDefinition definition{"cumsum", {{"input"}}, {{"dim", std::nullopt}, {"dtype", std::nullopt}}, reduce::infer, {}};
  for (const reduce::Method method : reduce::kMethods) definition.variants.push_back(reduce::variant_of(method));
  ops.push_back(std::move(definition));
}

}  // namespace metalloid::ops
