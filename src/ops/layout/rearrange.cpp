// Ops that are one strided copy for each output.
#include "ops/builtin_ops.h"
#include "ops/layout/walk.h"
#include "ops/plan.h"
#include "ops/support/checks.h"

#include <metalloid/ops/layout.hpp>

#include <algorithm>
#include <numeric>

namespace metalloid::ops {
namespace {

constexpr std::int64_t kMaxPieces = 1 << 20;

/// Elements of the input, in the row-major order of an output.
struct Piece {
  Shape output_shape;
  /// The shape in which they are walked, and the input's strides along it.
  Shape shape;
  Strides strides;
  std::int64_t offset = 0;
};

using Pieces = std::vector<Piece>;
using Rule = Pieces (*)(const OpProblem& problem, const Layout& input);

Piece whole(const Layout& input) { return {input.shape, input.shape, input.strides}; }

Piece part_of(const Layout& input, std::size_t axis, std::int64_t start, std::int64_t length, std::int64_t step = 1) {
  Piece piece = whole(input);
  piece.output_shape[axis] = piece.shape[axis] = length;
  if (length > 0) piece.offset = start * piece.strides[axis];
  if (length > 1) piece.strides[axis] *= step;
  return piece;
}

std::size_t real_axis(const OpProblem& problem, const Layout& input) {
  require_rank(problem, "input", input, 1, tensor::kMaxRank);
  return axis_of(problem, problem.integer("dim"), input.shape.size());
}

Pieces transposed(const OpProblem& problem, const Layout& input) {
  const std::size_t first = axis_of(problem, problem.integer("dim0"), input.shape.size());
  const std::size_t second = axis_of(problem, problem.integer("dim1"), input.shape.size());
  Layout result = input;
  if (first != second) {
    std::swap(result.shape[first], result.shape[second]);
    std::swap(result.strides[first], result.strides[second]);
  }
  return {whole(result)};
}

Pieces permuted(const OpProblem& problem, const Layout& input) {
  const std::vector<std::int64_t> dims = problem.integers("dims");
  std::vector<bool> seen(input.shape.size());
  Layout result;
  for (std::size_t i = 0; i < dims.size() && dims.size() == seen.size(); ++i) {
    const std::size_t axis = axis_of(problem, dims[i], seen.size());
    seen[axis] = true;
    result.shape.push_back(input.shape[axis]);
    result.strides.push_back(input.strides[axis]);
  }
  if (dims.size() != seen.size() || std::ranges::count(seen, false) != 0) {
    refuse(problem, "expected each of {} dimensions once, but got {}", seen.size(), tuple_text(dims));
  }
  return {whole(result)};
}

Pieces reshaped(const OpProblem& problem, const Layout& input) {
  const Shape given = problem.integers("shape");
  Shape shape = given;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  const std::int64_t known = tensor::checked_size(problem.op, shape, input.dtype);
  const std::int64_t size = product(input.shape);
  if (open == shape.end() ? known != size : known == 0 || size % known != 0) {
    refuse(problem, "expected one shape of {} elements, as {} has, but got {}", size, tuple_text(input.shape),
           tuple_text(given));
  }
  if (open != shape.end()) *open = size / known;
  return {{shape, input.shape, input.strides}};
}

Pieces sliced(const OpProblem& problem, const Layout& input) {
  const std::size_t axis = real_axis(problem, input);
  const std::int64_t extent = input.shape[axis];
  const std::int64_t step = problem.integer("step");
  if (step <= 0) refuse(problem, "expected a positive step, but got {}", step);
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t given = problem.has(name) ? problem.integer(name) : fallback;
    return std::clamp<std::int64_t>(given < 0 ? given + extent : given, 0, extent);
  };
  const std::int64_t start = bound("start", 0);
  const std::int64_t end = bound("end", extent);
  return {part_of(input, axis, start, end > start ? ((end - start - 1) / step) + 1 : 0, step)};
}

/// The lengths of pieces of `size`, of which the last may be short.
Shape even_lengths(std::string_view op, std::int64_t extent, std::int64_t size) {
  if (size < 0 || (size == 0 && extent != 0)) {
    throw ArgumentError(fmt::format("{}: expected a positive size, but got {}", op, size));
  }
  if (extent == 0) return {0};
  const std::int64_t count = ((extent - 1) / size) + 1;
  if (count > kMaxPieces) {
    throw ArgumentError(fmt::format("{}: expected at most {} pieces, but got {}", op, kMaxPieces, count));
  }
  Shape lengths(static_cast<std::size_t>(count), size);
  lengths.back() = extent - ((count - 1) * size);
  return lengths;
}

void check_lengths(std::int64_t extent, const Shape& lengths) {
  std::int64_t left = extent;
  for (const std::int64_t length : lengths) left = length < 0 || length > left ? -1 : left - length;
  if (left == 0) return;
  throw ArgumentError(fmt::format("split: expected sizes that add up to {}, but got {}", extent, tuple_text(lengths)));
}

Pieces split_up(const OpProblem& problem, const Layout& input) {
  const std::size_t axis = real_axis(problem, input);
  if (problem.has("split_size") == problem.has("split_sizes")) {
    refuse(problem, "expected one of 'split_size' and 'split_sizes', but got {}",
           problem.has("split_size") ? "both" : "neither");
  }
  const Shape lengths = problem.has("split_sizes")
                            ? problem.integers("split_sizes")
                            : even_lengths(problem.op, input.shape[axis], problem.integer("split_size"));
  check_lengths(input.shape[axis], lengths);
  Pieces pieces;
  std::int64_t start = 0;
  for (const std::int64_t length : lengths) {
    pieces.push_back(part_of(input, axis, start, length));
    start += length;
  }
  return pieces;
}

/// The extent of an axis that is repeated.
std::int64_t repeated_extent(const OpProblem& problem, std::int64_t extent, std::int64_t count) {
  if (count < 0) refuse(problem, "expected counts that are not negative, but got {}", count);
  return tensor::checked_size(problem.op, {extent, count}, DType::uint8);
}

void add_axis(Piece& piece, std::int64_t extent, std::int64_t stride) {
  // Leaving these out keeps the walk within the limit on axes.
  if (extent == 1) return;
  piece.shape.push_back(extent);
  piece.strides.push_back(stride);
}

Pieces tiled_by(const OpProblem& problem, Layout input, Shape counts) {
  const std::size_t rank = std::max(input.shape.size(), counts.size());
  counts.insert(counts.begin(), rank - counts.size(), 1);
  input.strides.insert(input.strides.begin(), rank - input.shape.size(), 0);
  input.shape.insert(input.shape.begin(), rank - input.shape.size(), 1);
  Piece piece;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    piece.output_shape.push_back(repeated_extent(problem, input.shape[axis], counts[axis]));
    add_axis(piece, counts[axis], 0);
    add_axis(piece, input.shape[axis], input.strides[axis]);
  }
  return {piece};
}

