// The convolutions' definitions: their checks and their shapes.
#include "ops/builtin_ops.h"
#include "ops/conv/convolution.h"
#include "ops/support/checks.h"

#include <metalloid/ops/conv.hpp>

#include <algorithm>

namespace metalloid::ops {
namespace {

using Kind = Convolution::Kind;
using Integers = std::vector<std::int64_t>;

// With these, no position along an axis can overflow.
constexpr std::int64_t kMaxAttribute = (std::int64_t{1} << 31) - 1;
constexpr std::int64_t kMaxSpan = std::int64_t{1} << 60;

Integers by_axis(const OpProblem& problem, std::string_view name, std::size_t axes, std::int64_t least) {
  Integers values = problem.integers(name);
  if (values.size() != 1 && values.size() != axes) {
    refuse(problem, "expected one number for {}, or one for each of {} spatial axes, but got {}", name, axes,
           tuple_text(values));
  }
  if (std::ranges::any_of(values, [&](std::int64_t value) { return value < least || value > kMaxAttribute; })) {
    refuse(problem, "expected {} from {} to {}, but got {}", name, least, kMaxAttribute, tuple_text(values));
  }
  values.resize(axes, std::int64_t{values[0]});
  return values;
}

/// From the first of `count` places that are `step` apart to the last, inclusive.
std::int64_t span(const OpProblem& problem, std::int64_t count, std::int64_t step) {
  if (count > kMaxSpan / step)
    refuse(problem, "expected an axis to span under 2^60 places, but got {} steps of {}", count, step);
  return ((count - 1) * step) + 1;
}

bool looks_channels_last(const Layout& canonical) {
  return canonical.strides[1] == 1 && product(canonical.shape, 2) > 1;
}

/// What all the kinds share. `image` is the caller's layout of it.
Convolution read_common(const OpProblem& problem, const Layout& image, const Shape& weight) {
  Convolution conv{.dtype = image.dtype, .weight = weight, .groups = problem.integer("groups")};
  if (!is_floating(conv.dtype) && !is_integer(conv.dtype)) {
    refuse(problem, "expected an integer or floating-point type for input, but got {}", to_string(conv.dtype));
  }
  require_rank(problem, "weight", {weight}, 3, 5);
  require_rank(problem, "input", image, weight.size() - 1, weight.size());
  const std::string& layout = problem.text("layout");
  if (layout != "NCHW" && layout != "NHWC") refuse(problem, "expected NCHW or NHWC for layout, but got '{}'", layout);
  conv.is_nhwc = layout == "NHWC";
  conv.is_batched = image.shape.size() == weight.size();
  const Layout canonical = conv.canonical(image);
  conv.image = canonical.shape;
  conv.is_channels_last = conv.is_nhwc || looks_channels_last(canonical);
  conv.stride = by_axis(problem, "stride", conv.axes(), 1);
  conv.dilation = by_axis(problem, "dilation", conv.axes(), 1);

  if (conv.groups < 1 || weight[0] < conv.groups || weight[0] % conv.groups != 0) {
    refuse(problem,
           "expected weight's first extent to be a positive multiple of groups, but got the shape {} and {} groups",
           tuple_text(weight), conv.groups);
  }
  if (product(weight, 2) == 0)
    refuse(problem, "expected a kernel that is not empty, but weight has the shape {}", tuple_text(weight));
  if (product(conv.image, 2) == 0) {
    refuse(problem, "expected spatial axes that are not empty, but input has the shape {}", tuple_text(image.shape));
  }
  return conv;
}

void require_channels(const OpProblem& problem, const Convolution& conv, std::int64_t expected) {
  if (conv.image[1] == expected) return;
  refuse(problem, "expected input to have {} channels, for a weight of the shape {} and groups={}, but got {}",
         expected, tuple_text(conv.weight), conv.groups, conv.image[1]);
}

/// Sets the padding before the image, and returns the sum of both sides'.
Integers read_padding(const OpProblem& problem, Convolution& conv) {
  Integers total(conv.axes());
  const auto* name = std::get_if<std::string>(&problem.attributes.find("padding")->second);
  if (name == nullptr) {
    total = by_axis(problem, "padding", conv.axes(), 0);
    for (std::int64_t& each : total) each *= 2;
  } else if (*name == "same") {
    if (std::ranges::max(conv.stride) != 1) {
      refuse(problem, "expected a stride of 1 with the padding 'same', but got {}", tuple_text(conv.stride));
    }
    for (std::size_t i = 0; i < conv.axes(); ++i) total[i] = span(problem, conv.weight[i + 2], conv.dilation[i]) - 1;
  } else if (*name != "valid") {
    refuse(problem, "expected numbers, 'same' or 'valid' for padding, but got '{}'", *name);
  }
  for (const std::int64_t each : total) conv.padding.push_back(each / 2);
  return total;
}

Convolution forward_of(const OpProblem& problem, const Layout& image, const Shape& weight) {
  Convolution conv = read_common(problem, image, weight);
  require_channels(problem, conv, weight[1] * conv.groups);
  const Integers padding = read_padding(problem, conv);
  // As in PyTorch, no channels in give none out.
  conv.result = {conv.image[0], conv.image[1] == 0 ? 0 : weight[0]};
  for (std::size_t i = 0; i < conv.axes(); ++i) {
    const std::int64_t padded = conv.image[i + 2] + padding[i];
    const std::int64_t kernel = span(problem, weight[i + 2], conv.dilation[i]);
    if (kernel > padded) {
      refuse(problem, "expected a kernel no larger than the padded input, but on spatial axis {} it spans {} of {}", i,
             kernel, padded);
    }
    conv.result.push_back(((padded - kernel) / conv.stride[i]) + 1);
  }
  return conv;
}

void check_weight_and_bias(const OpProblem& problem, std::int64_t channels) {
  require_dtype(problem, "weight, as for input", problem.input(1).dtype, problem.input(0).dtype);
  if (!problem.has_input(2)) return;
  require_dtype(problem, "bias, as for input", problem.input(2).dtype, problem.input(0).dtype);
  require_shape(problem, "bias", problem.input(2), {channels});
}

Convolution read_forward(const OpProblem& problem) {
  Convolution conv = forward_of(problem, problem.input(0), problem.input(1).shape);
  check_weight_and_bias(problem, conv.weight[0]);
  return conv;
}

Convolution read_transposed(const OpProblem& problem) {
  Convolution conv = read_common(problem, problem.input(0), problem.input(1).shape);
  conv.kind = Kind::transposed;
  require_channels(problem, conv, conv.weight[0]);
  conv.padding = by_axis(problem, "padding", conv.axes(), 0);
  const Integers extra = by_axis(problem, "output_padding", conv.axes(), 0);
  conv.result = {conv.image[0], conv.weight[1] * conv.groups};
  check_weight_and_bias(problem, conv.result[1]);
  for (std::size_t i = 0; i < conv.axes(); ++i) {
    if (extra[i] >= std::max(conv.stride[i], conv.dilation[i])) {
      refuse(problem, "expected output_padding to be less than the stride {} or the dilation {}, but got {}",
             tuple_text(conv.stride), tuple_text(conv.dilation), tuple_text(extra));
    }
    conv.result.push_back(span(problem, conv.image[i + 2], conv.stride[i]) +
                          span(problem, conv.weight[i + 2], conv.dilation[i]) - 1 - (2 * conv.padding[i]) + extra[i]);
    if (conv.result.back() < 1) {
      refuse(problem, "expected padding that leaves a result, but {} makes spatial axis {} {} long",
             tuple_text(conv.padding), i, conv.result.back());
    }
  }
  return conv;
}

/// An attribute that is the shape of a tensor, as a row-major layout.
Layout layout_attribute(const OpProblem& problem, std::string_view name) {
  Layout layout{problem.integers(name), problem.input(0).dtype};
  tensor::check_layout(problem.op, layout);
  return layout;
}

/// The gradient may be shorter than the result on a spatial axis, and the rest then counts as zero.
void check_gradient(const OpProblem& problem, const Convolution& forward, const Layout& given) {
  const std::size_t rank = forward.weight.size() - (forward.is_batched ? 0 : 1);
  require_rank(problem, "grad_output", given, rank, rank);
  require_dtype(problem, "the second input, as for the first", problem.input(1).dtype, forward.dtype);
  const Shape shape = forward.canonical(given).shape;
  if (shape[0] != forward.result[0] || shape[1] != forward.result[1] ||
      !std::ranges::equal(shape, forward.result, std::less_equal())) {
    refuse(problem, "expected grad_output to have the batch, channels and spatial extents {}, but got {}",
           tuple_text(forward.result), tuple_text(shape));
  }
}

Convolution read_input_gradient(const OpProblem& problem) {
  Convolution conv = forward_of(problem, layout_attribute(problem, "input_size"), problem.input(1).shape);
  check_gradient(problem, conv, problem.input(0));
  const Layout gradient = conv.canonical(problem.input(0));
  conv.kind = Kind::transposed;
  conv.result = std::exchange(conv.image, gradient.shape);
  conv.is_channels_last = conv.is_nhwc || looks_channels_last(gradient);
  return conv;
}

Convolution read_weight_gradient(const OpProblem& problem) {
  Convolution conv = forward_of(problem, problem.input(0), layout_attribute(problem, "weight_size").shape);
  check_gradient(problem, conv, problem.input(1));
  conv.kind = Kind::weight_gradient;
  conv.result = conv.canonical(problem.input(1)).shape;
  return conv;
}

Layout output_of(const OpProblem& problem, const Convolution& conv) {
  const bool is_weight = conv.kind == Kind::weight_gradient;
  Layout layout{is_weight ? conv.weight : conv.result, conv.dtype};
  Shape& shape = layout.shape;
  if (conv.is_channels_last) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  tensor::check_layout(problem.op, layout);
  for (Integers* values : {&shape, &layout.strides}) {
    if (conv.is_channels_last && (is_weight || !conv.is_nhwc))
      std::rotate(values->begin() + 1, values->end() - 1, values->end());
    if (!conv.is_batched && !is_weight) values->erase(values->begin());
  }
  return layout;
}

Tensor convolve(std::string_view name, const std::vector<OpInput>& inputs, const ConvParameters& conv,
                const OpOptions& options) {
  Attributes attributes{{"stride", conv.stride},
                        {"padding", conv.padding},
                        {"dilation", conv.dilation},
                        {"groups", conv.groups},
                        {"layout", conv.layout}};
  if (!conv.padding_rule.empty()) attributes["padding"] = conv.padding_rule;
  if (!conv.output_padding.empty()) attributes["output_padding"] = conv.output_padding;
  return Op::find(name)(inputs, attributes, options)[0];
}

}  // namespace

Layout Convolution::canonical(Layout layout) const {
  if (!is_batched) {
    layout.shape.insert(layout.shape.begin(), 1);
    layout.strides.insert(layout.strides.begin(), 0);
  }
  for (Integers* values : {&layout.shape, &layout.strides}) {
    if (is_nhwc) std::rotate(values->begin() + 1, values->end() - 1, values->end());
  }
  return layout;
}

void add_conv_ops(Definitions& ops) {
  using Inputs = std::vector<OpDefinition::Input>;
  const auto add = [&ops](std::string name, Inputs inputs, std::size_t axes, const ConvolutionReader& read) -> auto& {
    constexpr std::int64_t kOne = 1;
    ops.push_back({.name = std::move(name),
                   .inputs = std::move(inputs),
                   .attributes = {{"stride", kOne},
                                  {"padding", std::int64_t{0}},
                                  {"dilation", kOne},
                                  {"groups", kOne},
                                  {"layout", std::string("NCHW")}},
                   .infer = [read](const OpProblem& problem) { return std::vector{output_of(problem, read(problem))}; },
                   .variants = convolution_variants(read, axes)});
    return ops.back().attributes;
  };
  const Inputs usual{{"input"}, {"weight"}, {"bias", OpDefinition::Input::Kind::optional_array}};
  for (const std::size_t axes : {1U, 2U, 3U}) {
    const auto with_rank = [axes](Convolution (*read)(const OpProblem&)) {
      return [axes, read](const OpProblem& problem) {
        require_rank(problem, "input", problem.input(0), axes + 1, axes + 2);
        require_rank(problem, "weight", problem.input(1), axes + 2, axes + 2);
        return read(problem);
      };
    };
    add(fmt::format("conv{}d", axes), usual, axes, with_rank(read_forward));
    add(fmt::format("conv_transpose{}d", axes), usual, axes, with_rank(read_transposed))
        .emplace("output_padding", std::int64_t{0});
  }
  add("conv_input_gradient", {{"grad_output"}, {"weight"}}, 2, read_input_gradient).emplace("input_size", std::nullopt);
  add("conv_weight_gradient", {{"input"}, {"grad_output"}}, 0, read_weight_gradient)
      .emplace("weight_size", std::nullopt);
}

Tensor conv1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias, const ConvParameters& conv,
              const OpOptions& options) {
  return convolve("conv1d", {input, weight, bias}, conv, options);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias, const ConvParameters& conv,
              const OpOptions& options) {
  return convolve("conv2d", {input, weight, bias}, conv, options);
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias, const ConvParameters& conv,
              const OpOptions& options) {
  return convolve("conv3d", {input, weight, bias}, conv, options);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                        const ConvParameters& conv, const OpOptions& options) {
  return convolve("conv_transpose1d", {input, weight, bias}, conv, options);
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                        const ConvParameters& conv, const OpOptions& options) {
  return convolve("conv_transpose2d", {input, weight, bias}, conv, options);
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                        const ConvParameters& conv, const OpOptions& options) {
  return convolve("conv_transpose3d", {input, weight, bias}, conv, options);
}

}  // namespace metalloid::ops
