// roi_pool and roi_align, as in torchvision.ops.
#include "ops/pool/roi.h"

#include "ops/builtin_ops.h"
#include "ops/norm/channels_last.h"
#include "ops/support/checks.h"

#include <algorithm>
#include <array>

namespace metalloid::ops {
namespace {

/// Each output takes its square in samples.
constexpr std::int64_t kMostSamplingRatio = 1024;

std::vector<Layout> infer_regions(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  const Layout& boxes = problem.input(1);
  require_float32_or_less(problem, "input", input.dtype);
  require_float32_or_less(problem, "boxes", boxes.dtype);
  require_rank(problem, "input", input, 4, 4);
  require_rank(problem, "boxes", boxes, 2, 2);
  require_shape(problem, "boxes", boxes, {boxes.shape[0], 5});
  if (product(input.shape, 2) == 0) {
    refuse(problem, "expected images that are not empty, but got the shape {}", tuple_text(input.shape));
  }
  const std::vector<std::int64_t> size = problem.integers("output_size");
  if (size.empty() || size.size() > 2 || std::ranges::min(size) < 0) {
    refuse(problem, "expected output_size to be one or two numbers that are not negative, but got {}",
           tuple_text(size));
  }
  problem.number("spatial_scale");
  if (problem.has("aligned")) problem.flag("aligned");
  if (problem.has("sampling_ratio") && problem.integer("sampling_ratio") > kMostSamplingRatio) {
    refuse(problem, "expected a sampling_ratio of at most {}, but got {}", kMostSamplingRatio,
           problem.integer("sampling_ratio"));
  }
  const Shape shape = {boxes.shape[0], input.shape[1], size.front(), size.back()};
  tensor::checked_size(problem.op, shape, input.dtype);
  return {dense_layout(shape, input.dtype, is_channels_last(input))};
}

void plan_regions(Planner& planner) {
  const OpProblem& problem = planner.problem();
  Operand x = planner.input(0);
  // With no images, every box has a bad index, and nothing is read.
  if (x.size() == 0) x = planner.scratch({1}, x.dtype()).view({1, 1, 1, 1});
  const Operand boxes = planner.contiguous(planner.input(1));
  const Operand y = planner.output(0);
  const std::uint32_t threads = threadgroup_setting(planner, 256, 32, 512);
  launch(planner,
         {.file = "pool/roi.metal",
          .kernel = problem.op,
          .macros = {{"T", x.dtype()}, {"BOX", boxes.dtype()}},
          .arguments = {x, boxes, y,
                        regions_argument(problem, {problem.input(0).shape, x.dtype(), x.strides()}, y.layout())},
          .groups = ceil_div(y.size(), threads),
          .threadgroup = {threads},
          .largest_index = 2 * std::max(x.shape()[2], x.shape()[3]),
          .checks_indices = true});
}

}  // namespace

Bytes regions_argument(const OpProblem& problem, const Layout& input, const Layout& output) {
  struct Regions {
    std::int64_t outputs, images, height, width;
    Divisor channels, rows, columns;
    std::array<std::int64_t, 4> strides;
    float scale;
    std::int32_t sampling_ratio;
    std::uint32_t is_aligned, channels_last;
  };
  const std::int64_t ratio = problem.has("sampling_ratio") ? problem.integer("sampling_ratio") : 0;
  return Bytes::of(Regions{.outputs = product(output.shape),
                           .images = input.shape[0],
                           .height = input.shape[2],
                           .width = input.shape[3],
                           .channels = output.shape[1],
                           .rows = output.shape[2],
                           .columns = output.shape[3],
                           .strides = {input.strides[0], input.strides[1], input.strides[2], input.strides[3]},
                           .scale = static_cast<float>(problem.number("spatial_scale")),
                           .sampling_ratio = static_cast<std::int32_t>(std::max<std::int64_t>(ratio, 0)),
                           .is_aligned = problem.has("aligned") && problem.flag("aligned") ? 1U : 0U,
                           .channels_last = is_channels_last(output) ? 1U : 0U});
}

void add_roi_ops(Definitions& ops) {
  OpDefinition op{.name = "roi_pool",
                  .inputs = {{"input"}, {"boxes"}},
                  .attributes = {{"output_size", std::nullopt}, {"spatial_scale", 1.0}},
                  .infer = infer_regions,
                  .variants = {{"direct", plan_regions}}};
  ops.push_back(op);
  op.name = "roi_align";
  op.attributes.insert({{"sampling_ratio", std::int64_t{-1}}, {"aligned", false}});
  ops.push_back(std::move(op));
}

}  // namespace metalloid::ops