Pieces tiled(const OpProblem& problem, const Layout& input) {
  return tiled_by(problem, input, problem.integers("dims"));
}

Pieces repeated(const OpProblem& problem, const Layout& input) {
  const Shape counts = problem.integers("repeats");
  if (counts.size() < input.shape.size()) {
    refuse(problem, "expected a count for each dimension of {}, but got {}", tuple_text(input.shape),
           tuple_text(counts));
  }
  return tiled_by(problem, input, counts);
}

Pieces interleaved(const OpProblem& problem, const Layout& input) {
  const std::int64_t count = problem.integer("repeats");
  const std::size_t after = problem.has("dim") ? real_axis(problem, input) + 1 : input.shape.size();
  Piece piece{problem.has("dim") ? input.shape : Shape{product(input.shape)}, {}, {}};
  std::int64_t& extent = piece.output_shape[problem.has("dim") ? after - 1 : 0];
  extent = repeated_extent(problem, extent, count);
  for (std::size_t axis = 0; axis <= input.shape.size(); ++axis) {
    if (axis == after) add_axis(piece, count, 0);
    if (axis < input.shape.size()) add_axis(piece, input.shape[axis], input.strides[axis]);
  }
  return {piece};
}

OpDefinition copying_op(std::string name, decltype(OpDefinition::attributes) attributes, Rule rule) {
  const auto infer = [rule](const OpProblem& problem) {
    std::vector<Layout> outputs;
    for (Piece& piece : rule(problem, problem.input(0))) {
      outputs.push_back({std::move(piece.output_shape), problem.input(0).dtype});
    }
    return outputs;
  };
  const auto plan = [rule](Planner& planner) {
    const Operand input = planner.input(0);
    const Pieces pieces = rule(planner.problem(), input.layout());
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const Piece& piece = pieces[i];
      if (planner.output(i).size() == 0) continue;
      planner.copy(planner.output(i).view(piece.shape), input.view(piece.shape, piece.strides, piece.offset));
    }
  };
  return {std::move(name), {{"input"}}, std::move(attributes), infer, {{"copy", plan}}};
}

