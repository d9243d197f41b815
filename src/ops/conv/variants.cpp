// The host's side of kernels/conv.
#include "ops/conv/convolution.h"
#include "ops/matmul/tiles.h"
#include "ops/support/checks.h"
#include "ops/support/moved_axis.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

using Kind = Convolution::Kind;

struct WindowArguments {
  struct Axis {
    Divisor pixels;
    Divisor taps;
    Divisor stride;
    std::int64_t dilation = 0;
    std::int64_t padding = 0;
    std::int64_t image_extent = 0;
    std::int64_t image_stride = 0;
  };

  Divisor channels;
  std::int64_t batch_stride = 0;
  std::int64_t channel_stride = 0;
  std::array<Axis, 3> axes = {};
};

struct DirectArguments {
  std::int64_t elements = 0;
  Divisor pixels;
  Divisor channels;
  Divisor channels_in_group;
  std::int64_t kernel_places = 0;
  std::int64_t bias_stride = 0;
};

/// A launch with the window's macros, and the window as its one argument.
BuiltinLaunch window_launch(const Convolution& conv, const Operand& image, std::string_view file,
                            std::string_view kernel) {
  WindowArguments window{inputs_of(conv), image.strides()[0], image.strides()[1]};
  std::int64_t largest = 0;
  for (std::size_t i = 0; i < conv.axes(); ++i) {
    window.axes.at(i) = {.pixels = conv.result[i + 2],
                         .taps = conv.weight[i + 2],
                         .stride = conv.stride[i],
                         .dilation = conv.dilation[i],
                         .padding = conv.padding[i],
                         .image_extent = conv.image[i + 2],
                         .image_stride = image.strides()[i + 2]};
    const std::int64_t steps = (conv.kind == Kind::transposed ? conv.image : conv.result)[i + 2];
    largest = std::max(largest, (steps * conv.stride[i]) + (conv.weight[i + 2] * conv.dilation[i]) + conv.padding[i]);
  }
  return {.file = file,
          .kernel = kernel,
          .macros = {{"AXES", conv.axes()},
                     {"CHANNELS_LAST", conv.is_channels_last},
                     {"TRANSPOSED", conv.kind == Kind::transposed}},
          .arguments = {Bytes::of(window)},
          .threadgroup = {},
          .largest_index = largest};
}

/// One product for each group, and without channels last also for each image.
BoundProduct forward_product(Planner& planner, const Convolution& conv, const Operand& image) {
  const std::int64_t outputs = outputs_of(conv);
  const std::int64_t taps = taps_of(conv);
  const std::int64_t pixels = product(conv.result, 2);
  const std::int64_t group_stride = inputs_of(conv) * image.strides()[1];
  std::optional<Operand> bias;
  if (planner.problem().has_input(2)) bias = planner.input(2);
  const std::int64_t bias_stride = bias ? bias->strides()[0] : 0;

  BoundProduct bound{
      {.dtype = conv.dtype, .batch = {conv.result[0], conv.groups}, .m = outputs, .n = pixels, .k = taps}};
  bound.operands = {weight_rows(planner, conv), image, std::nullopt, bias, planner.output(0)};
  bound.strides[kA] = {{0, outputs * taps}, taps, 1};
  bound.strides[kB] = {{image.strides()[0], group_stride}};
  bound.strides[kBias] = {{0, outputs * bias_stride}, bias_stride, 0};
  bound.strides[kOut] = {{conv.result[1] * pixels, outputs * pixels}, pixels, 1};
  if (conv.is_channels_last) {
    bound.n *= std::exchange(bound.batch[0], 1);
    bound.strides[kOut] = {{0, outputs}, 1, conv.result[1]};
    transpose(bound);
  }
  return bound;
}

