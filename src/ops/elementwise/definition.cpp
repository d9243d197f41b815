// Makes an op of a row of the table.
#include "ops/elementwise/functions.h"
#include "ops/elementwise/walk.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

namespace metalloid::ops {
namespace {

// As in elementwise.metal.
constexpr std::string_view kArrayNames = "abcd";
constexpr std::string_view kArrayTypes = "ABCD";
constexpr std::size_t kNumbers = 8;

/// It has a type of its own, by which `find_elementwise` knows the op.
struct Infer {
  std::shared_ptr<const ElementwiseFunction> function;

  std::vector<Layout> operator()(const OpProblem& problem) const {
    const ScalarCall call = resolve(*function, problem);
    Shape shape;
    std::vector<Layout> arrays;
    for (const ScalarCall::Argument& argument : call.arguments) {
      if (!argument.input) continue;
      shape = broadcast_shapes(problem, shape, argument.layout.shape);
      arrays.push_back(argument.layout);
    }
    tensor::checked_size(problem.op, shape, call.result);
    return {output_like(arrays, std::move(shape), call.result)};
  }
};

/// The planner's strides count, as it may have copied the input.
Operand operand_for(Planner& planner, std::size_t input, const Shape& shape) {
  const Operand array = planner.input(input);
  Strides strides = array.strides();
  strides.resize(shape.size(), 1);
  return array.view(shape, std::move(strides));
}

void plan(const ElementwiseFunction& function, Planner& planner) {
  const ScalarCall call = resolve(function, planner.problem());
  std::vector<Operand> arrays;
  std::vector<std::string> texts;
  Bytes numbers;
  for (const ScalarCall::Argument& argument : call.arguments) {
    if (argument.input) {
      texts.emplace_back(1, kArrayNames.at(arrays.size()));
      arrays.push_back(operand_for(planner, *argument.input, argument.layout.shape));
    } else {
      texts.push_back(fmt::format("numbers[{}]", numbers.data.size() / size_of(call.working)));
      numbers.data.insert(numbers.data.end(), argument.number.bytes().begin(), argument.number.bytes().end());
    }
  }
  numbers.data.resize(kNumbers * size_of(call.working));

  const Operand output = planner.output(0);
  Walk walk =
      make_walk(planner, std::move(arrays), output.shape(), order_of(output.layout()),
                {.outputs = {output}, .slots = kArrayNames.size(), .has_float64 = call.working == DType::float64});
  const Tiling tiling = make_tiling(planner, walk);
  BuiltinLaunch kernel{.file = function.file,
                       .kernel = "elementwise",
                       .macros = {{"RESULT", call_text(call, texts)},
                                  {"OUT", call.result},
                                  {"NUMBER", call.working},
                                  {"ARRAYS", kArrayNames.size()},
                                  {"RANK", walk.rank},
                                  {"WIDTH", walk.width},
                                  {"STEPS", tiling.steps}},
                       .arguments = {},
                       .groups = tiling.groups,
                       .threadgroup = {tiling.threads},
                       .largest_index = tiling.largest_index};
  const Operand spare = walk.arrays.empty() ? planner.scratch({1}, call.result) : walk.arrays[0];
  for (std::size_t i = 0; i < kArrayTypes.size(); ++i) {
    const bool is_used = i < walk.arrays.size();
    const Operand& array = is_used ? walk.arrays[i] : spare;
    kernel.macros.emplace(std::string(1, kArrayTypes[i]), array.dtype());
    kernel.macros.emplace(fmt::format("{}_ACCESS", kArrayTypes[i]), std::string(is_used ? walk.access[i] : "kUnused"));
    kernel.arguments.emplace_back(array);
  }
  kernel.arguments.insert(kernel.arguments.end(), {output, std::move(walk.bytes), std::move(numbers)});
  launch(planner, std::move(kernel));
}

}  // namespace

OpDefinition elementwise_op(ElementwiseFunction function) {
  const auto row = std::make_shared<const ElementwiseFunction>(std::move(function));
  OpDefinition definition{.name = row->name,
                          .inputs = {},
                          .attributes = {row->numbers.begin(), row->numbers.end()},
                          .infer = Infer{row},
                          .variants = {{"strided", [row](Planner& planner) { plan(*row, planner); }}}};
  for (const std::string& input : row->inputs) {
    using Kind = OpDefinition::Input::Kind;
    definition.inputs.push_back({input, row->per_channel ? Kind::array : Kind::array_or_number});
  }
  if (row->modes) definition.attributes.emplace(row->modes->attribute, row->modes->fallback);
  return definition;
}

const ElementwiseFunction* find_elementwise(const OpDefinition& definition) {
  const auto* infer = definition.infer.target<Infer>();
  return infer != nullptr ? infer->function.get() : nullptr;
}

}  // namespace metalloid::ops
