// Ops that read through indices. All but one_hot are a gather whose indices may be broadcast.
#include "ops/builtin_ops.h"
#include "ops/layout/walk.h"
#include "ops/support/checks.h"

#include <metalloid/ops/layout.hpp>

#include <algorithm>
#include <bit>

namespace metalloid::ops {
namespace {

/// As in kernels/layout/gather.metal.
struct Indexed {
  std::int64_t extent;
  std::int64_t stride;
};

/// No index is right for an axis with no elements.
void require_elements(const OpProblem& problem, std::int64_t extent, const Layout& index) {
  if (extent != 0 || product(index.shape) == 0) return;
  throw IndexError(
      fmt::format("{}: expected no index into 0 elements, but got the shape {}", problem.op, tuple_text(index.shape)));
}

/// The strides are along `shape`, which has the output's elements in their order. The input's stride along the axis
/// that is indexed is in `indexed` alone.
void launch_gather(Planner& planner, const Operand& input, const Operand& index, const Shape& shape,
                   Strides input_strides, Strides index_strides, Indexed indexed) {
  const OpProblem& problem = planner.problem();
  const Operand output = planner.output(0);
  Walk walk{shape, {tensor::row_major(shape), std::move(input_strides), std::move(index_strides)}};
  walk.merge();
  BuiltinLaunch kernel{.file = "layout/gather.metal",
                       .kernel = "gather",
                       .macros = {{"INDEX", index.dtype()}},
                       .arguments = {output, input, index},
                       .threadgroup = {threadgroup_setting(planner, 256)},
                       .checks_indices = true};

  // kernels/tensor/pieces.h says why.
  constexpr std::int64_t kLineBytes = 64;
  const std::int64_t size = element_bytes(output);
  const std::int64_t row = walk.shape.back();
  const bool is_short = row * size > 8 && row * size <= 16 * kLineBytes;
  if (on_cpu(problem) && is_short && walk.strides[1].back() == 1 && walk.strides[2].back() == 0) {
    const auto piece = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::min(row, kLineBytes / size)));
    walk.shape.back() = 1;
    walk.merge();
    kernel.kernel = "gather_short_rows";
    kernel.macros.insert({{"ELEMENT", word_of(size)}, {"PIECE", piece}});
    kernel.arguments.insert(kernel.arguments.end(), {Bytes::of(indexed), Bytes::of(row)});
    launch_walk(planner, walk, 1, 3, std::move(kernel));
    return;
  }

  const std::int64_t width = walk.pack_width(widest_word(problem, {output, input}) | indexed.stride, {0, 1});
  walk.pack(width, {0, 1});
  walk.merge();
  indexed.stride /= width;
  // Neighbours then read from different rows of the input, and a few columns of all its rows fit in the cache.
  walk.by_slabs = walk.strides[1].back() == 1 && walk.strides[2].back() != 0;
  kernel.macros.emplace("ELEMENT", word_of(width * size));
  kernel.arguments.emplace_back(Bytes::of(indexed));
  launch_walk(planner, walk, width * size == 16 ? 2 : 4, 3, std::move(kernel));
}

