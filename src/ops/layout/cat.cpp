// cat and stack.
#include "ops/builtin_ops.h"
#include "ops/layout/walk.h"
#include "ops/support/checks.h"

#include <metalloid/ops/layout.hpp>

#include <algorithm>

namespace metalloid::ops {
namespace {

// As in kernels/layout/cat.metal. Metal binds 31 buffers.
constexpr std::size_t kPartsInLaunch = 24;

struct Part {
  Divisor columns;
  std::int64_t size = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t first_column = 0;
};

struct Parts {
  Divisor count;
  std::int64_t output_columns = 0;
  std::array<Part, kPartsInLaunch> parts = {};
};

/// An input, as a matrix whose rows are the positions before the joined axis.
struct Matrix {
  Operand operand;
  Part part;
};

DType common_type(const OpProblem& problem) {
  DType dtype = problem.input(0).dtype;
  for (std::size_t i = 1; i < problem.inputs.size(); ++i) dtype = promote(problem, dtype, problem.input(i).dtype);
  return dtype;
}

std::vector<Layout> infer_cat(const OpProblem& problem) {
  std::optional<Shape> shape;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const Shape& next = problem.input(i).shape;
    require_rank(problem, "each tensor", problem.input(i), 1, tensor::kMaxRank);
    // PyTorch lets this one join any other.
    if (next == Shape{0}) continue;
    if (!shape) {
      shape = next;
      (*shape)[axis_of(problem, problem.integer("dim"), next.size())] = 0;
    }
    const std::size_t axis = axis_of(problem, problem.integer("dim"), shape->size());
    Shape expected = *shape;
    if (next.size() > axis) expected[axis] = next[axis];
    if (next != expected) {
      refuse(problem, "expected tensors that differ only in dimension {}, such as {}, but tensor {} has the shape {}",
             axis, tuple_text(expected), i, tuple_text(next));
    }
    (*shape)[axis] = tensor::checked_size(problem.op, {(*shape)[axis] + next[axis]}, DType::uint8);
  }
  return {{shape.value_or(Shape{0}), common_type(problem)}};
}

std::vector<Layout> infer_stack(const OpProblem& problem) {
  Shape shape = problem.input(0).shape;
  for (std::size_t i = 1; i < problem.inputs.size(); ++i) {
    require_shape(problem, fmt::format("tensor {}", i), problem.input(i), shape);
  }
  const std::size_t axis = axis_of(problem, problem.integer("dim"), shape.size() + 1);
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), std::ssize(problem.inputs));
  return {{shape, common_type(problem)}};
}

/// The one stride that walks these axes, if there is one.
std::optional<std::int64_t> single_stride(const Operand& operand, std::size_t first, std::size_t last) {
  Shape shape(operand.shape().data() + first, operand.shape().data() + last);
  Strides strides(operand.strides().data() + first, operand.strides().data() + last);
  merge_axes(shape, {&strides});
  return shape.size() == 1 ? std::optional(strides[0]) : std::nullopt;
}

/// Whether an input is better copied along with others than by a launch that suits it alone.
bool is_worth_batching(const OpProblem& problem, const Part& part) {
  constexpr std::int64_t kSmallOnCpu = 1 << 10;
  constexpr std::int64_t kSmallOnGpu = 1 << 18;
  return on_cpu(problem) ? part.size <= kSmallOnCpu : part.size <= kSmallOnGpu || part.column_stride == 1;
}

