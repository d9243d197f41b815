#include "kernel_shapes.h"

#include "tune/expression.h"

#include <algorithm>

namespace metalloid::triton {
namespace {

std::int64_t elements(const Port& port, const Shape& shape) {
  return static_cast<std::int64_t>(port.bytes(shape) / metalloid_dtype_size(port.type.dtype));
}

}  // namespace

// `solve` gives the names their values in the order in which they are added here.
KernelShapes::KernelShapes(Config& config) : config_(config), batch_axes_(config.max_batch_size > 0 ? 1 : 0) {
  if (batch_axes_ != 0) names_.emplace_back("batch");
  for (const Port& port : config.inputs) inputs_.push_back(read_rule(port, true));
  if (const auto text = config.parameters.text("require")) conditions_ = parse_list("require", *text);
  for (const Port& port : config.outputs) outputs_.push_back(read_rule(port, false));
}

KernelShapes::Rule KernelShapes::read_rule(const Port& port, bool is_input) {
  Rule rule;
  const std::string key = "dims." + port.name;
  const std::span dims = std::span(port.dims).subspan(batch_axes_);
  if (const auto text = config_.parameters.text(key)) {
    for (const std::string& part : split_list(*text)) {
      if (is_input && tune::is_identifier(part) && std::ranges::count(names_, part) == 0) {
        names_.push_back(part);
        rule.extents.emplace_back();
      } else {
        rule.extents.emplace_back(Expression(key, part, names_));
      }
    }
    if (rule.extents.size() != dims.size()) {
      refuse("the parameter '{}' has {} extents, but the dims of '{}' are {}", key, rule.extents.size(), port.name,
             dims);
    }
  } else if (std::ranges::count(dims, -1) != 0) {
    const std::span earlier(config_.inputs.data(), inputs_.size());
    const auto model = std::ranges::find(earlier, port.dims, &Port::dims);
    if (model != earlier.end()) {
      rule.like = model - earlier.begin();
    } else if (!is_input) {
      refuse("the output '{}' needs the parameter '{}', as no input has its dims {}", port.name, key, dims);
    }
  }
  names_.push_back(port.name + ".size");
  return rule;
}

std::vector<Expression> KernelShapes::parse_list(const std::string& parameter, std::string_view text) const {
  std::vector<Expression> list;
  for (const std::string& part : split_list(text)) list.emplace_back(parameter, part, names_);
  return list;
}

bool KernelShapes::depends_on_batch(const Expression& expression) const {
  return std::ranges::any_of(expression.names_used(),
                             [&](std::size_t i) { return names_[i] == "batch" || names_[i].ends_with(".size"); });
}

void KernelShapes::check_input(std::size_t index, const std::vector<Shape>& inputs,
                               std::vector<std::int64_t>& values) const {
  const auto& [extents, like] = inputs_[index];
  const Port& port = config_.inputs[index];
  const Shape& shape = inputs[index];
  if (like && shape != inputs[*like]) {
    refuse("expected '{}' to have the shape of '{}', {}, but got {}", port.name, config_.inputs[*like].name,
           inputs[*like], shape);
  }
  if (batch_axes_ != 0 && shape[0] != inputs[0][0])
    refuse("'{}' has another batch size than the first input", port.name);
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const std::int64_t got = shape[batch_axes_ + i];
    if (!extents[i]) {
      values.push_back(got);
    } else if (const std::int64_t wanted = extents[i]->integer(values, 0, INT64_MAX); got != wanted) {
      refuse("expected axis {} of '{}' to be {}, which is {}, but its shape is {}", batch_axes_ + i, port.name,
             extents[i]->text(), wanted, shape);
    }
  }
  values.push_back(elements(port, shape));
}

KernelShapes::Solution KernelShapes::solve(const std::vector<Shape>& inputs) const {
  Solution solution;
  std::vector<std::int64_t>& values = solution.values;
  if (batch_axes_ != 0) values.push_back(inputs.at(0)[0]);
  for (std::size_t i = 0; i < inputs.size(); ++i) check_input(i, inputs, values);
  for (const Expression& condition : conditions_) {
    if (condition.real(values) == 0) {
      refuse("the model requires {}, but the inputs' shapes are {}", condition.text(), inputs);
    }
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const auto& [extents, like] = outputs_[i];
    const Port& port = config_.outputs[i];
    Shape& shape = solution.outputs.emplace_back(like ? inputs[*like] : port.dims);
    if (batch_axes_ != 0) shape[0] = values[0];
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      shape[batch_axes_ + axis] = extents[axis]->integer(values, 0, INT64_MAX);
    }
    config_.check_size(port.name, shape, port.type.dtype);
    values.push_back(elements(port, shape));
  }
  return solution;
}

}  // namespace metalloid::triton
