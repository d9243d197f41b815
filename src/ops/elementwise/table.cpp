// The element-wise ops. kernels/elementwise/functions.h has their functions.
#include "ops/builtin_ops.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/walk.h"
#include "ops/support/checks.h"

namespace metalloid::ops {
namespace {

using enum TypeRule;

void drop_unit_alpha(const OpProblem& problem, ScalarCall& call) {
  if (call.arguments.back().number.as<double>() != 1) return;
  call.function = problem.op;
  call.arguments.pop_back();
}

void refuse_zero_divisor(const OpProblem& problem, ScalarCall& call) {
  const ScalarCall::Argument& divisor = call.arguments[1];
  if (is_integer(call.working) && !divisor.input && !divisor.number.as<bool>()) {
    refuse(problem, "expected a divisor other than zero for integers, but got 0");
  }
}

/// These are PyTorch's special cases too, which matters at -0 and -inf.
void use_simple_power(const OpProblem& problem, ScalarCall& call) {
  static constexpr std::array<std::pair<double, std::string_view>, 5> kPowers = {
      {{2, "square"}, {3, "cube"}, {0.5, "sqrt"}, {-0.5, "rsqrt"}, {-1, "reciprocal"}}};
  if (call.arguments[1].input) return;
  const auto exponent = problem.inputs[1].number()->as<double>();
  if (is_integer(call.working) && exponent < 0) {
    refuse(problem, "expected an exponent of 0 or more for integers, but got {}", exponent);
  }
  for (const auto& [power, function] : kPowers) {
    if (exponent != power) continue;
    call.function = function;
    call.arguments.pop_back();
  }
}

void mark_short_result(const OpProblem& /*problem*/, ScalarCall& call) {
  if (call.result != call.working && call.function != "gelu") call.function += "<true>";
}

/// A bound or a choice that wrapped would be far from what the caller meant.
void refuse_wrapped_numbers(const OpProblem& problem, ScalarCall& call) {
  for (const OpInputLayout& input : problem.inputs) {
    const Scalar* number = input.number();
    if (number == nullptr || !is_integer(call.working)) continue;
    if (number->astype(call.working).as<double>() != number->as<double>()) {
      refuse(problem, "expected a number that fits in {}, but got {}", to_string(call.working), number->as<double>());
    }
  }
}

std::vector<ElementwiseFunction> functions() {
  const std::vector<std::string> one = {"input"};
  const std::vector<std::string> two = {"input", "other"};
  const Attribute unit = std::int64_t{1};
  std::vector<ElementwiseFunction> rows = {
      {.name = "add",
       .inputs = two,
       .rule = any,
       .numbers = {{"alpha", unit}},
       .function = "add_scaled",
       .adjust = drop_unit_alpha},
      {.name = "sub",
       .inputs = two,
       .rule = not_bool,
       .numbers = {{"alpha", unit}},
       .function = "sub_scaled",
       .adjust = drop_unit_alpha},
      {"axpy", {"x", "y"}, not_bool, {{"alpha", std::nullopt}}},
      {"mul", two, any},
      {.name = "div",
       .inputs = two,
       .rule = to_floating,
       .modes = {{"rounding_mode", {}, {{"trunc", "div_trunc", not_bool}, {"floor", "div_floor", not_bool}}}},
       .adjust = refuse_zero_divisor},
      {.name = "remainder", .inputs = two, .rule = not_bool, .adjust = refuse_zero_divisor},
      {.name = "pow", .inputs = {"input", "exponent"}, .rule = not_bool, .adjust = use_simple_power},
      {"maximum", two, any},
      {"minimum", two, any},
      {.name = "clamp", .inputs = {"input", "min", "max"}, .rule = not_bool, .adjust = refuse_wrapped_numbers},
      {.name = "clamp_min",
       .inputs = {"input", "min"},
       .rule = not_bool,
       .function = "maximum",
       .adjust = refuse_wrapped_numbers},
      {.name = "clamp_max",
       .inputs = {"input", "max"},
       .rule = not_bool,
       .function = "minimum",
       .adjust = refuse_wrapped_numbers},
      {.name = "where", .inputs = {"condition", "input", "other"}, .rule = selection, .adjust = refuse_wrapped_numbers},
      {"sign", one, any},
      {"isnan", one, comparison},
      {"logical_and", two, logical, {}, "bitwise_and"},
      {"logical_or", two, logical, {}, "bitwise_or"},
      {"logical_not", one, logical, {}, "bitwise_not"},
      {"bitwise_not", one, not_floating},
      {"leaky_relu", one, floating, {{"negative_slope", 0.01}}},
      {.name = "prelu", .inputs = {"input", "weight"}, .rule = floating, .function = "leaky_relu", .per_channel = 1},
      {"elu", one, floating, {{"alpha", 1.0}}},
      {.name = "gelu",
       .inputs = one,
       .rule = floating,
       .modes = {{"approximate", std::string("none"), {{"none", "gelu", floating}, {"tanh", "gelu_tanh", floating}}}},
       .adjust = mark_short_result},
      {.name = "exp", .inputs = one, .rule = to_floating, .adjust = mark_short_result},
      {.name = "sigmoid", .inputs = one, .rule = to_floating, .adjust = mark_short_result},
      {.name = "tanh", .inputs = one, .rule = to_floating, .adjust = mark_short_result},
      {.name = "silu", .inputs = one, .rule = floating, .adjust = mark_short_result},
  };
  const auto add = [&](std::initializer_list<const char*> names, const std::vector<std::string>& inputs,
                       TypeRule rule) {
    for (const char* name : names) rows.push_back({name, inputs, rule});
  };
  add({"neg", "abs", "square", "floor", "ceil", "round", "relu", "relu6"}, one, not_bool);
  add({"reciprocal", "sqrt", "rsqrt", "expm1", "log", "log1p", "sin", "cos", "erf"}, one, to_floating);
  add({"selu", "hardswish", "mish"}, one, floating);
  add({"eq", "ne", "lt", "le", "gt", "ge"}, two, comparison);
  add({"bitwise_and", "bitwise_or", "bitwise_xor"}, two, not_floating);
  return rows;
}

OpDefinition cast_op() {
  return {.name = "cast",
          .inputs = {{"input"}},
          .attributes = {{"dtype", std::nullopt}},
          .infer =
              [](const OpProblem& problem) {
                tensor::checked_size(problem.op, problem.input(0).shape, problem.dtype("dtype"));
                return std::vector{output_like({problem.input(0)}, problem.input(0).shape, problem.dtype("dtype"))};
              },
          .variants = {{"copy", [](Planner& planner) { planner.copy(planner.output(0), planner.input(0)); }}}};
}

}  // namespace

void add_elementwise_ops(Definitions& ops) {
  for (ElementwiseFunction& function : functions()) ops.push_back(elementwise_op(std::move(function)));
  ops.push_back(cast_op());
}

}  // namespace metalloid::ops
