// The types of an element-wise call, and its MSL.
#include "ops/elementwise/functions.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace metalloid::ops {
namespace {

/// Bool, then integers, then floating point.
int category(DType dtype) { return is_floating(dtype) ? 2 : int{is_integer(dtype)}; }

DType type_of(const OpInputLayout& input) {
  constexpr std::array kTypesOfNumbers = {DType::boolean, DType::int64, DType::float32};
  return input.array() != nullptr ? input.array()->dtype : kTypesOfNumbers.at(category(input.number()->dtype()));
}

/// Numbers are weaker than arrays with no axes, and those than other arrays. The weaker count only by their category.
DType common_type(const OpProblem& problem, std::size_t first) {
  std::array<std::optional<DType>, 3> by_strength;
  for (const OpInputLayout& input : std::span(problem.inputs).subspan(first)) {
    std::optional<DType>& type = by_strength.at(input.array() == nullptr ? 0 : input.array()->shape.empty() ? 1 : 2);
    type = promote(problem, type.value_or(DType::boolean), type_of(input));
  }
  DType common = DType::boolean;
  for (const std::optional<DType>& type : by_strength) {
    if (type && category(*type) >= category(common)) common = *type;
  }
  return common;
}

DType apply_rule(const OpProblem& problem, TypeRule rule) {
  if (rule == TypeRule::logical) return DType::boolean;
  if (rule == TypeRule::selection) require_dtype(problem, "condition", type_of(problem.inputs[0]), DType::boolean);
  const DType common = common_type(problem, rule == TypeRule::selection ? 1 : 0);
  if (rule == TypeRule::floating) require_floating(problem, "input", common);
  if (rule == TypeRule::not_bool && common == DType::boolean) {
    refuse(problem, "expected an integer or floating-point type, but got bool");
  }
  if (rule == TypeRule::not_floating && is_floating(common)) {
    refuse(problem, "expected an integer type or bool, but got {}", to_string(common));
  }
  return rule == TypeRule::to_floating && !is_floating(common) ? DType::float32 : common;
}

ElementwiseFunction::Modes::Mode mode_of(const ElementwiseFunction& function, const OpProblem& problem) {
  if (!function.modes || !problem.has(function.modes->attribute)) {
    return {{}, function.function.empty() ? function.name : function.function, function.rule};
  }
  const std::string& given = problem.text(function.modes->attribute);
  std::vector<std::string_view> known;
  for (const auto& mode : function.modes->modes) {
    if (mode.value == given) return mode;
    known.push_back(mode.value);
  }
  refuse(problem, "expected '{}' for {}, but got '{}'", fmt::join(known, "' or '"), function.modes->attribute, given);
}

Scalar attribute_number(const OpProblem& problem, const std::string& name, DType working) {
  const auto found = problem.attributes.find(name);
  if (found != problem.attributes.end() && std::holds_alternative<bool>(found->second)) return problem.flag(name);
  return is_floating(working) ? Scalar(problem.number(name)) : Scalar(problem.integer(name));
}

Layout along_channels(const OpProblem& problem, std::string_view name, const Layout& weight) {
  const Shape& shape = problem.input(0).shape;
  require_rank(problem, name, weight, 0, 1);
  const std::int64_t channels = shape.size() > 1 ? shape[1] : 1;
  if (product(weight.shape) == 1) return {{}, weight.dtype, {}};
  if (weight.shape[0] != channels) {
    refuse(problem, "expected one element in {}, or one for each of the {} channels, but got {}", name, channels,
           weight.shape[0]);
  }
  Layout result = weight;
  result.shape.resize(shape.size() - 1, 1);
  result.strides.resize(shape.size() - 1, 1);
  return result;
}

}  // namespace

DType working_type(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16 ? DType::float32 : dtype; }

ScalarCall resolve(const ElementwiseFunction& function, const OpProblem& problem) {
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const OpInputLayout& input = problem.inputs[i];
    require_real(problem, function.inputs[i], input.array() ? input.array()->dtype : input.number()->dtype());
  }
  const auto mode = mode_of(function, problem);
  const DType common = apply_rule(problem, mode.rule);
  const bool compares = mode.rule == TypeRule::comparison;
  ScalarCall call{mode.function, {}, working_type(common), compares ? DType::boolean : common};

  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const bool is_condition = mode.rule == TypeRule::selection && i == 0;
    if (const Scalar* number = problem.inputs[i].number()) {
      call.arguments.push_back(
          {.input = {}, .number = (compares ? number->astype(common) : *number).astype(call.working)});
      if (is_condition) call.arguments.back().conversions = {DType::boolean};
      continue;
    }
    const Layout& layout = problem.input(i);
    ScalarCall::Argument argument{.input = i, .layout = layout, .conversions = {common, call.working}};
    // Like a number, an array with no axes keeps its precision in arithmetic.
    if (layout.shape.empty() && !compares) argument.conversions = {call.working};
    if (problem.half_precision && call.result == DType::float32) argument.conversions = {DType::float16, call.working};
    if (is_condition) argument.conversions = {};
    if (function.per_channel == i) argument.layout = along_channels(problem, function.inputs[i], layout);
    call.arguments.push_back(std::move(argument));
  }
  for (const auto& entry : function.numbers) {
    call.arguments.push_back(
        {.input = {}, .number = attribute_number(problem, entry.first, call.working).astype(call.working)});
  }
  if (function.adjust != nullptr) function.adjust(problem, call);
  return call;
}

std::string converted_text(std::string value, DType from, DType to) {
  if (from == to) return value;
  if (working_type(from) != from) {
    return converted_text(fmt::format("float({})", value), DType::float32, to);
  }
  const std::string type = Macro(to).text;
  if (is_floating(from) && is_integer(to)) return fmt::format("op::to_integer<{}>({})", type, value);
  return fmt::format("{}({})", type, value);
}

std::string call_text(const ScalarCall& call, const std::vector<std::string>& arguments) {
  std::vector<std::string> texts = arguments;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const ScalarCall::Argument& argument = call.arguments[i];
    DType type = argument.input ? argument.layout.dtype : call.working;
    for (const DType next : argument.conversions) texts[i] = converted_text(texts[i], std::exchange(type, next), next);
  }
  if (call.function.empty()) return texts[0];
  const std::string value = fmt::format("op::{}({})", call.function, fmt::join(texts, ", "));
  return call.result == DType::boolean ? value : converted_text(value, call.working, call.result);
}

}  // namespace metalloid::ops
