// Brings a convolution to the form that Hopper's product takes: channels last, in multiples of 16 bytes.
#include "ops/matmul/hopper.h"
#include "ops/conv/convolution.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

namespace metalloid::ops {
namespace {

constexpr std::int64_t kUnit = 8;
/// A step of the product takes this many channels, whether or not there are as many.
constexpr std::int64_t kStep = 64;

/// From (first, channels, height, width).
Operand channels_last(const Operand& operand, const Layout& layout) {
  const auto moved = [](const std::vector<std::int64_t>& axes) { return Shape{axes[0], axes[2], axes[3], axes[1]}; };
  return operand.view(moved(layout.shape), moved(layout.strides));
}

/// The operand with its first `before` pixels of each row, and all else up to `shape`, made of zeros.
Operand padded(Planner& planner, const Operand& operand, const Shape& shape, std::int64_t before = 0) {
  if (shape == operand.shape() && operand.is_contiguous() && operand.alignment() == 16) return operand.view(shape);
  Operand copy = planner.scratch(shape, operand.dtype());
  if (shape != operand.shape()) planner.fill(copy, 0);
  planner.copy(copy.view(operand.shape(), copy.strides(), before * shape[3]), operand);
  return copy;
}

HopperConvolution arrange(Planner& planner, const Convolution& conv) {
  Operand images = channels_last(planner.input(0), conv.canonical(planner.input(0).layout()));
  Operand weights = channels_last(planner.input(1), planner.input(1).layout());
  Shape image = images.shape();
  Shape weight = weights.shape();
  const auto pair = [](const std::vector<std::int64_t>& axes) {
    return std::array{axes[axes.size() - 2], axes.back()};
  };
  HopperConvolution arranged{images,
                             weights,
                             pair(conv.result),
                             pair(conv.weight),
                             pair(conv.stride),
                             pair(conv.padding),
                             pair(conv.dilation)};

  // With few channels, a whole row of the window counts as one pixel. Such pixels overlap in memory.
  const bool joins_rows = image[3] < kStep / 2 && weight[2] > 1 && conv.dilation[1] == 1;
  const std::int64_t unit =
      joins_rows && conv.stride[1] % 2 == 0 && weight[2] * image[3] > kStep / 4 ? kUnit / 2 : kUnit;
  weight[3] = image[3] = round_up(image[3], unit);
  if (joins_rows) {
    weight[2] += unit == kUnit ? 0 : weight[2] % 2;
    image[2] = std::max(image[2] + conv.padding[1], ((conv.result[3] - 1) * conv.stride[1]) + weight[2]);
    image[2] += unit == kUnit ? 0 : image[2] % 2;
  }
  images = padded(planner, images, image, joins_rows ? conv.padding[1] : 0);
  weights = padded(planner, weights, weight);
  if (joins_rows) {
    const Strides& strides = images.strides();
    // The map ends before a tap of padding, whose weights of zero would turn an infinite pixel into NaN.
    images = images.view({image[0], image[1], conv.result[3], conv.weight[3] * weight[3]},
                         {strides[0], strides[1], conv.stride[1] * strides[2], 1});
    arranged.taps[1] = arranged.stride[1] = 1;
    arranged.padding[1] = 0;
  }
  arranged.images = images;
  const std::int64_t taps = arranged.taps[0] * arranged.taps[1];
  arranged.weights = weights.view({weight[0], taps, product(weight, 1) / taps});
  return arranged;
}

}  // namespace

bool supports_hopper(const OpProblem& problem, const Convolution& conv) {
  if (conv.kind != Convolution::Kind::forward || conv.axes() != 2 || conv.groups != 1) return false;
  // The limits of a tensor map of windows.
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t reach = (conv.weight[axis + 2] - 1) * conv.dilation[axis];
    if (conv.stride[axis] > 8 || conv.padding[axis] > 100 || reach > 100) return false;
  }
  const std::int64_t pixels = conv.result[0] * product(conv.result, 2);
  return supports_hopper(
      problem,
      {.dtype = conv.dtype, .batch = {}, .m = pixels, .n = conv.result[1], .k = kStep * product(conv.weight, 1)});
}

void launch_hopper(Planner& planner, const Convolution& conv) {
  const HopperConvolution arranged = arrange(planner, conv);
  const Operand output = channels_last(planner.output(0), conv.canonical(planner.output(0).layout()));
  const Operand rows = output.is_contiguous() ? output : planner.scratch(output.shape(), conv.dtype);
  BoundProduct bound{{.dtype = conv.dtype, .batch = {}, .m = product(rows.shape(), 0, 3), .n = conv.result[1]}};
  bound.operands[kOut] = rows;
  bound.strides[kOut] = {{}, bound.n, 1};
  if (planner.problem().has_input(2)) {
    bound.operands[kBias] = planner.input(2);
    bound.strides[kBias] = {{}, 0, bound.operand(kBias).strides()[0]};
  }
  launch_hopper_windows(planner, std::move(bound), arranged);
  if (!output.is_contiguous()) planner.copy(output, rows);
}

}  // namespace metalloid::ops