void plan_contiguous(Planner& planner) {
  // `Planner::input` would copy a reversed view once more.
  planner.copy(planner.output(0), *detail::PlannerState::of(planner).inputs[0]);
}

/// As `axis_of`, for the functions that return views.
std::int64_t view_axis(std::string_view op, std::int64_t dim, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(std::max<std::size_t>(rank, 1));
  if (dim < -count || dim >= count) {
    throw IndexError(fmt::format("{}: expected a dimension from {} to {}, but got {}", op, -count, count - 1, dim));
  }
  return dim < 0 ? dim + count : dim;
}

std::int64_t extent_along(std::string_view op, const Tensor& input, std::int64_t dim) {
  if (input.ndim() == 0) throw ArgumentError(fmt::format("{}: expected 1 or more dimensions, but got none", op));
  return input.shape()[view_axis(op, dim, input.ndim())];
}

/// From the last to the first.
std::vector<std::int64_t> distinct_axes(std::string_view op, const Tensor& input, const Shape& dims) {
  std::vector<std::int64_t> axes;
  for (const std::int64_t dim : dims) axes.push_back(view_axis(op, dim, input.ndim()));
  std::ranges::sort(axes, std::greater());
  if (std::ranges::adjacent_find(axes) != axes.end()) {
    throw ArgumentError(fmt::format("{}: expected each dimension at most once, but got {}", op, tuple_text(dims)));
  }
  return input.ndim() == 0 ? std::vector<std::int64_t>{} : axes;
}

}  // namespace

void add_rearranging_ops(Definitions& ops) {
  const Attribute zero = std::int64_t{0};
  const Attribute one = std::int64_t{1};
  ops.push_back(copying_op("transpose", {{"dim0", {}}, {"dim1", {}}}, transposed));
  ops.push_back(copying_op("permute", {{"dims", {}}}, permuted));
  ops.push_back(copying_op("reshape", {{"shape", {}}}, reshaped));
  ops.push_back(copying_op("slice", {{"dim", zero}, {"start", {}}, {"end", {}}, {"step", one}}, sliced));
  ops.push_back(copying_op("split", {{"split_size", {}}, {"split_sizes", {}}, {"dim", zero}}, split_up));
  ops.push_back(copying_op("tile", {{"dims", {}}}, tiled));
  ops.push_back(copying_op("repeat", {{"repeats", {}}}, repeated));
  ops.push_back(copying_op("repeat_interleave", {{"repeats", {}}, {"dim", {}}}, interleaved));
  const auto same = [](const OpProblem& problem) {
    return std::vector<Layout>{{problem.input(0).shape, problem.input(0).dtype}};
  };
  ops.push_back({"contiguous", {{"input"}}, {}, same, {{"copy", plan_contiguous}}});
}

Tensor transpose(const Tensor& input, std::int64_t dim0, std::int64_t dim1) {
  const std::int64_t first = view_axis("transpose", dim0, input.ndim());
  const std::int64_t second = view_axis("transpose", dim1, input.ndim());
  return first == second ? input : input.transpose(first, second);
}

Tensor permute(const Tensor& input, const std::vector<std::int64_t>& dims) { return input.permute(dims); }

Tensor reshape(const Tensor& input, Shape shape) { return input.reshape(std::move(shape)); }

Tensor flatten(const Tensor& input, std::int64_t start_dim, std::int64_t end_dim) {
  const std::int64_t first = view_axis("flatten", start_dim, input.ndim());
  const std::int64_t last = view_axis("flatten", end_dim, input.ndim());
  if (first > last) {
    throw ArgumentError(
        fmt::format("flatten: expected start_dim not to follow end_dim, but got {} and {}", start_dim, end_dim));
  }
  Shape shape = input.ndim() == 0 ? Shape{1} : input.shape();
  shape[first] = product(shape, first, last + 1);
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return input.reshape(shape);
}

