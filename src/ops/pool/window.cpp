#include "ops/pool/window.h"

#include "ops/support/checks.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace metalloid::ops {
namespace {

constexpr std::int64_t kLargestAttribute = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t kLargestProduct = std::int64_t{1} << 61;

/// An attribute with one number for each axis, or one for all. If it is absent, `values` stay as they are.
void read_extents(const OpProblem& problem, std::string_view name, std::size_t axes, std::int64_t least,
                  Window::Extents& values) {
  if (!problem.has(name)) return;
  const std::vector<std::int64_t> given = problem.integers(name);
  if (given.empty() && name == "stride") return;
  if (given.size() != 1 && given.size() != axes) {
    refuse(problem, "expected {} to be one number, or one for each of {} axes, but got {}", name, axes,
           tuple_text(given));
  }
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const std::int64_t value = given[axis % given.size()];
    if (value < least || value > kLargestAttribute) {
      refuse(problem, "expected {} from {} to {}, but got {}", name, least, kLargestAttribute, tuple_text(given));
    }
    values[values.size() - axes + axis] = value;
  }
}

void place_adaptive(const OpProblem& problem, std::size_t axes, Window& window) {
  read_extents(problem, "output_size", axes, -1, window.output);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t input = window.input[axis];
    std::int64_t& output = window.output[axis];
    if (output < 0) output = input;
    if (output == 0) continue;
    window.stride[axis] = std::max<std::int64_t>(input / output, 1);
    window.kernel[axis] = ceil_div(input + output - std::gcd(input, output), output);
    window.is_adaptive = window.is_adaptive || input % output != 0;
  }
  for (std::size_t axis = 0; axis < 3 && window.is_adaptive; ++axis) {
    if (window.output[axis] > kLargestProduct / window.input[axis]) {
      refuse(problem, "expected extents whose product is under 2^61, but got {} and {}", window.input[axis],
             window.output[axis]);
    }
  }
}

void place_sliding(const OpProblem& problem, std::size_t axes, Window& window) {
  problem.integers("kernel_size");
  read_extents(problem, "kernel_size", axes, 1, window.kernel);
  window.stride = window.kernel;
  read_extents(problem, "stride", axes, 1, window.stride);
  read_extents(problem, "padding", axes, 0, window.padding);
  read_extents(problem, "dilation", axes, 1, window.dilation);
  if (problem.has("count_include_pad")) window.counts_padding = problem.flag("count_include_pad");
  if (problem.has("divisor_override")) {
    window.divisor = problem.integer("divisor_override");
    if (window.divisor == 0) refuse(problem, "expected a divisor_override other than 0, but got 0");
  }

  const bool rounds_up = problem.flag("ceil_mode");
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t input = window.input[axis];
    const std::int64_t padding = window.padding[axis];
    const std::int64_t stride = window.stride[axis];
    if (padding > window.kernel[axis] / 2) {
      refuse(problem, "expected a padding of at most half the kernel_size {}, but got {}", window.kernel[axis],
             padding);
    }
    const std::int64_t reach = ((window.kernel[axis] - 1) * window.dilation[axis]) + 1;
    const std::int64_t room = input + (2 * padding) - reach + (rounds_up ? stride - 1 : 0);
    if (room < 0) {
      refuse(problem, "expected a window that fits the padded extent {}, but got one that spans {}",
             input + (2 * padding), reach);
    }
    // No window starts past the input.
    const std::int64_t last = room / stride;
    window.output[axis] = rounds_up && last * stride >= input + padding ? last : last + 1;
  }
}

}  // namespace

Window window_of(const OpProblem& problem, const Layout& input, std::size_t axes) {
  require_rank(problem, "input", input, axes + 1, axes + 2);
  Window window;
  std::copy_n(input.shape.rbegin(), axes, window.input.rbegin());
  if (std::ranges::count(window.input, 0) != 0) {
    refuse(problem, "expected the pooled axes of input not to be empty, but got the shape {}", tuple_text(input.shape));
  }
  if (problem.has("output_size")) {
    place_adaptive(problem, axes, window);
  } else {
    place_sliding(problem, axes, window);
  }
  return window;
}

std::int64_t taps_of(const Window& window, std::size_t axis) {
  return std::min(window.kernel[axis], ceil_div(window.input[axis], window.dilation[axis]));
}

Bytes windows_argument(const Window& window, std::int64_t outer, std::int64_t inner) {
  struct Axis {
    std::int64_t input;
    Divisor output;
    std::int64_t size, stride, padding;
    Divisor dilation;
    std::int64_t taps;
  };
  struct Windows {
    std::array<Axis, 3> axes;
    std::int64_t outer, inner;
    float divisor;
    std::uint32_t counts_padding;
  };
  const auto axis = [&](std::size_t i) {
    return Axis{window.input[i],   window.output[i],   window.kernel[i],  window.stride[i],
                window.padding[i], window.dilation[i], taps_of(window, i)};
  };
  return Bytes::of(Windows{
      {axis(0), axis(1), axis(2)}, outer, inner, static_cast<float>(window.divisor), window.counts_padding ? 1U : 0U});
}

std::int64_t largest_position(const Window& window) {
  std::int64_t largest = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t input = window.input[axis];
    const std::int64_t sliding = input + window.stride[axis] + (window.kernel[axis] * window.dilation[axis]);
    largest = std::max(largest, window.is_adaptive ? (input + 1) * (window.output[axis] + 1) : sliding);
  }
  return largest;
}

}  // namespace metalloid::ops