Shape at_least_1d(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

std::vector<Layout> infer_gather(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  const Layout& index = problem.input(1);
  const std::size_t axis = axis_of(problem, problem.integer("dim"), input.shape.size());
  if (product(index.shape) == 0) return {{index.shape, input.dtype}};
  require_indices(problem, "index", index.dtype);
  const Shape room = at_least_1d(input.shape);
  const Shape needed = at_least_1d(index.shape);
  bool fits = room.size() == needed.size();
  for (std::size_t i = 0; fits && i < room.size(); ++i) fits = i == axis || needed[i] <= room[i];
  if (!fits) {
    refuse(problem,
           "expected an index with the dimensions of the input {}, and no larger outside dimension {}, but got {}",
           tuple_text(input.shape), axis, tuple_text(index.shape));
  }
  require_elements(problem, room[axis], index);
  return {{index.shape, input.dtype}};
}

void plan_gather(Planner& planner) {
  const Operand input = ops::at_least_1d(planner.input(0));
  const Operand index = ops::at_least_1d(planner.input(1));
  const std::size_t axis = axis_of(planner.problem(), planner.problem().integer("dim"), input.shape().size());
  Strides strides = input.strides();
  const Indexed indexed{input.shape()[axis], std::exchange(strides[axis], 0)};
  launch_gather(planner, input, index, index.shape(), strides, index.strides(), indexed);
}

std::vector<Layout> infer_index_select(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  const Layout& index = problem.input(1);
  const std::size_t axis = axis_of(problem, problem.integer("dim"), input.shape.size());
  require_indices(problem, "index", index.dtype);
  require_rank(problem, "index", index, 0, 1);
  Shape shape = input.shape;
  if (!shape.empty()) {
    require_elements(problem, shape[axis], index);
    shape[axis] = product(index.shape);
  } else if (product(index.shape) != 1) {
    refuse(problem, "expected one index for an input with no dimensions, but got {}", product(index.shape));
  }
  return {{shape, input.dtype}};
}

void plan_index_select(Planner& planner) {
  const Operand input = ops::at_least_1d(planner.input(0));
  const Operand index = ops::at_least_1d(planner.input(1));
  const std::size_t axis = axis_of(planner.problem(), planner.problem().integer("dim"), input.shape().size());
  Strides strides = input.strides();
  const Indexed indexed{input.shape()[axis], std::exchange(strides[axis], 0)};
  Strides index_strides(strides.size());
  index_strides[axis] = index.strides()[0];
  launch_gather(planner, input, index, at_least_1d(planner.output(0).shape()), strides, index_strides, indexed);
}

std::vector<Layout> infer_embedding(const OpProblem& problem) {
  const Layout& index = problem.input(0);
  const Layout& weight = problem.input(1);
  require_indices(problem, "input", index.dtype);
  require_rank(problem, "weight", weight, 2, 2);
  const std::int64_t rows = weight.shape[0];
  require_elements(problem, rows, index);
  if (problem.has("padding_idx")) {
    const std::int64_t row = problem.integer("padding_idx");
    if (row < -rows || row >= rows) {
      throw IndexError(
          fmt::format("{}: expected padding_idx from {} to {}, but got {}", problem.op, -rows, rows - 1, row));
    }
  }
  Shape shape = index.shape;
  shape.push_back(weight.shape[1]);
  return {{shape, weight.dtype}};
}

/// The strides of a walk that has one more axis, at the end.
Strides with_last(Strides strides, std::int64_t stride) {
  strides.push_back(stride);
  return strides;
}

void plan_embedding(Planner& planner) {
  const Operand index = planner.input(0);
  const Operand weight = planner.input(1);
  launch_gather(planner, weight, index, planner.output(0).shape(),
                with_last(Strides(index.shape().size()), weight.strides()[1]), with_last(index.strides(), 0),
                {weight.shape()[0], weight.strides()[0]});
}

std::vector<Layout> infer_one_hot(const OpProblem& problem) {
  require_indices(problem, "tensor", problem.input(0).dtype);
  const std::int64_t classes = problem.integer("num_classes");
  if (classes <= 0) refuse(problem, "expected a positive num_classes, but got {}", classes);
  return {{with_last(problem.input(0).shape, classes), DType::int64}};
}

void plan_one_hot(Planner& planner) {
  const Operand index = planner.input(0);
  const Operand output = planner.output(0);
  Walk walk{output.shape(),
            {output.strides(), with_last(Strides(index.shape().size()), 1), with_last(index.strides(), 0)}};
  walk.merge();
  launch_walk(planner, walk, 4, 2,
              {.file = "layout/gather.metal",
               .kernel = "one_hot",
               .macros = {{"ELEMENT", DType::int64}, {"INDEX", index.dtype()}},
               .arguments = {output, index, Bytes::of(Indexed{output.shape().back(), 0})},
               .threadgroup = {threadgroup_setting(planner, 256)},
               .checks_indices = true});
}

}  // namespace

void add_gathering_ops(Definitions& ops) {
  ops.push_back({"gather", {{"input"}, {"index"}}, {{"dim", {}}}, infer_gather, {{"direct", plan_gather}}});
  ops.push_back(
      {"index_select", {{"input"}, {"index"}}, {{"dim", {}}}, infer_index_select, {{"direct", plan_index_select}}});
  ops.push_back(
      {"embedding", {{"input"}, {"weight"}}, {{"padding_idx", {}}}, infer_embedding, {{"direct", plan_embedding}}});
  ops.push_back({"one_hot", {{"tensor"}}, {{"num_classes", {}}}, infer_one_hot, {{"direct", plan_one_hot}}});
}

Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index, const OpOptions& options) {
  static const Op op = Op::find("gather");
  return op({input, index}, {{"dim", dim}}, options)[0];
}

Tensor index_select(const Tensor& input, std::int64_t dim, const Tensor& index, const OpOptions& options) {
  static const Op op = Op::find("index_select");
  return op({input, index}, {{"dim", dim}}, options)[0];
}

Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<std::int64_t> padding_idx,
                 const OpOptions& options) {
  static const Op op = Op::find("embedding");
  return op({input, weight}, padding_idx ? Attributes{{"padding_idx", *padding_idx}} : Attributes{}, options)[0];
}

Tensor one_hot(const Tensor& tensor, std::int64_t num_classes, const OpOptions& options) {
  static const Op op = Op::find("one_hot");
  if (num_classes == -1 && tensor.size() != 0) {
    const std::int64_t largest = std::ranges::max(tensor.to_vector<std::int64_t>());
    num_classes = std::clamp<std::int64_t>(largest, 0, std::numeric_limits<std::int64_t>::max() - 1) + 1;
  }
  return op({tensor}, {{"num_classes", num_classes}}, options)[0];
}

}  // namespace metalloid::ops