Tensor squeeze(const Tensor& input) {
  Shape dims(input.ndim());
  std::iota(dims.begin(), dims.end(), 0);
  return squeeze(input, dims);
}

Tensor squeeze(const Tensor& input, std::int64_t dim) { return squeeze(input, Shape{dim}); }

Tensor squeeze(const Tensor& input, const std::vector<std::int64_t>& dims) {
  Tensor result = input;
  for (const std::int64_t axis : distinct_axes("squeeze", input, dims)) {
    if (input.shape()[axis] == 1) result = result.squeeze(axis);
  }
  return result;
}

Tensor unsqueeze(const Tensor& input, std::int64_t dim) {
  return input.unsqueeze(view_axis("unsqueeze", dim, input.ndim() + 1));
}

Tensor flip(const Tensor& input, const std::vector<std::int64_t>& dims) {
  Tensor result = input;
  for (const std::int64_t axis : distinct_axes("flip", input, dims)) result = result.flip(axis);
  return result;
}

std::vector<Tensor> split(const Tensor& input, std::int64_t split_size, std::int64_t dim) {
  return split(input, even_lengths("split", extent_along("split", input, dim), split_size), dim);
}

std::vector<Tensor> split(const Tensor& input, const std::vector<std::int64_t>& split_sizes, std::int64_t dim) {
  check_lengths(extent_along("split", input, dim), split_sizes);
  std::vector<Tensor> pieces;
  std::int64_t start = 0;
  for (const std::int64_t length : split_sizes) {
    pieces.push_back(input.slice(dim, start, start + length));
    start += length;
  }
  return pieces;
}

std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, std::int64_t dim) {
  const std::int64_t extent = extent_along("chunk", input, dim);
  if (chunks <= 0 || (extent == 0 && chunks > kMaxPieces)) {
    throw ArgumentError(fmt::format("chunk: expected 1 to {} chunks, but got {}", kMaxPieces, chunks));
  }
  return split(input, extent == 0 ? Shape(chunks, 0) : even_lengths("chunk", extent, ((extent - 1) / chunks) + 1), dim);
}

Tensor narrow(const Tensor& input, std::int64_t dim, std::int64_t start, std::int64_t length) {
  const std::int64_t extent = extent_along("narrow", input, dim);
  if (start < -extent || start > extent) {
    throw IndexError(fmt::format("narrow: expected a start from {} to {}, but got {}", -extent, extent, start));
  }
  if (start < 0) start += extent;
  if (length < 0 || length > extent - start) {
    throw ArgumentError(fmt::format("narrow: expected a length from 0 to {}, but got {}", extent - start, length));
  }
  return input.slice(dim, start, start + length);
}

Tensor slice(const Tensor& input, std::int64_t dim, std::optional<std::int64_t> start, std::optional<std::int64_t> end,
             std::int64_t step) {
  extent_along("slice", input, dim);
  return input.slice(dim, start, end, step);
}

Tensor contiguous(const Tensor& input, const OpOptions& options) {
  static const Op op = Op::find("contiguous");
  return input.is_contiguous() ? input : op({input}, {}, options)[0];
}

Tensor tile(const Tensor& input, const std::vector<std::int64_t>& dims, const OpOptions& options) {
  static const Op op = Op::find("tile");
  return op({input}, {{"dims", dims}}, options)[0];
}

Tensor repeat(const Tensor& input, const std::vector<std::int64_t>& repeats, const OpOptions& options) {
  static const Op op = Op::find("repeat");
  return op({input}, {{"repeats", repeats}}, options)[0];
}

Tensor repeat_interleave(const Tensor& input, std::int64_t repeats, std::optional<std::int64_t> dim,
                         const OpOptions& options) {
  static const Op op = Op::find("repeat_interleave");
  Attributes attributes{{"repeats", repeats}};
  if (dim) attributes.emplace("dim", *dim);
  return op({input}, attributes, options)[0];
}

}  // namespace metalloid::ops
