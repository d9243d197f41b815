// Gradients of matrix products and convolutions.
#include "autograd/rule.h"
#include "ops/support/checks.h"

namespace metalloid::autograd {
namespace {

Tensor transposed(const Tensor& x, bool transposes = true) { return transposes ? x.transpose(-1, -2) : x; }

/// The rows of all the batches, as one matrix.
Tensor stacked_rows(const Tensor& x) { return x.reshape({ops::product(x.shape(), 0, x.ndim() - 1), x.shape().back()}); }

/// `alpha` times the matrices at two inputs. A vector is one row if it is the first, and one column if it is the
/// second.
struct Product {
  std::size_t first = 0;
  double alpha = 1;
  bool transposes_first = false;
  bool transposes_second = false;
};

/// `alpha * left @ right`, summed over the batches that `shape` lacks.
Tensor summed_product(const Step& step, Tensor left, Tensor right, const Shape& shape, double alpha) {
  const auto batches = [](const Shape& of) { return ops::product(of, 0, of.size() - 2); };
  if (shape.size() == 2 && left.ndim() > 2 && left.ndim() == right.ndim() &&
      std::equal(left.shape().begin(), left.shape().end() - 2, right.shape().begin())) {
    left = transposed(stacked_rows(transposed(left)));
    right = stacked_rows(right);
  } else if (batches(shape) < std::max(batches(left.shape()), batches(right.shape()))) {
    left = step.wide(left);
    right = step.wide(right);
  }
  return step.sum_to(step.call("gemm", {left, right}, {{"alpha", alpha}}), shape);
}

void give_factors(Step& step, Tensor gradient, const Product& product) {
  const std::size_t first = product.first;
  const std::size_t second = first + 1;
  const auto matrix_shape = [&](std::size_t input) {
    Shape shape = step.shape(input);
    if (shape.size() == 1) return input == first ? Shape{1, shape[0]} : Shape{shape[0], 1};
    return shape;
  };
  const auto is_transposed = [&](std::size_t input) {
    return input == first ? product.transposes_first : product.transposes_second && step.shape(input).size() > 1;
  };
  const auto matrix = [&](std::size_t input) {
    return transposed(step.input(input).reshape(matrix_shape(input)), is_transposed(input));
  };
  // The gradient of a transposed factor is the transposed product, which is then made in that factor's own order.
  const auto gradient_of = [&](std::size_t input, const Tensor& left, const Tensor& right) {
    const Tensor result = is_transposed(input) ? summed_product(step, transposed(right), transposed(left),
                                                                matrix_shape(input), product.alpha)
                                               : summed_product(step, left, right, matrix_shape(input), product.alpha);
    return result.reshape(step.shape(input));
  };
  if (step.shape(second).size() == 1) gradient = gradient.unsqueeze(-1);
  if (step.shape(first).size() == 1) gradient = gradient.unsqueeze(-2);
  step.give(first, [&] { return gradient_of(first, gradient, transposed(matrix(second))); });
  step.give(second, [&] { return gradient_of(second, transposed(matrix(first)), gradient); });
}

void give_addend(Step& step, std::size_t input, const Tensor& gradient, double factor) {
  step.give(input, [&] { return step.scaled(step.sum_to(gradient, step.shape(input)), factor); });
}

void matmul(Step& step) { give_factors(step, step.gradient(), {}); }

void added_product(Step& step) {
  give_addend(step, 0, step.gradient(), step.problem.number("beta"));
  give_factors(step, step.gradient(), {.first = 1, .alpha = step.problem.number("alpha")});
}

void linear(Step& step) {
  give_addend(step, 2, step.gradient(), 1);
  give_factors(step, step.gradient(), {.transposes_second = true});
}

void quantized_product(Step& step) {
  step.give(0, [&] {
    const Tensor weight =
        step.call("dequantize", {step.input(1), step.input(2), step.input(3)}, step.problem.attributes);
    return step.matmul(step.gradient(), weight);
  });
}

Reads what_activation_reads(const OpProblem& problem) {
  const std::string& activation = problem.text("activation");
  if (activation == "none") return kNothing;
  return activation == "relu" || activation == "sigmoid" || activation == "tanh" ? kOutput0 : kAllInputs;
}

Tensor before_activation(const Step& step) {
  std::vector<OpInput> inputs(step.problem.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (step.problem.has_input(i)) inputs[i] = step.operand(i);
  }
  Attributes attributes = step.problem.attributes;
  attributes.erase("activation");
  return step.call("gemm", inputs, attributes);
}

void gemm(Step& step) {
  const OpProblem& problem = step.problem;
  Tensor gradient = step.gradient();
  if (const Reads reads = what_activation_reads(problem); reads != kNothing) {
    gradient = step.derivative(problem.text("activation"), gradient,
                               reads == kOutput0 ? step.output() : before_activation(step));
  }
  give_addend(step, 2, gradient, problem.number("beta"));
  give_addend(step, 3, gradient, 1);
  give_factors(step, gradient, {0, problem.number("alpha"), problem.flag("trans_a"), problem.flag("trans_b")});
}

/// The position of the first spatial axis of the input and the output, and of their channels.
struct ImageAxes {
  explicit ImageAxes(const Step& step)
      : spatial_count(std::ssize(step.shape(1)) - 2), first_spatial(std::ssize(step.shape(0)) - spatial_count) {
    channel = first_spatial - 1;
    if (step.problem.text("layout") != "NHWC") return;
    first_spatial -= 1;
    channel += spatial_count;
  }