/// One product for each group: the result's gradient, with a row for each channel, times the window.
BoundProduct weight_gradient_product(Planner& planner, const Convolution& conv, const Operand& image) {
  const std::int64_t outputs = outputs_of(conv);
  const std::int64_t taps = taps_of(conv);
  const std::int64_t pixels = conv.result[0] * product(conv.result, 2);
  const Operand gradient = canonical_input(planner, conv, 1);
  const Operand rows =
      planner.contiguous(with_axis_moved(gradient, 1, conv.is_channels_last ? std::ssize(conv.result) - 1 : 0));

  BoundProduct bound{{.dtype = conv.dtype, .batch = {conv.groups}, .m = outputs, .n = taps, .k = pixels}};
  bound.operands = {rows, image, std::nullopt, std::nullopt, planner.output(0)};
  bound.strides[kA] = conv.is_channels_last ? MatrixStrides{{outputs}, 1, conv.result[1]}
                                            : MatrixStrides{{outputs * pixels}, pixels, 1};
  bound.strides[kB] = {{inputs_of(conv) * image.strides()[1]}};
  bound.strides[kOut] = {{outputs * taps}, taps, 1};
  return bound;
}

void launch_implicit_gemm(Planner& planner, const Convolution& conv, TileUnit unit) {
  const OpProblem& problem = planner.problem();
  const bool is_gradient = conv.kind == Kind::weight_gradient;
  const Operand image = canonical_input(planner, conv, 0);
  const BoundProduct bound =
      is_gradient ? weight_gradient_product(planner, conv, image) : forward_product(planner, conv, image);

  const std::int64_t full = tile_pack_width(problem, conv.dtype, unit);
  const Operand by_pixel = with_axis_moved(image, 1, std::ssize(conv.image) - 1);
  const bool has_packs = conv.is_channels_last && image.strides()[1] == 1 &&
                         std::ranges::count(by_pixel.strides(), 1) == 1 &&
                         pack_width(by_pixel, inputs_of(conv)) >= full;
  const SourceForm window{.along_inner = conv.is_channels_last != is_gradient, .width = has_packs ? full : 1};
  BuiltinLaunch kernel = window_launch(conv, image, "conv/implicit_gemm.metal", "conv_tiles");
  kernel.macros.emplace("WEIGHT_GRADIENT", is_gradient);
  if (conv.is_channels_last && !is_gradient) {
    launch_tiles(planner, bound, unit, window, matrix_form(problem, bound, kB, unit), std::move(kernel));
  } else {
    launch_tiles(planner, bound, unit, matrix_form(problem, bound, kA, unit), window, std::move(kernel));
  }
}

void launch_direct_weight_gradient(Planner& planner, const Convolution& conv) {
  constexpr std::int64_t kLongestSum = 1 << 17;
  const Operand image = canonical_input(planner, conv, 0);
  const BoundProduct bound = weight_gradient_product(planner, conv, image);
  const std::uint32_t threads = threadgroup_setting(planner, 128);
  ProductKernel kernel{
      .launch = window_launch(conv, image, "conv/direct_weight_gradient.metal", "conv_direct_weight_gradient"),
      .jobs_in_group = threads / 32,
      .parts = ceil_div(bound.k, kLongestSum),
      .part_step = 32};
  kernel.launch.threadgroup = {threads};
  kernel.parts = split_setting(planner, bound, kernel, 64 * compute_units(planner.problem()), 1024);
  launch_product(planner, bound, std::move(kernel));
}

void launch_direct(Planner& planner, const Convolution& conv) {
  if (conv.kind == Kind::weight_gradient) return launch_direct_weight_gradient(planner, conv);
  const Operand image = canonical_input(planner, conv, 0);
  const Operand weights = weight_rows(planner, conv);
  const bool has_bias = planner.problem().has_input(2);
  const Operand bias = has_bias ? planner.input(2) : weights;
  const DirectArguments shape{.elements = product(conv.result),
                              .pixels = product(conv.result, 2),
                              .channels = conv.result[1],
                              .channels_in_group = outputs_of(conv),
                              .kernel_places = product(conv.weight, 2),
                              .bias_stride = has_bias ? bias.strides()[0] : -1};
  const std::uint32_t threads = threadgroup_setting(planner, 256);
  BuiltinLaunch kernel = window_launch(conv, image, "conv/direct.metal", "conv_direct");
  kernel.macros.insert({{"ELEMENT", conv.dtype}, {"SUM", sum_type(conv.dtype)}});
  kernel.arguments = {Bytes::of(shape), kernel.arguments[0], image, weights, bias, planner.output(0)};
  kernel.groups = ceil_div(shape.elements, threads);
  kernel.threadgroup = {threads};
  launch(planner, std::move(kernel));
}

