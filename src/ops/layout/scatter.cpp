// Ops that write through indices. Each is a scatter_reduce whose indices or source may be broadcast.
#include "ops/builtin_ops.h"
#include "ops/layout/walk.h"
#include "ops/support/checks.h"

#include <metalloid/ops/layout.hpp>

#include <algorithm>
#include <limits>

namespace metalloid::ops {
namespace {

// As in kernels/layout/scatter.h.
enum class Reduce : std::uint8_t { assign, sum, prod, mean, amax, amin };
constexpr std::array<std::string_view, 6> kReduceNames = {"assign", "sum", "prod", "mean", "amax", "amin"};

struct Indexed {
  std::int64_t extent;
  std::int64_t stride;
  std::int64_t length;
  std::int64_t source_stride;
  std::int64_t index_stride;
};

Reduce reduce_of(const OpProblem& problem) {
  if (problem.op == "scatter_add" || problem.op == "index_add") return Reduce::sum;
  if (problem.op == "scatter" && !problem.has("reduce")) return Reduce::assign;
  const std::string& name = problem.text("reduce");
  if (problem.op == "scatter") {
    if (name != "add" && name != "multiply")
      refuse(problem, "expected 'add' or 'multiply' for reduce, but got '{}'", name);
    return name == "add" ? Reduce::sum : Reduce::prod;
  }
  const auto found = std::find(kReduceNames.begin() + 1, kReduceNames.end(), name) - kReduceNames.begin();
  if (found == std::ssize(kReduceNames)) {
    refuse(problem, "expected 'sum', 'prod', 'mean', 'amax' or 'amin' for reduce, but got '{}'", name);
  }
  return static_cast<Reduce>(found);
}

bool includes_self(const OpProblem& problem) { return !problem.has("include_self") || problem.flag("include_self"); }

std::size_t indexed_axis(const OpProblem& problem) {
  return axis_of(problem, problem.integer("dim"), problem.input(0).shape.size());
}

Shape extents_of(const Layout& layout) { return layout.shape.empty() ? Shape{1} : layout.shape; }

/// The positions that are scattered.
Shape scattered_shape(const OpProblem& problem) { return extents_of(problem.input(problem.op == "index_add" ? 2 : 1)); }

Scalar alpha_of(const OpProblem& problem) {
  const auto found = problem.attributes.find("alpha");
  if (found == problem.attributes.end()) return 1;
  if (const auto* whole = std::get_if<std::int64_t>(&found->second)) return *whole;
  return problem.number("alpha");
}

/// The type in which elements are combined.
DType accumulator_for(DType dtype, Reduce reduce) {
  if (reduce == Reduce::assign || size_of(dtype) >= 4) return dtype;
  return is_floating(dtype) ? DType::float32 : DType::int32;
}

/// What `include_self=False` starts from.
Scalar identity_of(Reduce reduce, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // An integer type clamps these to its range.
  if (reduce == Reduce::amax || reduce == Reduce::amin)
    return Scalar(reduce == Reduce::amax ? -kInfinity : kInfinity).astype(dtype);
  return reduce == Reduce::prod ? 1 : 0;
}

std::vector<Layout> checked_output(const OpProblem& problem, std::string_view source_name) {
  const Layout& input = problem.input(0);
  const Reduce reduce = reduce_of(problem);
  if (reduce >= Reduce::mean) require_real(problem, "input", input.dtype);
  if (reduce == Reduce::mean && input.dtype == DType::boolean)
    refuse(problem, "expected numbers for a mean, but got bool");
  if (const Layout* source = problem.inputs[2].array()) require_dtype(problem, source_name, source->dtype, input.dtype);
  if (extents_of(input)[indexed_axis(problem)] == 0 && product(problem.input(1).shape) != 0) {
    throw IndexError(fmt::format("{}: expected no index into 0 elements, but got the shape {}", problem.op,
                                 tuple_text(problem.input(1).shape)));
  }
  includes_self(problem);
  return {{input.shape, input.dtype}};
}

std::vector<Layout> infer_scatter(const OpProblem& problem) {
  const Layout& index = problem.input(1);
  if (product(index.shape) == 0) return checked_output(problem, "src");
  require_indices(problem, "index", index.dtype);
  const Shape needed = extents_of(index);
  const auto require_room = [&](std::string_view what, const Layout& layout, std::size_t free_axis) {
    const Shape room = extents_of(layout);
    bool fits = room.size() == needed.size();
    for (std::size_t i = 0; fits && i < room.size(); ++i) fits = i == free_axis || needed[i] <= room[i];
    if (fits) return;
    refuse(problem, "expected an index with the dimensions of {} {}, and no larger{}, but got {}", what,
           tuple_text(layout.shape), free_axis < room.size() ? fmt::format(" outside dimension {}", free_axis) : "",
           tuple_text(index.shape));
  };
  require_room("the input", problem.input(0), indexed_axis(problem));
  if (const Layout* source = problem.inputs[2].array()) require_room("src", *source, tensor::kMaxRank);
  return checked_output(problem, "src");
}

std::vector<Layout> infer_index_add(const OpProblem& problem) {
  const Layout& index = problem.input(1);
  require_indices(problem, "index", index.dtype);
  require_rank(problem, "index", index, 0, 1);
  Shape expected = extents_of(problem.input(0));
  expected[indexed_axis(problem)] = product(index.shape);
  if (extents_of(problem.input(2)) != expected) require_shape(problem, "source", problem.input(2), expected);
  alpha_of(problem);
  return checked_output(problem, "source");
}

/// One pass over the indices.
struct Pass {
  Reduce reduce;
  /// Row-major, as `counts` is.
  Operand output;
  /// Both have the scattered shape.
  Operand source;
  Operand index;
  /// Only a mean has them.
  std::optional<Operand> counts = {};
  Scalar alpha = 1;
};

Indexed indexed_of(const Pass& pass, std::size_t axis) {
  return {pass.output.shape()[axis], pass.output.strides()[axis], pass.index.shape()[axis], pass.source.strides()[axis],
          pass.index.strides()[axis]};
}

Walk walk_of(const Pass& pass, std::size_t axis) {
  Walk walk{pass.index.shape(), {pass.output.strides(), pass.source.strides(), pass.index.strides()}};
  walk.strides[0][axis] = 0;
  return walk;
}

/// The kernels of both variants take the same arguments. The walk is their fifth.
BuiltinLaunch kernel_for(Planner& planner, const Pass& pass, std::size_t axis, std::int64_t threads) {
  const DType dtype = pass.output.dtype();
  const bool assigns = pass.reduce == Reduce::assign;
  const bool wraps = is_integer(dtype) && pass.reduce < Reduce::amax;
  const Macro word = word_of(element_bytes(pass.output));
  return {.file = {},
          .kernel = {},
          .macros = {{"ELEMENT", assigns ? word : pass.source.dtype()},
                     {"RESULT", assigns || wraps ? word : dtype},
                     {"INDEX", pass.index.dtype()},
                     {"REDUCE", fmt::format("Reduce::{}", kReduceNames.at(static_cast<std::size_t>(pass.reduce)))},
                     {"SCALED", pass.alpha.as<double>() != 1}},
          .arguments = {pass.output, pass.source, pass.index,
                        pass.counts ? *pass.counts : planner.scratch({1}, DType::uint32),
                        Bytes::of(indexed_of(pass, axis)), bytes_of(pass.alpha.astype(dtype))},
          .threadgroup = {threadgroup_setting(planner, threads)},
          .checks_indices = true};
}

void run_ordered(Planner& planner, const Pass& pass) {
  const std::size_t axis = indexed_axis(planner.problem());
  Walk walk = walk_of(pass, axis);
  walk.shape[axis] = 1;
  walk.merge();
  BuiltinLaunch kernel = kernel_for(planner, pass, axis, on_cpu(planner.problem()) ? 32 : 128);
  kernel.file = "layout/scatter_ordered.metal";
  kernel.kernel = "scatter_ordered";
  // On the CPU, a thread that takes several lines finishes whole cache lines.
  const bool takes_several = on_cpu(planner.problem()) && walk.strides[0].back() == 1 && walk.shape.back() >= 256;
  launch_walk(planner, walk, takes_several ? 4 : 1, 4, std::move(kernel));
}

void run_atomic(Planner& planner, const Pass& given) {
  const std::size_t axis = indexed_axis(planner.problem());
  Pass pass = given;
  Walk walk = walk_of(pass, axis);
  if (pass.reduce == Reduce::assign) {
    walk.strides.emplace_back(walk.shape.size(), 0)[axis] = 1;
    pass.counts = planner.scratch(pass.output.shape(), DType::uint32);
  }
  walk.merge();
  BuiltinLaunch kernel = kernel_for(planner, pass, axis, 256);
  kernel.file = "layout/scatter_atomic.metal";
  if (pass.reduce == Reduce::assign) {
    planner.fill(*pass.counts, 0);
    BuiltinLaunch claim = kernel;
    claim.kernel = "scatter_claim";
    claim.arguments = {*pass.counts, pass.index, Bytes::of(indexed_of(pass, axis))};
    launch_walk(planner, walk, 1, 2, std::move(claim));
  }
  kernel.kernel = "scatter_atomic";
  launch_walk(planner, walk, 1, 4, std::move(kernel));
}

Operand broadcast_number(Planner& planner, Scalar value, DType dtype, const Shape& shape) {
  const Operand element = planner.scratch({1}, dtype);
  planner.fill(element, value);
  return element.view(shape, Strides(shape.size()));
}

void divide_by_counts(Planner& planner, const Operand& sums, const Operand& counts) {
  constexpr std::uint32_t kThreads = 256;
  const std::array<std::int64_t, 2> mean{sums.size(), includes_self(planner.problem()) ? 1 : 0};
  launch(planner, {.file = "layout/scatter_mean.metal",
                   .kernel = "scatter_mean",
                   .macros = {{"RESULT", sums.dtype()}},
                   .arguments = {sums, counts, Bytes::of(mean)},
                   .groups = ceil_div(sums.size(), kThreads),
                   .threadgroup = {kThreads}});
}

void plan_scatter(Planner& planner, void (*run)(Planner&, const Pass&)) {
  const OpProblem& problem = planner.problem();
  const Operand output = at_least_1d(planner.output(0));
  const Shape shape = scattered_shape(problem);
  if (product(shape) == 0) {
    planner.copy(output, planner.input(0));
    return;
  }
  const Reduce reduce = reduce_of(problem);
  const DType dtype = accumulator_for(output.dtype(), reduce);
  const Operand sums = dtype == output.dtype() ? output : planner.scratch(output.shape(), dtype);
  planner.copy(sums, planner.input(0));

  Operand index = at_least_1d(planner.input(1));
  if (problem.op == "index_add") {
    Strides strides(shape.size());
    strides[indexed_axis(problem)] = index.strides()[0];
    index = index.view(shape, strides);
  }
  const Scalar* number = problem.inputs[2].number();
  const Operand source = number != nullptr ? broadcast_number(planner, *number, output.dtype(), shape)
                                           : planner.input(2).view(shape, at_least_1d(planner.input(2)).strides());
  if (!includes_self(problem)) {
    run(planner, {Reduce::assign, sums, broadcast_number(planner, identity_of(reduce, dtype), dtype, shape), index});
  }
  Pass pass{.reduce = reduce, .output = sums, .source = source, .index = index, .alpha = alpha_of(problem)};
  if (reduce == Reduce::mean) {
    pass.counts = planner.scratch(output.shape(), DType::uint32);
    planner.fill(*pass.counts, 0);
  }
  run(planner, pass);
  if (pass.counts) divide_by_counts(planner, sums, *pass.counts);
  if (dtype != output.dtype()) planner.copy(output, sums);
}

std::int64_t line_length(const OpProblem& problem) {
  const Shape shape = scattered_shape(problem);
  return product(shape) == 0 ? 0 : shape[indexed_axis(problem)];
}

bool supports_atomic(const OpProblem& problem) {
  const Reduce reduce = reduce_of(problem);
  const DType dtype = problem.input(0).dtype;
  const bool adds_integers = is_integer(dtype) && (reduce == Reduce::sum || reduce == Reduce::mean);
  return (reduce == Reduce::assign || size_of(dtype) <= 4 || adds_integers) &&
         line_length(problem) <= std::numeric_limits<std::uint32_t>::max();
}

/// A GPU takes lines in order only if they are short, or so many and so close together that they fill it.
bool suits_atomic(const OpProblem& problem) {
  constexpr std::int64_t kShortLine = 8;
  constexpr std::int64_t kLinesForEachUnit = 1024;
  const std::int64_t length = line_length(problem);
  if (on_cpu(problem) || length <= kShortLine) return false;
  const Shape shape = scattered_shape(problem);
  return product(shape, indexed_axis(problem) + 1) < 32 ||
         product(shape) / length < kLinesForEachUnit * compute_units(problem);
}

}  // namespace

void add_scattering_ops(Definitions& ops) {
  using Kind = OpDefinition::Input::Kind;
  const std::vector<OpVariant> variants = {
      {"atomic", [](Planner& planner) { plan_scatter(planner, run_atomic); }, supports_atomic, suits_atomic},
      {"ordered", [](Planner& planner) { plan_scatter(planner, run_ordered); }}};
  ops.push_back({"scatter",
                 {{"input"}, {"index"}, {"src", Kind::array_or_number}},
                 {{"dim", {}}, {"reduce", {}}},
                 infer_scatter,
                 variants});
  ops.push_back({"scatter_add", {{"input"}, {"index"}, {"src"}}, {{"dim", {}}}, infer_scatter, variants});
  ops.push_back({"scatter_reduce",
                 {{"input"}, {"index"}, {"src"}},
                 {{"dim", {}}, {"reduce", {}}, {"include_self", true}},
                 infer_scatter,
                 variants});
  ops.push_back({"index_add",
                 {{"input"}, {"index"}, {"source"}},
                 {{"dim", {}}, {"alpha", std::int64_t{1}}},
                 infer_index_add,
                 variants});
}

Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, const OpInput& src,
               std::optional<std::string_view> reduce, const OpOptions& options) {
  static const Op op = Op::find("scatter");
  Attributes attributes{{"dim", dim}};
  if (reduce) attributes.emplace("reduce", std::string(*reduce));
  return op({input, index, src}, attributes, options)[0];
}

Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                   const OpOptions& options) {
  static const Op op = Op::find("scatter_add");
  return op({input, index, src}, {{"dim", dim}}, options)[0];
}

Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self, const OpOptions& options) {
  static const Op op = Op::find("scatter_reduce");
  return op({input, index, src}, {{"dim", dim}, {"reduce", std::string(reduce)}, {"include_self", include_self}},
            options)[0];
}

Tensor index_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha,
                 const OpOptions& options) {
  static const Op op = Op::find("index_add");
  const Attribute factor = is_floating(alpha.dtype()) ? Attribute(alpha.as<double>()) : alpha.as<std::int64_t>();
  return op({input, index, source}, {{"dim", dim}, {"alpha", factor}}, options)[0];
}

}  // namespace metalloid::ops