  std::int64_t spatial_count;
  std::int64_t first_spatial;
  std::int64_t channel = 0;
};

void give_bias(Step& step) {
  step.give(2, [&] {
    Shape per_channel(step.gradient().ndim(), 1);
    per_channel[ImageAxes(step).channel] = step.shape(2)[0];
    return step.sum_to(step.gradient(), per_channel).reshape(step.shape(2));
  });
}

Attributes with(Attributes attributes, const std::string& name, const Shape& shape) {
  attributes.emplace(name, shape);
  return attributes;
}

void convolution(Step& step) {
  const Attributes& attributes = step.problem.attributes;
  step.give(0, [&] {
    return step.call("conv_input_gradient", {step.gradient(), step.input(1)},
                     with(attributes, "input_size", step.shape(0)));
  });
  step.give(1, [&] {
    return step.call("conv_weight_gradient", {step.input(0), step.gradient()},
                     with(attributes, "weight_size", step.shape(1)));
  });
  give_bias(step);
}

void transposed_convolution(Step& step) {
  Attributes attributes = step.problem.attributes;
  attributes.erase("output_padding");
  step.give(0, [&] {
    const ImageAxes axes(step);
    Tensor result = step.call(fmt::format("conv{}d", axes.spatial_count), {step.gradient(), step.input(1)}, attributes);
    // Output padding of a whole stride adds positions.
    for (std::int64_t axis = axes.first_spatial; axis < axes.first_spatial + axes.spatial_count; ++axis) {
      result = result.slice(axis, 0, step.shape(0)[axis]);
    }
    return result;
  });
  step.give(1, [&] {
    return step.call("conv_weight_gradient", {step.gradient(), step.input(0)},
                     with(attributes, "weight_size", step.shape(1)));
  });
  give_bias(step);
}

}  // namespace

Rules matmul_rules() {
  const std::vector<Reads> each_other = {kInput1, kInput0, kNothing};
  return {
      {{"matmul", "mm", "bmm", "mv", "dot"}, each_other, matmul},
      {{"addmm", "addmv", "baddbmm"}, {kNothing, kInput2, kInput1}, added_product},
      {{"linear"}, each_other, linear},
      {{"quantized_matmul"}, {kInput1 | kInput2 | kInput3, kNoGradient}, quantized_product},
      {.ops = {"gemm"}, .reads = each_other, .backward = gemm, .also_reads = what_activation_reads},
      {{"conv1d", "conv2d", "conv3d"}, each_other, convolution},
      {{"conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}, each_other, transposed_convolution},
  };
}

}  // namespace metalloid::autograd
