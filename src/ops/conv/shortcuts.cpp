// The variants for particular shapes: pointwise, depthwise, grouped and Winograd's.
#include "ops/conv/convolution.h"
#include "ops/matmul/product.h"
#include "ops/support/moved_axis.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

using Kind = Convolution::Kind;

bool all_are(const std::vector<std::int64_t>& values, std::int64_t value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

/// With a stride of 1, a transposed convolution is a forward one with its kernel turned and other padding.
bool slides_forward(const Convolution& conv) { return conv.kind == Kind::forward || all_are(conv.stride, 1); }

/// One spatial axis of such a convolution.
struct Axis {
  std::int64_t image = 1;
  std::int64_t result = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;
};

/// The rows' axis and the columns'. One spatial axis counts as a single row.
std::array<Axis, 2> plane_of(const Convolution& conv) {
  std::array<Axis, 2> plane;
  for (std::size_t i = 0; i < conv.axes(); ++i) {
    Axis& axis = plane.at(i + 2 - conv.axes());
    axis = {conv.image[i + 2], conv.result[i + 2], conv.weight[i + 2],
            conv.stride[i],    conv.dilation[i],   conv.padding[i]};
    if (conv.kind == Kind::transposed) axis.padding = ((axis.taps - 1) * axis.dilation) - axis.padding;
  }
  return plane;
}

std::int64_t largest_position(const std::array<Axis, 2>& plane) {
  // A strip or a tile may reach past the last row.
  const auto reach = [](const Axis& axis) {
    return ((axis.result + 8) * axis.stride) + (axis.taps * axis.dilation) + std::abs(axis.padding);
  };
  return std::max(reach(plane[0]), reach(plane[1]));
}

/// In the order of the result's memory.
Operand dense(Planner& planner, const Convolution& conv, const Operand& image) {
  return planner.contiguous(with_axis_moved(image, 1, conv.is_channels_last ? std::ssize(conv.image) - 1 : 1));
}

/// With no bias, any operand will do, as the stride tells the kernel not to read it.
std::pair<Operand, std::int64_t> bias_and_stride(Planner& planner) {
  if (!planner.problem().has_input(2)) return {planner.input(1), -1};
  const Operand bias = planner.input(2);
  return {bias, bias.strides()[0]};
}

bool supports_pointwise(const Convolution& conv) {
  const bool keeps_size = std::equal(conv.image.begin() + 2, conv.image.end(), conv.result.begin() + 2);
  return product(conv.weight, 2) == 1 && conv.groups == 1 && all_are(conv.padding, 0) &&
         (conv.kind == Kind::forward || (all_are(conv.stride, 1) && keeps_size));
}

bool suits_pointwise(const OpProblem& problem, const Convolution& conv) {
  // A GPU gathers strided pixels in passing, and its fastest products need whole 16 bytes in each row.
  const std::int64_t row = conv.is_channels_last ? conv.image[1] : product(conv.result, 2);
  return on_cpu(problem) || (all_are(conv.stride, 1) && row % 8 == 0);
}

void launch_pointwise(Planner& planner, const Convolution& conv) {
  const std::int64_t images = conv.image[0];
  const std::int64_t inputs = conv.image[1];
  const std::int64_t outputs = conv.result[1];
  const std::int64_t pixels = product(conv.result, 2);
  const Operand whole = canonical_input(planner, conv, 0);
  Layout visited = whole.layout();
  for (std::size_t i = 0; i < conv.axes(); ++i) {
    visited.shape[i + 2] = conv.result[i + 2];
    if (conv.result[i + 2] > 1) visited.strides[i + 2] *= conv.stride[i];
  }
  const Operand image = dense(planner, conv, whole.view(visited.shape, visited.strides));
  const Operand weight = planner.input(1);
  const std::size_t by_output = conv.kind == Kind::forward ? 0 : 1;
  const Operand matrix = weight.view({outputs, inputs}, {weight.strides()[by_output], weight.strides()[1 - by_output]});
  std::optional<Operand> bias;
  if (planner.problem().has_input(2)) bias = planner.input(2);

  if (conv.is_channels_last) {
    planner.call("linear", {image.view({images * pixels, inputs}), matrix, bias}, {},
                 {planner.output(0).view({images * pixels, outputs})});
    return;
  }
  if (bias) bias = bias->view({outputs, 1}, {bias->strides()[0], 0});
  planner.call("gemm", {matrix, image.view({images, inputs, pixels}), std::nullopt, bias}, {},
               {planner.output(0).view({images, outputs, pixels})});
}

/// As in kernels/conv/strips.metal.
struct StripArguments {
  std::int64_t units = 0;
  Divisor along_dense_axis;
  Divisor along_other_axis;
  Divisor strips_in_column;
  Divisor outputs_in_group;
  std::int64_t inputs_in_group = 0;
  /// Channels, rows and columns.
  std::array<std::int64_t, 3> image = {};
  std::array<std::int64_t, 3> result = {};
  std::int64_t kernel_columns = 0;
  std::array<std::int64_t, 2> dilation = {};
  std::array<std::int64_t, 2> padding = {};
  std::int64_t is_turned = 0;
  std::int64_t bias_stride = 0;
};

bool is_depthwise(const Convolution& conv) { return inputs_of(conv) == 1 && outputs_of(conv) == 1; }

/// The kernel's rows and the strides are compiled in.
bool fits_strips(const Convolution& conv) {
  return slides_forward(conv) && plane_of(conv)[0].taps <= 11 && std::ranges::max(conv.stride) <= 4;
}

/// Neighbouring channels that one thread computes.
std::int64_t strip_width(const OpProblem& problem, const Convolution& conv, const Operand& image, const Operand& out) {
  if (is_depthwise(conv) && (on_cpu(problem) || !conv.is_channels_last)) return 1;
  std::size_t bytes = conv.is_channels_last ? out.alignment() : 16;
  if (is_depthwise(conv)) bytes = std::min(bytes, image.alignment());
  auto width = std::min<std::int64_t>(static_cast<std::int64_t>(bytes / size_of(conv.dtype)), on_cpu(problem) ? 2 : 8);
  while ((is_depthwise(conv) ? conv.groups : outputs_of(conv)) % width != 0) width /= 2;
  return width;
}

void launch_strips(Planner& planner, const Convolution& conv) {
  const OpProblem& problem = planner.problem();
  const auto [y, x] = plane_of(conv);
  const Operand image = dense(planner, conv, canonical_input(planner, conv, 0));
  const Operand out = planner.output(0);
  const auto [bias, bias_stride] = bias_and_stride(planner);
  Operand weights = with_axis_moved(grouped_weights(planner, conv), 0, std::ssize(conv.weight));
  weights = planner.contiguous(with_axis_moved(weights, 0, std::ssize(conv.weight)));

  std::int64_t width = strip_width(problem, conv, image, out);
  while (weights.alignment() < width * size_of(conv.dtype)) width /= 2;
  const std::int64_t threads = threadgroup_setting(planner, on_cpu(problem) ? 256 : 128, 32, 512);
  const std::int64_t most_rows = on_cpu(problem) ? 4 / width : (width == 1 ? 8 : 4);
  // Of the lengths near the longest, the one that leaves the fewest rows over.
  const std::int64_t even_rows = ceil_div(y.result, ceil_div(y.result, most_rows));
  const bool is_plain = y.dilation == 1 && !(conv.dtype == DType::float64 && problem.software_float64);
  const std::int64_t rows = is_plain ? planner.setting("rows", even_rows, {1, 2, 4, 8}) : 1;

  // Single elements cost as much to address as to use, unless neighbouring columns share that work.
  const bool unrolls_columns = on_gpu(problem) && is_plain && width == 1 && x.dilation == 1 && x.taps * y.taps <= 9;

  const std::int64_t packs = conv.result[1] / width;
  const std::int64_t lanes = on_cpu(problem) ? 32 : 1;
  const std::int64_t along_dense_axis = ceil_div(conv.is_channels_last ? packs : x.result, lanes);
  const std::int64_t along_other_axis = conv.is_channels_last ? x.result : packs;
  const std::int64_t strips = ceil_div(y.result, rows);
  const StripArguments shape{.units = conv.result[0] * strips * along_dense_axis * along_other_axis,
                             .along_dense_axis = along_dense_axis,
                             .along_other_axis = along_other_axis,
                             .strips_in_column = strips,
                             .outputs_in_group = outputs_of(conv),
                             .inputs_in_group = inputs_of(conv),
                             .image = {conv.image[1], y.image, x.image},
                             .result = {conv.result[1], y.result, x.result},
                             .kernel_columns = x.taps,
                             .dilation = {y.dilation, x.dilation},
                             .padding = {y.padding, x.padding},
                             .is_turned = conv.kind == Kind::transposed ? 1 : 0,
                             .bias_stride = bias_stride};
  launch(planner, {.file = "conv/strips.metal",
                   .kernel = "conv_strips",
                   .macros = {{"ELEMENT", conv.dtype},
                              {"SUM", sum_type(conv.dtype)},
                              {"CHANNELS_LAST", conv.is_channels_last},
                              {"DEPTHWISE", is_depthwise(conv)},
                              {"WIDTH", width},
                              {"ROWS", rows},
                              {"KERNEL_ROWS", y.taps},
                              {"KERNEL_COLUMNS", unrolls_columns ? x.taps : 0},
                              {"STRIDE_Y", y.stride},
                              {"STRIDE_X", x.stride}},
                   .arguments = {Bytes::of(shape), image, weights, bias, out},
                   .groups = ceil_div(shape.units * lanes, threads),
                   .threadgroup = {static_cast<std::uint32_t>(threads)},
                   .largest_index = largest_position({y, x})});
}

bool suits_strips(const OpProblem& problem, const Convolution& conv) {
  if (conv.dtype == DType::float64 && problem.software_float64) return false;
  if (is_depthwise(conv)) return true;
  // With the channels last, the CPU would gather every value, and a GPU's tiles are at their best.
  if (on_cpu(problem)) return outputs_of(conv) <= (conv.is_channels_last ? 3 : 8);
  return outputs_of(conv) <= (conv.is_channels_last ? 8 : 32);
}

/// As in kernels/conv/winograd.metal.
struct WinogradArguments {
  struct Planes {
    Divisor channels;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
  };

  Planes image;
  Planes result;
  Divisor tiles;
  Divisor tiles_down;
  Divisor tiles_across;
  std::array<std::int64_t, 2> padding = {};
  std::int64_t is_turned = 0;
  std::int64_t bias_stride = 0;
};

std::int64_t winograd_tiles(const Convolution& conv) {
  return conv.result[0] * ceil_div(conv.result[2], 2) * ceil_div(conv.result[3], 2);
}

/// Its sums are in float, and the transforms round as well, which is too coarse for float64.
bool supports_winograd(const Convolution& conv) {
  return conv.weight[2] == 3 && conv.weight[3] == 3 && conv.groups == 1 && all_are(conv.stride, 1) &&
         all_are(conv.dilation, 1) && is_floating(conv.dtype) && conv.dtype != DType::float64;
}

/// The transforms move 4 times the image and the result twice over, which only many channels repay. Matrix units beat
/// it.
bool suits_winograd(const OpProblem& problem, const Convolution& conv) {
  constexpr std::int64_t kMostScratch = std::int64_t{1} << 30;
  const std::int64_t tiles = winograd_tiles(conv);
  const bool has_matrix_units = problem.half_precision || (on_gpu(problem) && conv.dtype != DType::float32);
  // The CPU gathers each tile, unless the channels are last.
  const std::int64_t on_the_cpu = conv.is_channels_last ? 128 : 512;
  const std::int64_t channels = on_cpu(problem) ? on_the_cpu : 64;
  return !has_matrix_units && std::min(conv.image[1], conv.result[1]) >= channels && tiles >= 128 &&
         tiles <= kMostScratch / (64 * (conv.image[1] + conv.result[1]));
}

void launch_winograd(Planner& planner, const Convolution& conv) {
  const auto plane = plane_of(conv);
  const auto [y, x] = plane;
  const std::int64_t inputs = conv.image[1];
  const std::int64_t outputs = conv.result[1];
  const std::int64_t tiles = winograd_tiles(conv);
  const Operand image = dense(planner, conv, canonical_input(planner, conv, 0));
  const Operand weights = weight_rows(planner, conv);
  const auto [bias, bias_stride] = bias_and_stride(planner);
  const Bytes shape = Bytes::of(WinogradArguments{.image = {inputs, y.image, x.image},
                                                  .result = {outputs, y.result, x.result},
                                                  .tiles = tiles,
                                                  .tiles_down = ceil_div(y.result, 2),
                                                  .tiles_across = ceil_div(x.result, 2),
                                                  .padding = {y.padding, x.padding},
                                                  .is_turned = conv.kind == Kind::transposed ? 1 : 0,
                                                  .bias_stride = bias_stride});
  const std::uint32_t threads = threadgroup_setting(planner, 256);
  const auto transform = [&](std::string_view name, std::int64_t count,
                             std::vector<std::variant<Operand, Bytes>> arguments) {
    launch(planner,
           {.file = "conv/winograd.metal",
            .kernel = name,
            .macros = {{"ELEMENT", conv.dtype}, {"SUM", DType::float32}, {"CHANNELS_LAST", conv.is_channels_last}},
            .arguments = std::move(arguments),
            .groups = ceil_div(count, threads),
            .threadgroup = {threads},
            .largest_index = largest_position(plane)});
  };

  const Operand by_tile =
      planner.scratch(conv.is_channels_last ? Shape{16, tiles, inputs} : Shape{16, inputs, tiles}, DType::float32);
  const Operand by_weight = planner.scratch({16, outputs, inputs}, DType::float32);
  transform("winograd_image", tiles * inputs, {shape, image, by_tile});
  transform("winograd_weights", outputs * inputs, {shape, weights, by_weight});
  const Operand products = conv.is_channels_last ? planner.call("bmm", {by_tile, with_axis_moved(by_weight, 1, 2)})[0]
                                                 : planner.call("bmm", {by_weight, by_tile})[0];
  transform("winograd_result", tiles * outputs, {shape, products, image, weights, bias, planner.output(0)});
}

constexpr std::array kShortcuts = {
    Shortcut{"pointwise", 1, 3, launch_pointwise, supports_pointwise, suits_pointwise},
    Shortcut{"depthwise", 1, 2, launch_strips,
             [](const Convolution& conv) { return is_depthwise(conv) && fits_strips(conv); }, suits_strips},
    Shortcut{"grouped", 1, 2, launch_strips,
             [](const Convolution& conv) { return conv.groups > 1 && !is_depthwise(conv) && fits_strips(conv); },
             suits_strips},
    Shortcut{"winograd", 2, 2, launch_winograd, supports_winograd, suits_winograd},
};

}  // namespace

std::span<const Shortcut> shortcuts() { return kShortcuts; }

}  // namespace metalloid::ops
