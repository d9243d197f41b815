// Products with weights in the grouped format.
#include "ops/builtin_ops.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

#include <metalloid/ops/quantize.hpp>

#include <algorithm>
#include <bit>

namespace metalloid::ops {
namespace {

enum Input : std::uint8_t { kInput, kWords, kScales, kBiases };

struct Arguments {
  std::int64_t jobs;
  Divisor vectors;
  std::int64_t rows;
  std::int64_t steps;
  std::int64_t groups;
  alignas(8) float one = 1;
};

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& input = problem.input(kInput);
  const Layout& words = problem.input(kWords);
  const std::int64_t group = problem.integer("group_size");
  const std::int64_t bits = problem.integer("bits");
  if (group != 32 && group != 64 && group != 128)
    refuse(problem, "expected a group_size of 32, 64 or 128, but got {}", group);
  if (bits != 4 && bits != 8) refuse(problem, "expected 4 or 8 bits, but got {}", bits);
  require_float32_or_less(problem, "input", input.dtype);
  require_rank(problem, "input", input, 1, tensor::kMaxRank);
  const std::int64_t inner = input.shape.back();
  if (inner % group != 0)
    refuse(problem, "expected input to end in a multiple of {}, but got {}", group, tuple_text(input.shape));
  require_dtype(problem, "w", words.dtype, DType::uint32);
  require_rank(problem, "w", words, 2, 2);
  require_shape(problem, "w", words, {words.shape[0], inner / 32 * bits});
  for (const auto& [name, index] : {std::pair{"scales", kScales}, {"biases", kBiases}}) {
    require_dtype(problem, name, problem.input(index).dtype, input.dtype);
    require_shape(problem, name, problem.input(index), {words.shape[0], inner / group});
  }
  Shape shape = input.shape;
  shape.back() = words.shape[0];
  return {{shape, input.dtype}};
}

std::int64_t count_vectors(const OpProblem& problem) {
  const Shape& shape = problem.input(kInput).shape;
  return product(shape, 0, shape.size() - 1);
}

Operand aligned_input(Planner& planner, Input index) {
  Operand input = planner.input(index);
  if (input.is_contiguous() && input.alignment() == 16) return input;
  Operand copy = planner.scratch(input.shape(), input.dtype());
  planner.copy(copy, input);
  return copy;
}

void plan_matvec(Planner& planner) {
  const OpProblem& problem = planner.problem();
  const Shape& matrix = problem.input(kWords).shape;
  if (matrix[1] == 0) return planner.fill(planner.output(0), 0);
  const std::int64_t vectors = count_vectors(problem);
  // A GPU's thread takes 16 levels of each row in a step, from as many rows as leave enough threadgroups.
  const std::int64_t bits = problem.integer("bits");
  const std::int64_t rows_for_each_unit = matrix[0] * vectors / compute_units(problem);
  const std::int64_t most_rows = rows_for_each_unit >= 64 ? 32 / bits : rows_for_each_unit >= 16 ? 4 : 2;
  const std::int64_t rows = planner.setting("rows", on_cpu(problem) ? 4 : most_rows, {1, 2, 4, 8});
  const std::int64_t words = planner.setting("words", on_cpu(problem) ? 1 : bits / 2, {1, 2, 4});
  const auto steps = static_cast<std::uint32_t>(std::clamp<std::int64_t>(matrix[1] / words, 32, 128));
  const std::uint32_t threads = threadgroup_setting(planner, on_cpu(problem) ? 32 : std::bit_floor(steps), 32, 256);
  const Arguments arguments{vectors * ceil_div(matrix[0], rows), vectors, matrix[0], matrix[1] / words,
                            problem.input(kScales).shape[1]};
  launch(planner, {.file = "quantize/matvec.metal",
                   .kernel = "quantized_matvec",
                   .macros = {{"T", problem.input(kInput).dtype},
                              {"BITS", bits},
                              {"GROUP", problem.integer("group_size")},
                              {"ROWS", rows},
                              {"WORDS", words}},
                   .arguments = {Bytes::of(arguments), aligned_input(planner, kInput), aligned_input(planner, kWords),
                                 planner.contiguous(planner.input(kScales)), planner.contiguous(planner.input(kBiases)),
                                 planner.output(0)},
                   .groups = arguments.jobs,
                   .threadgroup = {threads}});
}

/// With many vectors, expanding the weights costs little beside the product. A huge matrix goes a band at a time.
void plan_expanded(Planner& planner) {
  constexpr std::int64_t kMostExpanded = std::int64_t{1} << 26;
  const OpProblem& problem = planner.problem();
  const Operand input = planner.input(kInput);
  const Operand out = planner.output(0);
  const std::int64_t inner = input.shape().back();
  const std::int64_t rows = out.shape().back();
  if (inner == 0) return planner.fill(out, 0);
  const std::int64_t band =
      planner.setting("band", std::min(rows, ceil_div(kMostExpanded, 256 * inner) * 256), {ceil_div(rows, 3)});
  const Operand expanded = planner.scratch({band, inner}, input.dtype());
  for (std::int64_t top = 0; top < rows; top += band) {
    const std::int64_t height = std::min(band, rows - top);
    const auto rows_of = [&](Input index) {
      const Operand whole = planner.input(index);
      return whole.view({height, whole.shape()[1]}, whole.strides(), top * whole.strides()[0]);
    };
    const Operand weights = expanded.view({height, inner});
    planner.call("dequantize", {rows_of(kWords), rows_of(kScales), rows_of(kBiases)}, problem.attributes, {weights});
    Shape shape = out.shape();
    shape.back() = height;
    planner.call("linear", {input, weights}, {}, {out.view(shape, out.strides(), top)});
  }
}

}  // namespace

void add_quantized_matmul_op(Definitions& ops) {
  const auto has_few_vectors = [](const OpProblem& problem) { return count_vectors(problem) <= 8; };
  ops.push_back({.name = "quantized_matmul",
                 .inputs = {{"input"}, {"w"}, {"scales"}, {"biases"}},
                 .attributes = {{"group_size", 64}, {"bits", 4}},
                 .infer = infer,
                 .variants = {{"matvec", plan_matvec, {}, has_few_vectors}, {"expanded", plan_expanded}}});
}

Tensor quantized_matmul(const Tensor& input, const Quantized& weights, std::int64_t group_size, std::int64_t bits,
                        const OpOptions& options) {
  static const Op op = Op::find("quantized_matmul");
  return op({input, weights.words, weights.scales, weights.biases}, {{"group_size", group_size}, {"bits", bits}},
            options)[0];
}

}  // namespace metalloid::ops