/// Otherwise most of each tile would be padding, as with a depthwise convolution.
bool fills_tiles(const Convolution& conv) {
  if (conv.kind == Kind::weight_gradient) return outputs_of(conv) >= 4 && outputs_of(conv) * taps_of(conv) >= 128;
  return outputs_of(conv) >= 4 && product(conv.result, 2) * (conv.is_channels_last ? conv.result[0] : 1) >= 4;
}

}  // namespace

Operand canonical_input(Planner& planner, const Convolution& conv, std::size_t index) {
  const Operand input = planner.input(index);
  Layout layout = conv.canonical(input.layout());
  return input.view(std::move(layout.shape), std::move(layout.strides));
}

Operand grouped_weights(Planner& planner, const Convolution& conv) {
  const Operand weight = planner.input(1);
  Shape shape = weight.shape();
  Strides strides = weight.strides();
  shape[0] /= conv.groups;
  strides.insert(strides.begin(), strides[0] * shape[0]);
  shape.insert(shape.begin(), conv.groups);
  return with_axis_moved(weight.view(shape, strides), 1, conv.kind == Kind::transposed ? 2 : 1);
}

Operand weight_rows(Planner& planner, const Convolution& conv) {
  return planner.contiguous(
      with_axis_moved(grouped_weights(planner, conv), 2, conv.is_channels_last ? std::ssize(conv.weight) : 2));
}

std::vector<OpVariant> convolution_variants(const ConvolutionReader& read, std::size_t axes) {
  const auto planning = [&read](const std::function<void(Planner&, const Convolution&)>& launcher) {
    return [read, launcher](Planner& planner) {
      const Convolution conv = read(planner.problem());
      if (product(conv.image) == 0 || product(conv.result) == 0) return planner.fill(planner.output(0), 0);
      return launcher(planner, conv);
    };
  };
  const auto implicit_gemm = [&](const char* name, TileUnit unit) {
    const auto supports = [unit](const OpProblem& problem) {
      return supports_tiles(problem, problem.outputs[0].dtype, unit);
    };
    const auto suits = [read, unit](const OpProblem& problem) {
      return (unit == TileUnit::registers || prefers_simdgroup_matrix(problem, problem.outputs[0].dtype)) &&
             fills_tiles(read(problem));
    };
    const auto launcher = [unit](Planner& planner, const Convolution& conv) {
      launch_implicit_gemm(planner, conv, unit);
    };
    return OpVariant{name, planning(launcher), supports, suits};
  };
  std::vector<OpVariant> variants;
  for (const Shortcut& shortcut : shortcuts()) {
    if (axes < shortcut.least_axes || axes > shortcut.most_axes) continue;
    const auto supports = [read, shortcut](const OpProblem& problem) {
      const Convolution conv = read(problem);
      return conv.axes() >= shortcut.least_axes && conv.axes() <= shortcut.most_axes && shortcut.supports(conv);
    };
    variants.push_back({shortcut.name, planning(shortcut.launch), supports,
                        [read, shortcut](const OpProblem& problem) { return shortcut.suits(problem, read(problem)); }});
  }
  variants.insert(variants.end(),
                  {{"hopper", planning(launch_hopper),
                    [read](const OpProblem& problem) { return supports_hopper(problem, read(problem)); },
                    [read](const OpProblem& problem) { return fills_tiles(read(problem)); }},
                   implicit_gemm("implicit_gemm_simdgroup", TileUnit::simdgroup_matrix),
                   implicit_gemm("implicit_gemm", TileUnit::registers),
                   {"direct", planning(launch_direct)}});
  return variants;
}

}  // namespace metalloid::ops
