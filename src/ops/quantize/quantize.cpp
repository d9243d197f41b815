// Affine quantisation with zero points, as PyTorch's, and in groups with biases, as MLX's.
#include "ops/builtin_ops.h"
#include "ops/layout/walk.h"
#include "ops/support/checks.h"

#include <metalloid/ops/quantize.hpp>

#include <algorithm>

namespace metalloid::ops {
namespace {

bool quantizes(const OpProblem& problem) { return problem.op.starts_with("quantize"); }

bool is_per_channel(const OpProblem& problem) { return problem.op.ends_with("channel"); }

std::size_t channel_axis(const OpProblem& problem) {
  require_rank(problem, "input", problem.input(0), 1, tensor::kMaxRank);
  return axis_of(problem, problem.integer("axis"), problem.input(0).shape.size());
}

/// A scale or a zero point is a number, an array of one element, or one with an element for each channel.
DType checked_parameter(const OpProblem& problem, std::size_t index, std::string_view what) {
  if (const Scalar* number = problem.inputs[index].number()) return number->dtype();
  const Layout& layout = problem.input(index);
  if (is_per_channel(problem) && !layout.shape.empty()) {
    require_shape(problem, what, layout, {problem.input(0).shape[channel_axis(problem)]});
  } else if (product(layout.shape) != 1) {
    refuse(problem, "expected one element for {}, but got the shape {}", what, tuple_text(layout.shape));
  }
  return layout.dtype;
}

std::vector<Layout> infer_affine(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  const DType dtype = problem.dtype("dtype");
  const DType levels = quantizes(problem) ? dtype : input.dtype;
  require_float32_or_less(problem, quantizes(problem) ? "input" : "dtype", quantizes(problem) ? input.dtype : dtype);
  if (!is_integer(levels) || (size_of(levels) > 2 && (quantizes(problem) || levels != DType::int32))) {
    refuse(problem, "expected int8, uint8, int16 or uint16 for {}, but got {}", quantizes(problem) ? "dtype" : "input",
           to_string(levels));
  }
  if (is_per_channel(problem)) channel_axis(problem);
  require_real(problem, "the scale", checked_parameter(problem, 1, "the scale"));
  if (const DType given = checked_parameter(problem, 2, "the zero point"); !is_integer(given)) {
    refuse(problem, "expected an integer for the zero point, but got {}", to_string(given));
  }
  const Scalar* zero = problem.inputs[2].number();
  if (zero != nullptr && zero->astype(levels).as<double>() != zero->as<double>()) {
    refuse(problem, "expected a zero point that fits in {}, but got {}", to_string(levels), zero->as<double>());
  }
  return {{input.shape, dtype}};
}

void plan_affine(Planner& planner) {
  const OpProblem& problem = planner.problem();
  const Operand input = planner.contiguous(planner.input(0));
  const Operand output = planner.output(0);
  const Shape& shape = input.shape();
  Walk walk{{1, 1, input.size()}, {}};
  if (is_per_channel(problem)) {
    const std::size_t axis = channel_axis(problem);
    walk.shape = {product(shape, 0, axis), shape[axis], product(shape, axis + 1)};
  }
  walk.strides.push_back(tensor::row_major(walk.shape));

  BuiltinLaunch kernel{.file = "quantize/affine.metal",
                       .kernel = quantizes(problem) ? "quantize_affine" : "dequantize_affine",
                       .macros = {{"ELEMENT", (quantizes(problem) ? input : output).dtype()},
                                  {"LEVEL", (quantizes(problem) ? output : input).dtype()}},
                       .arguments = {output, input},
                       .threadgroup = {threadgroup_setting(planner, 256)}};
  for (const std::size_t index : {1, 2}) {
    const DType dtype = index == 1 ? DType::float32 : DType::int32;
    const Scalar* number = problem.inputs[index].number();
    if (number != nullptr) {
      kernel.arguments.emplace_back(bytes_of(number->astype(dtype)));
    } else {
      kernel.arguments.emplace_back(planner.contiguous(planner.input(index), dtype));
    }
    walk.strides.push_back({0, number == nullptr && product(problem.input(index).shape) > 1 ? 1 : 0, 0});
  }
  walk.merge();

  const std::int64_t most = std::min(widest_word(problem, {input}), widest_word(problem, {output}));
  const std::int64_t width = on_cpu(problem) ? 1 : walk.pack_width(most, {0});
  walk.pack(width, {0});
  kernel.macros.emplace("WIDTH", width);
  launch_walk(planner, walk, width > 2 ? 2 : 4, 4, std::move(kernel));
}

struct Grouping {
  std::int64_t size;
  std::int64_t bits;
};

Grouping grouping_of(const OpProblem& problem) {
  const Grouping grouping{problem.integer("group_size"), problem.integer("bits")};
  if (grouping.size != 32 && grouping.size != 64 && grouping.size != 128) {
    refuse(problem, "expected 32, 64 or 128 for group_size, but got {}", grouping.size);
  }
  if (grouping.bits != 4 && grouping.bits != 8) refuse(problem, "expected 4 or 8 bits, but got {}", grouping.bits);
  return grouping;
}

/// The shape of `w`, with its last axis counted in groups. `in_group` of its elements make one.
Shape shape_in_groups(const OpProblem& problem, std::int64_t in_group) {
  require_rank(problem, "w", problem.input(0), 1, tensor::kMaxRank);
  Shape shape = problem.input(0).shape;
  if (shape.back() % in_group != 0) {
    refuse(problem, "expected the last dimension of w to be a multiple of {}, but got the shape {}", in_group,
           tuple_text(shape));
  }
  shape.back() /= in_group;
  return shape;
}

Shape widened(Shape shape, std::int64_t factor) {
  shape.back() *= factor;
  return shape;
}

std::vector<Layout> infer_quantize(const OpProblem& problem) {
  const auto [size, bits] = grouping_of(problem);
  const DType dtype = problem.input(0).dtype;
  require_float32_or_less(problem, "w", dtype);
  const Shape groups = shape_in_groups(problem, size);
  return {{widened(groups, size * bits / 32), DType::uint32}, {groups, dtype}, {groups, dtype}};
}

std::vector<Layout> infer_dequantize(const OpProblem& problem) {
  const auto [size, bits] = grouping_of(problem);
  const Layout& scales = problem.input(1);
  require_dtype(problem, "w", problem.input(0).dtype, DType::uint32);
  require_float32_or_less(problem, "scales", scales.dtype);
  require_dtype(problem, "biases", problem.input(2).dtype, scales.dtype);
  const Shape groups = shape_in_groups(problem, size * bits / 32);
  require_shape(problem, "scales", scales, groups);
  require_shape(problem, "biases", problem.input(2), groups);
  return {{widened(groups, size), scales.dtype}};
}

void plan_grouped(Planner& planner) {
  const OpProblem& problem = planner.problem();
  const auto [size, bits] = grouping_of(problem);
  const Operand elements = quantizes(problem) ? planner.contiguous(planner.input(0)) : planner.output(0);
  const std::int64_t octets = elements.size() / 8;
  const std::uint32_t threads = threadgroup_setting(planner, 256);
  const auto packed = [&](std::size_t index) {
    return quantizes(problem) ? planner.output(index) : planner.contiguous(planner.input(index));
  };
  launch(planner, {.file = "quantize/grouped.metal",
                   .kernel = quantizes(problem) ? "quantize_grouped" : "dequantize_grouped",
                   .macros = {{"ELEMENT", elements.dtype()},
                              {"BITS", bits},
                              {"GROUP", size},
                              {"ALIGNMENT", elements.alignment() == 16 ? 16 : element_bytes(elements)}},
                   .arguments = {packed(0), packed(1), packed(2), elements, Bytes::of(octets)},
                   .groups = ceil_div(octets, threads),
                   .threadgroup = {threads}});
}

}  // namespace

void add_quantizing_ops(Definitions& ops) {
  constexpr auto kEither = OpDefinition::Input::Kind::array_or_number;
  for (const std::string verb : {"quantize", "dequantize"}) {
    const std::optional<Attribute> dtype = verb == "quantize" ? std::nullopt : std::optional<Attribute>(DType::float32);
    ops.push_back({verb + "_per_tensor",
                   {{"input"}, {"scale", kEither}, {"zero_point", kEither}},
                   {{"dtype", dtype}},
                   infer_affine,
                   {{"direct", plan_affine}}});
    ops.push_back({verb + "_per_channel",
                   {{"input"}, {"scales", kEither}, {"zero_points", kEither}},
                   {{"axis", {}}, {"dtype", dtype}},
                   infer_affine,
                   {{"direct", plan_affine}}});
  }
  const decltype(OpDefinition::attributes) grouping = {{"group_size", std::int64_t{64}}, {"bits", std::int64_t{4}}};
  ops.push_back({"quantize", {{"w"}}, grouping, infer_quantize, {{"direct", plan_grouped}}});
  ops.push_back(
      {"dequantize", {{"w"}, {"scales"}, {"biases"}}, grouping, infer_dequantize, {{"direct", plan_grouped}}});
}

Tensor quantize_per_tensor(const Tensor& input, const OpInput& scale, const OpInput& zero_point, DType dtype,
                           const OpOptions& options) {
  static const Op op = Op::find("quantize_per_tensor");
  return op({input, scale, zero_point}, {{"dtype", dtype}}, options)[0];
}

Tensor quantize_per_channel(const Tensor& input, const OpInput& scales, const OpInput& zero_points, std::int64_t axis,
                            DType dtype, const OpOptions& options) {
  static const Op op = Op::find("quantize_per_channel");
  return op({input, scales, zero_points}, {{"axis", axis}, {"dtype", dtype}}, options)[0];
}

Tensor dequantize_per_tensor(const Tensor& input, const OpInput& scale, const OpInput& zero_point, DType dtype,
                             const OpOptions& options) {
  static const Op op = Op::find("dequantize_per_tensor");
  return op({input, scale, zero_point}, {{"dtype", dtype}}, options)[0];
}

Tensor dequantize_per_channel(const Tensor& input, const OpInput& scales, const OpInput& zero_points, std::int64_t axis,
                              DType dtype, const OpOptions& options) {
  static const Op op = Op::find("dequantize_per_channel");
  return op({input, scales, zero_points}, {{"axis", axis}, {"dtype", dtype}}, options)[0];
}

Quantized quantize(const Tensor& w, std::int64_t group_size, std::int64_t bits, const OpOptions& options) {
  static const Op op = Op::find("quantize");
  const std::vector<Tensor> outputs = op({w}, {{"group_size", group_size}, {"bits", bits}}, options);
  return {outputs[0], outputs[1], outputs[2]};
}

Tensor dequantize(const Quantized& weights, std::int64_t group_size, std::int64_t bits, const OpOptions& options) {
  static const Op op = Op::find("dequantize");
  return op({weights.words, weights.scales, weights.biases}, {{"group_size", group_size}, {"bits", bits}}, options)[0];
}

}  // namespace metalloid::ops
