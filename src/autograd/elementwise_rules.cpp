// Gradients of element-wise ops. Each has the broadcast shape, and is summed to its input's afterwards.
#include "autograd/rule.h"

#include <algorithm>
#include <array>

namespace metalloid::autograd {
namespace {

void pass_through(Step& step) {
  step.give(0, [&] { return step.gradient(); });
}

/// In float if the input was broadcast, as what is made of it will then be summed.
Tensor gradient_for(const Step& step, std::size_t input) {
  return step.shape(input) == step.gradient().shape() ? step.gradient() : step.wide(step.gradient());
}

Tensor product(const Step& step, std::size_t input, const OpInput& factor) {
  return step.mul(gradient_for(step, input), factor);
}

/// The derivative of that name, at the op's two operands.
Tensor at_operands(const Step& step, std::size_t input, std::string function) {
  return step.derivative(std::move(function), gradient_for(step, input), step.operand(0), step.operand(1));
}

void linear_combination(Step& step) {
  const double alpha = step.problem.number("alpha");
  const std::string& op = step.problem.op;
  const std::array factors = op == "axpy" ? std::array{alpha, 1.0} : std::array{1.0, op == "sub" ? -alpha : alpha};
  for (std::size_t i = 0; i < factors.size(); ++i) {
    step.give(i, [&] { return step.scaled(step.sum_to(step.gradient(), step.shape(i)), factors.at(i)); });
  }
}

void multiplication(Step& step) {
  step.give(0, [&] { return product(step, 0, step.operand(1)); });
  step.give(1, [&] { return product(step, 1, step.operand(0)); });
}

void division(Step& step) {
  if (step.problem.has("rounding_mode")) return;
  step.give(0, [&] { return step.div(gradient_for(step, 0), step.operand(1)); });
  step.give(1, [&] { return at_operands(step, 1, "divisor"); });
}

void remainder(Step& step) {
  pass_through(step);
  step.give(1, [&] { return at_operands(step, 1, "modulus"); });
}

void power(Step& step) {
  const Scalar* exponent = step.problem.inputs[1].number();
  step.give(
      0, [&] { return at_operands(step, 0, exponent != nullptr && exponent->as<double>() == 2 ? "square" : "base"); });
  step.give(1, [&] { return at_operands(step, 1, "exponent"); });
}

void extremum(Step& step) {
  for (std::size_t i = 0; i < 2; ++i) {
    step.give(i,
              [&] { return step.derivative(step.problem.op, step.gradient(), step.operand(i), step.operand(1 - i)); });
  }
}

Tensor gradient_where(const Step& step, const Tensor& condition) { return step.where(condition, step.gradient(), 0.0); }

Tensor compare(const Step& step, std::string_view relation, std::size_t a, std::size_t b) {
  return step.call(relation, {step.operand(a), step.operand(b)});
}

void one_bound(Step& step) {
  const bool is_lower = step.problem.op == "clamp_min";
  step.give(0, [&] { return gradient_where(step, compare(step, is_lower ? "ge" : "le", 0, 1)); });
  step.give(1, [&] { return gradient_where(step, compare(step, is_lower ? "lt" : "gt", 0, 1)); });
}

void two_bounds(Step& step) {
  const auto where_both = [&](std::string_view joiner, const Tensor& a, const Tensor& b) {
    return gradient_where(step, step.call(joiner, {a, b}));
  };
  step.give(0, [&] { return where_both("logical_and", compare(step, "ge", 0, 1), compare(step, "le", 0, 2)); });
  step.give(1, [&] { return where_both("logical_and", compare(step, "lt", 0, 1), compare(step, "lt", 1, 2)); });
  step.give(2, [&] { return where_both("logical_or", compare(step, "gt", 0, 2), compare(step, "lt", 2, 1)); });
}

void selection(Step& step) {
  step.give(1, [&] { return step.call("where", {step.operand(0), step.gradient(), 0.0}); });
  step.give(2, [&] { return step.call("where", {step.operand(0), 0.0, step.gradient()}); });
}

void from_output(Step& step) {
  step.give(0, [&] { return step.derivative(step.problem.op, step.gradient(), step.output()); });
}

void from_input(Step& step) {
  const OpProblem& problem = step.problem;
  const bool is_approximate = problem.has("approximate") && problem.text("approximate") == "tanh";
  double parameter = 0;
  for (const char* name : {"negative_slope", "alpha"}) {
    if (problem.has(name)) parameter = problem.number(name);
  }
  step.give(0, [&] {
    return step.derivative(is_approximate ? "gelu_tanh" : problem.op, step.gradient(), step.input(0), parameter);
  });
}

void prelu(Step& step) {
  const Tensor& x = step.input(0);
  Shape per_channel(x.ndim(), 1);
  if (x.ndim() > 1 && !step.shape(1).empty()) per_channel[1] = step.shape(1)[0];
  step.give(0, [&] { return step.derivative("leaky_relu", step.gradient(), x, step.input(1).reshape(per_channel)); });
  step.give(1, [&] {
    return step.sum_to(step.derivative("slope", step.wide(step.gradient()), x), per_channel).reshape(step.shape(1));
  });
}

/// For `gradient` times f'(a), `weight` times f''(a). Only nested gradients need it.
Tensor second_derivative(const Step& step, const std::string& function, const Tensor& weight) {
  const Tensor& a = step.input(1);
  if (function == "square") return step.mul(weight, 2.0);
  if (function == "sin") return step.derivative("cos", weight, a);
  if (function == "cos") return step.mul(step.derivative("sin", weight, a), -1.0);
  if (function == "tanh") return step.mul(weight, step.mul(a, -2.0));
  if (function == "sigmoid") return step.mul(weight, step.sub(1.0, step.mul(a, 2.0)));
  if (function == "sqrt") return step.derivative("divisor", weight, 0.5, a);
  if (function == "base") {
    const OpInput exponent = step.operand(2);
    const OpInput lower =
        exponent.number() != nullptr ? OpInput(exponent.number()->as<double>() - 1) : step.sub(exponent, 1.0);
    return step.derivative("base", step.mul(weight, exponent), a, lower);
  }
  step.refuse("for '" + function + "': there is no second derivative of that");
}

void derivative(Step& step) {
  constexpr std::array<std::string_view, 6> kPiecewiseLinear = {"abs",        "relu",    "relu6",
                                                                "leaky_relu", "maximum", "minimum"};
  const std::string& function = step.problem.text("function");
  step.give(0, [&] { return step.derivative(function, step.gradient(), step.operand(1), step.operand(2)); });
  if (step.wants(2) && function != "maximum" && function != "minimum") {
    step.refuse("for '" + function + "': there is no second derivative of that");
  }
  if (std::ranges::count(kPiecewiseLinear, function) != 0) return;
  step.give(1, [&] { return second_derivative(step, function, step.mul(step.gradient(), step.operand(0))); });
}

}  // namespace

Rules elementwise_rules() {
  return {
      {{"eq", "ne", "lt", "le", "gt", "ge", "isnan", "logical_and", "logical_or", "logical_not"}, {kNothing}},
      {{"sign", "floor", "ceil", "round"}, {kNothing}},
      {{"cast"}, {kNothing}, pass_through},
      {{"neg"}, {kNothing}, [](Step& step) { step.give(0, [&] { return step.call("neg", {step.gradient()}); }); }},
      {{"exp"}, {kOutput0}, [](Step& step) { step.give(0, [&] { return product(step, 0, step.output()); }); }},
      {{"log"}, {kInput0}, [](Step& step) { step.give(0, [&] { return step.div(step.gradient(), step.input(0)); }); }},
      {{"add", "sub", "axpy"}, {kNothing}, linear_combination},
      {{"mul"}, {kInput1, kInput0}, multiplication},
      {{"div"}, {kInput1, kAllInputs}, division},
      {{"remainder"}, {kNothing, kAllInputs}, remainder},
      {{"pow"}, {kAllInputs}, power},
      {{"maximum", "minimum"}, {kAllInputs}, extremum},
      {{"clamp_min", "clamp_max"}, {kAllInputs}, one_bound},
      {{"clamp"}, {kAllInputs}, two_bounds},
      {{"where"}, {kIndices, kInput0}, selection},
      {{"relu", "sigmoid", "tanh", "sqrt"}, {kOutput0}, from_output},
      {{"abs", "square", "reciprocal", "rsqrt", "expm1", "log1p", "sin", "cos", "erf", "relu6", "leaky_relu", "elu",
        "selu", "silu", "gelu", "hardswish", "mish"},
       {kInput0},
       from_input},
      {{"prelu"}, {kAllInputs, kInput0}, prelu},
      {{"elementwise_backward"}, {kInput1 | kInput2, kAllInputs}, derivative},
  };
}

}  // namespace metalloid::autograd
