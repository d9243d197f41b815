#include "ops/problem.h"

#include "ops/support/checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

namespace metalloid {
namespace {

using ops::refuse;
using Kind = OpDefinition::Input::Kind;

constexpr std::array kAttributeKinds = {"a bool", "an integer", "a real number",
                                        "text",   "a type",     "a list of integers"};

const Attribute& attribute(const OpProblem& problem, std::string_view name) {
  const auto found = problem.attributes.find(name);
  if (found == problem.attributes.end()) refuse(problem, "expected a value for '{}', but got none", name);
  return found->second;
}

template <typename T>
const T& attribute_as(const OpProblem& problem, std::string_view name) {
  const Attribute& value = attribute(problem, name);
  if (const T* held = std::get_if<T>(&value)) return *held;
  refuse(problem, "expected {} for '{}', but got {}", kAttributeKinds.at(Attribute(T{}).index()), name,
         kAttributeKinds.at(value.index()));
}

void check_inputs(const OpDefinition& definition, OpProblem& problem) {
  const std::vector<OpDefinition::Input>& declared = definition.inputs;
  const bool has_list = !declared.empty() && declared.back().kind == Kind::list;
  if (!has_list && problem.inputs.size() > declared.size()) {
    refuse(problem, "expected at most {} inputs, but got {}", declared.size(), problem.inputs.size());
  }
  problem.inputs.resize(std::max(problem.inputs.size(), declared.size()));
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const auto& [name, kind] = ops::declared_input(definition, i);
    OpInputLayout& input = problem.inputs[i];
    if (input.array() != nullptr) {
      Layout layout = *input.array();
      tensor::check_layout(problem.op, layout);
      input = std::move(layout);
    } else if (input.number() != nullptr ? kind != Kind::array_or_number : kind != Kind::optional_array) {
      refuse(problem, "expected a tensor{} for {}, but got {}", kind == Kind::array_or_number ? " or a number" : "",
             name, input.number() != nullptr ? "a number" : "none");
    }
  }
}

void add_attributes(const OpDefinition& definition, const Attributes& given, OpProblem& problem) {
  for (const auto& entry : given) {
    if (definition.attributes.contains(entry.first)) continue;
    std::vector<std::string_view> known;
    known.reserve(definition.attributes.size());
    for (const auto& declared : definition.attributes) known.push_back(declared.first);
    refuse(problem, "there is no attribute '{}'; it has [{}]", entry.first, fmt::join(known, ", "));
  }
  problem.attributes = given;
  for (const auto& [name, fallback] : definition.attributes) {
    if (fallback) problem.attributes.emplace(name, *fallback);
  }
}

/// Whether some order of the axes is row-major.
bool has_no_gaps(const Layout& layout) {
  std::vector<std::size_t> axes(layout.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](std::size_t axis) { return layout.strides[axis]; });
  std::int64_t next = 1;
  for (const std::size_t axis : axes) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != next) return false;
    next *= layout.shape[axis];
  }
  return true;
}

}  // namespace

const Layout& OpProblem::input(std::size_t index) const {
  if (index >= inputs.size() || inputs[index].array() == nullptr) ops::refuse(*this, "input {} is not a tensor", index);
  return *inputs[index].array();
}

bool OpProblem::has_input(std::size_t index) const {
  return index < inputs.size() && (inputs[index].array() != nullptr || inputs[index].number() != nullptr);
}

bool OpProblem::has(std::string_view name) const { return attributes.contains(name); }

bool OpProblem::flag(std::string_view name) const { return attribute_as<bool>(*this, name); }

std::int64_t OpProblem::integer(std::string_view name) const { return attribute_as<std::int64_t>(*this, name); }

double OpProblem::number(std::string_view name) const {
  const auto* whole = std::get_if<std::int64_t>(&attribute(*this, name));
  return whole != nullptr ? static_cast<double>(*whole) : attribute_as<double>(*this, name);
}

const std::string& OpProblem::text(std::string_view name) const { return attribute_as<std::string>(*this, name); }

DType OpProblem::dtype(std::string_view name) const { return attribute_as<DType>(*this, name); }

std::vector<std::int64_t> OpProblem::integers(std::string_view name) const {
  if (const auto* lone = std::get_if<std::int64_t>(&attribute(*this, name))) return {*lone};
  return attribute_as<std::vector<std::int64_t>>(*this, name);
}

void OpProblem::refuse(std::string_view reason) const { throw ArgumentError(fmt::format("{}: {}", op, reason)); }

const OpDefinition::Input& ops::declared_input(const OpDefinition& definition, std::size_t index) {
  return definition.inputs.at(std::min(index, definition.inputs.size() - 1));
}

bool ops::is_set(const OpOptions& options, std::string_view setting) {
  const auto found = options.settings.find(setting);
  return found != options.settings.end() && found->second != 0;
}

OpProblem ops::describe(const detail::OpState& op, const Device& device, std::vector<OpInputLayout> inputs,
                        const Attributes& attributes, const OpOptions& options) {
  const OpDefinition& definition = op.definition;
  OpProblem problem{.op = definition.name,
                    .device = device,
                    .inputs = std::move(inputs),
                    .attributes = {},
                    .outputs = {},
                    .half_precision = options.half_precision,
                    .software_float64 = options.software_float64 || device.info().backend == "metal",
                    .for_gpu = device.info().backend != "cpu" || is_set(options, kGpuSetting)};
  check_inputs(definition, problem);
  add_attributes(definition, attributes, problem);
  problem.outputs = definition.infer(problem);
  for (Layout& output : problem.outputs) {
    if (tensor::check_layout(problem.op, output) == 0) {
      output.strides = tensor::row_major(output.shape);
    } else if (!has_no_gaps(output)) {
      refuse(problem, "expected an output with no gaps, but inferred the strides {} for the shape {}",
             tuple_text(output.strides), tuple_text(output.shape));
    }
  }
  return problem;
}

}  // namespace metalloid