/// The matrices are in order of falling size.
void launch_batch(Planner& planner, std::span<const Matrix> batch, std::int64_t rows) {
  const Operand output = planner.output(0);
  Parts parts{.count = std::ssize(batch), .output_columns = output.size() / rows};
  std::vector<Operand> operands{output};
  std::int64_t offsets = parts.output_columns;
  for (const auto& [operand, part] : batch) {
    operands.push_back(operand);
    offsets |= part.columns.value | part.row_stride | part.first_column | (part.column_stride == 1 ? 0 : 1);
  }
  offsets |= widest_word(planner.problem(), operands);
  const std::int64_t width = offsets & -offsets;

  parts.output_columns /= width;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Part& part = batch[i].part;
    parts.parts.at(i) = {part.columns.value / width, part.size / width, part.row_stride / width, part.column_stride,
                         part.first_column / width};
  }
  const std::int64_t bytes = width * element_bytes(output);
  const std::int64_t run = on_cpu(planner.problem()) ? 1 : std::min<std::int64_t>(8, 32 / bytes);
  const std::uint32_t threads = threadgroup_setting(planner, on_cpu(planner.problem()) ? 64 : 256);
  BuiltinLaunch kernel{.file = "layout/cat.metal",
                       .kernel = "cat",
                       .macros = {{"ELEMENT", word_of(bytes)}, {"RUN", run}},
                       .arguments = {output, Bytes::of(parts)},
                       .groups = std::ssize(batch) * ceil_div(parts.parts[0].size, run * threads),
                       .threadgroup = {threads}};
  for (std::size_t i = 0; i < kPartsInLaunch; ++i) kernel.arguments.emplace_back(batch[i % batch.size()].operand);
  launch(planner, std::move(kernel));
}

void plan_join(Planner& planner, bool stacks) {
  const OpProblem& problem = planner.problem();
  const Operand output = planner.output(0);
  const std::size_t axis = axis_of(problem, problem.integer("dim"), output.shape().size());
  const std::int64_t rows = product(output.shape(), 0, axis);

  std::vector<Matrix> matrices;
  std::int64_t start = 0;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    Operand input = planner.input(i);
    if (input.size() == 0) continue;
    if (stacks) {
      Layout layout = input.layout();
      layout.shape.insert(layout.shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
      layout.strides.insert(layout.strides.begin() + static_cast<std::ptrdiff_t>(axis), 0);
      input = input.view(layout.shape, layout.strides);
    }
    const auto row_stride = single_stride(input, 0, axis);
    const auto column_stride = single_stride(input, axis, input.shape().size());
    const Part part{input.size() / rows, input.size(), rows == 1 ? 0 : row_stride.value_or(0),
                    column_stride.value_or(0), start * output.strides()[axis]};
    if (row_stride && column_stride && input.dtype() == output.dtype() && is_worth_batching(problem, part)) {
      matrices.push_back({input, part});
    } else {
      planner.copy(narrowed(output, axis, start, input.shape()[axis]), input);
    }
    start += input.shape()[axis];
  }

  // Every input of a launch gets as many threadgroups as the largest needs, so their sizes must not be far apart.
  constexpr std::int64_t kAlwaysAlike = 1 << 18;
  constexpr std::int64_t kMostRatio = 8;
  std::ranges::sort(matrices, std::greater(), [](const Matrix& matrix) { return matrix.part.size; });
  for (std::span<const Matrix> rest = matrices; !rest.empty();) {
    const std::int64_t least = rest[0].part.size <= kAlwaysAlike ? 0 : rest[0].part.size / kMostRatio;
    std::size_t count = 1;
    while (count < std::min(rest.size(), kPartsInLaunch) && rest[count].part.size >= least) ++count;
    launch_batch(planner, rest.first(count), rows);
    rest = rest.subspan(count);
  }
}

}  // namespace

void add_joining_ops(Definitions& ops) {
  for (const bool stacks : {false, true}) {
    ops.push_back({.name = stacks ? "stack" : "cat",
                   .inputs = {{"tensors", OpDefinition::Input::Kind::list}},
                   .attributes = {{"dim", std::int64_t{0}}},
                   .infer = stacks ? infer_stack : infer_cat,
                   .variants = {{"batched", [stacks](Planner& planner) { plan_join(planner, stacks); }}}});
  }
}

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim, const OpOptions& options) {
  static const Op op = Op::find("cat");
  return op({tensors.begin(), tensors.end()}, {{"dim", dim}}, options)[0];
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim, const OpOptions& options) {
  static const Op op = Op::find("stack");
  return op({tensors.begin(), tensors.end()}, {{"dim", dim}}, options)[0];
}

}  // namespace metalloid::ops
