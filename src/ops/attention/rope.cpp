#include "ops/builtin_ops.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

#include <metalloid/ops/attention.hpp>

namespace metalloid::ops {
namespace {

enum Input : std::uint8_t { kInput, kOffset, kFrequencies };

/// As in kernels/attention/rope.metal.
constexpr std::int64_t kHeadsInThread = 8;

struct Arguments {
  std::int64_t threads = 0;
  Divisor pairs, positions, head_blocks;
  std::int64_t heads, depth, turned_pairs;
  std::int64_t entry_stride, head_stride, position_stride;
  std::int64_t offset, offset_stride;
  float base, scale;
};

std::int64_t turned_features(const OpProblem& problem) {
  return problem.has("dims") ? problem.integer("dims") : problem.input(kInput).shape.back();
}

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& input = problem.input(kInput);
  require_float32_or_less(problem, "input", input.dtype);
  require_rank(problem, "input", input, 2, 4);
  const std::int64_t dims = turned_features(problem);
  if (dims < 0 || dims % 2 != 0 || dims > input.shape.back()) {
    refuse(problem, "expected an even number of features to turn, up to {}, but got {}", input.shape.back(), dims);
  }
  if (!(problem.number("base") > 0)) refuse(problem, "expected a positive base, but got {}", problem.number("base"));

  const Layout* offsets = problem.inputs[kOffset].array();
  const DType offset_type = offsets != nullptr ? offsets->dtype : problem.inputs[kOffset].number()->dtype();
  if (!is_integer(offset_type)) refuse(problem, "expected integers for offset, but got {}", to_string(offset_type));
  if (offsets != nullptr && product(offsets->shape) != 1) {
    require_shape(problem, "offset", *offsets, {input.shape.size() > 2 ? input.shape[0] : 1});
  }
  if (problem.has_input(kFrequencies)) {
    require_float32_or_less(problem, "frequencies", problem.input(kFrequencies).dtype);
    require_shape(problem, "frequencies", problem.input(kFrequencies), {dims / 2});
  }
  return {{input.shape, input.dtype}};
}

void plan(Planner& planner) {
  const OpProblem& problem = planner.problem();
  Operand input = planner.input(kInput);
  if (input.strides().back() != 1) input = planner.contiguous(input);
  Shape shape = input.shape();
  Strides strides = input.strides();
  while (shape.size() < 4) {
    shape.insert(shape.end() - 2, 1);
    strides.insert(strides.end() - 2, 0);
  }
  const Scalar* offset = problem.inputs[kOffset].number();
  const bool has_frequencies = problem.has_input(kFrequencies);
  const Operand offsets = offset != nullptr ? planner.scratch({0}, DType::int32) : planner.input(kOffset);
  const Operand frequencies = has_frequencies ? planner.contiguous(planner.input(kFrequencies), DType::float32)
                                              : planner.scratch({0}, DType::float32);
  Arguments arguments{.pairs = ceil_div(shape[3], 2),
                      .positions = shape[2],
                      .head_blocks = ceil_div(shape[1], kHeadsInThread),
                      .heads = shape[1],
                      .depth = shape[3],
                      .turned_pairs = turned_features(problem) / 2,
                      .entry_stride = strides[0],
                      .head_stride = strides[1],
                      .position_stride = strides[2],
                      .offset = offset != nullptr ? offset->as<std::int64_t>() : 0,
                      .offset_stride = offsets.size() > 1 ? offsets.strides()[0] : 0,
                      .base = static_cast<float>(problem.number("base")),
                      .scale = static_cast<float>(problem.number("scale"))};
  arguments.threads = shape[0] * arguments.head_blocks.value * shape[2] * arguments.pairs.value;
  const std::uint32_t threads = threadgroup_setting(planner, 128);
  launch(planner, {.file = "attention/rope.metal",
                   .kernel = "rope",
                   .macros = {{"T", input.dtype()},
                              {"OFFSET", offsets.dtype()},
                              {"INTERLEAVED", problem.flag("interleaved")},
                              {"HAS_OFFSETS", offset == nullptr},
                              {"HAS_FREQUENCIES", has_frequencies}},
                   .arguments = {Bytes::of(arguments), input, offsets, frequencies, planner.output(0)},
                   .groups = ceil_div(arguments.threads, threads),
                   .threadgroup = {threads}});
}

}  // namespace

void add_rope_op(Definitions& ops) {
  using Kind = OpDefinition::Input::Kind;
  ops.push_back({.name = "rope",
                 .inputs = {{"input"}, {"offset", Kind::array_or_number}, {"frequencies", Kind::optional_array}},
                 .attributes = {{"dims", std::nullopt}, {"interleaved", false}, {"base", 10000.0}, {"scale", 1.0}},
                 .infer = infer,
                 .variants = {{"pairs", plan}}});
}

Tensor rope(const Tensor& input, const RopeParameters& parameters, const OpOptions& options) {
  static const Op op = Op::find("rope");
  Attributes attributes = {
      {"interleaved", parameters.interleaved}, {"base", parameters.base}, {"scale", parameters.scale}};
  if (parameters.dims) attributes["dims"] = *parameters.dims;
  return op({input, parameters.offset, parameters.frequencies}, attributes, options)[0];
}

}  // namespace metalloid::ops
