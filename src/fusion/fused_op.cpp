#include "fusion/fused_op.h"

#include "fusion/write_source.h"
#include "ops/key.h"
#include "ops/plan.h"
#include "ops/support/checks.h"

#include <algorithm>
#include <unordered_map>

namespace metalloid::fusion {
namespace {

using Integers = std::vector<std::int64_t>;

// As in src/ops/support/builtin_launch.cpp.
constexpr std::int64_t kMaxNarrowIndex = std::int64_t{1} << 30;
constexpr std::int64_t kGroupsInARow = std::int64_t{1} << 21;

/// The kernel's `Numbers`.
Bytes numbers_of(const Program& program, const OpProblem& problem) {
  Bytes numbers;
  for (const OpInputLayout& input : std::span(problem.inputs).subspan(program.arrays.size())) {
    const std::span<const std::byte> bytes = input.number()->bytes();
    numbers.data.resize((numbers.data.size() + bytes.size() - 1) / bytes.size() * bytes.size());
    numbers.data.insert(numbers.data.end(), bytes.begin(), bytes.end());
  }
  numbers.data.resize((numbers.data.size() / sizeof(std::int64_t) + 1) * sizeof(std::int64_t));
  return numbers;
}

/// Plans one call.
class Launcher {
 public:
  Launcher(const Program& program, Planner& planner)
      : program_(program), planner_(planner), problem_(planner.problem()) {}

  /// Returns the source.
  std::string_view plan() {
    const Shape shape = problem_.integers("shape");
    const Integers order = problem_.integers("order");
    std::vector<Operand> inputs;
    std::vector<Operand> outputs;
    inputs.reserve(program_.arrays.size());
    outputs.reserve(program_.outputs.size());
    for (std::size_t i = 0; i < program_.arrays.size(); ++i) inputs.push_back(planner_.input(i));
    for (std::size_t i = 0; i < program_.outputs.size(); ++i) outputs.push_back(planner_.output(i));

    ops::WalkOptions options{.has_float64 = program_.has_float64};
    std::array<std::int64_t, 3> extents = {1, 1, 1};
    if (program_.reducer) {
      const Integers reduced = problem_.integers("reduced");
      for (std::int64_t i = 0; i < std::ssize(order); ++i) {
        extents.at(i < reduced[0] ? 0 : i < reduced[1] ? 1 : 2) *= shape[order[i]];
      }
    } else {
      options.outputs = outputs;
    }
    walk_ = ops::make_walk(planner_, std::move(inputs), shape, {order.begin(), order.end()}, options);
    arguments_.assign(walk_.arrays.begin(), walk_.arrays.end());
    arguments_.insert(arguments_.end(), outputs.begin(), outputs.end());
    program_.reducer ? plan_reduction(extents, program_.reducer->total) : plan_elementwise();
    return source_;
  }

 private:
  void plan_elementwise() {
    const ops::Tiling tiling = ops::make_tiling(planner_, walk_);
    threads_ = tiling.threads;
    write({"STEPS", tiling.steps}, tiling.largest_index);
    arguments_.insert(arguments_.end(), {walk_.bytes, numbers_of(program_, problem_)});
    launch(tiling.groups);
  }

  void plan_reduction(const std::array<std::int64_t, 3>& extents, DType total) {
    threads_ = ops::on_cpu(problem_) ? 32 : 256;
    const std::vector<Pass> passes = plan_passes(problem_, extents, walk_, threads_);
    const Pass& first = passes.front();
    const std::int64_t overshoot = (first.steps + 1) * first.down * std::max(first.inner, walk_.width);
    write({"COLUMNS", first.inner > 1}, std::max(walk_.size + overshoot, first.threads()));

    const std::int64_t totals = first.parts > 1 ? first.outer * first.parts * first.inner : 1;
    arguments_.insert(arguments_.end(),
                      {planner_.scratch({totals}, total), walk_.bytes, numbers_of(program_, problem_)});
    for (const Pass& pass : passes) {
      arguments_.emplace_back(pass.bytes());
      launch(ops::ceil_div(pass.threads(), threads_));
      arguments_.pop_back();
    }
  }

  void write(Macros::value_type own_macro, std::int64_t largest_index) {
    for (const Operand& array : walk_.arrays) {
      largest_index = std::max(largest_index, tensor::reach_of(array.layout()).highest);
    }
    is_wide_ = largest_index >= kMaxNarrowIndex || detail::PlannerState::of(planner_).forces_wide;
    source_ = write_source(program_, walk_.access,
                           {{"ON_CPU", ops::on_cpu(problem_)},
                            {"WIDE", is_wide_},
                            {"FLOAT64", program_.has_float64 ? 1 + int{problem_.software_float64} : 0},
                            {"THREADS", threads_},
                            {"ARRAYS", walk_.arrays.size()},
                            {"RANK", walk_.rank},
                            {"WIDTH", walk_.width},
                            std::move(own_macro)});
  }

  void launch(std::int64_t groups) {
    const std::int64_t row = is_wide_ ? std::min(groups, kGroupsInARow) : groups;
    const bool has_double = program_.has_float64 && !problem_.software_float64;
    planner_.launch(
        {.source = {std::string(source_), "fused.metal"},
         .kernel = std::string(kKernelName),
         .arguments = arguments_,
         .groups = {static_cast<std::uint32_t>(row), static_cast<std::uint32_t>(ops::ceil_div(groups, row))},
         .threadgroup = {threads_},
         .options = {.dialect = has_double ? Dialect::native : Dialect::portable}});
  }

  const Program& program_;
  Planner& planner_;
  const OpProblem& problem_;
  ops::Walk walk_;
  std::vector<std::variant<Operand, Bytes>> arguments_;
  std::uint32_t threads_ = 0;
  bool is_wide_ = false;
  std::string_view source_;
};

/// Each plan leaves its source in `source`, unless that is null.
Op make_op(const Program& given, std::string* source) {
  const auto program = std::make_shared<const Program>(given);
  const auto op = std::make_shared<detail::OpState>();
  op->definition.name = kKernelName;
  op->definition.inputs.assign(program->arrays.size() + program->numbers.size(),
                               {"input", OpDefinition::Input::Kind::array_or_number});
  for (const char* name : {"shape", "order", "reduced", "output_shape", "output_strides"}) {
    op->definition.attributes.emplace(name, std::nullopt);
  }
  op->definition.infer = [program](const OpProblem& problem) {
    std::vector<Layout> outputs;
    for (const DType dtype : program->outputs) {
      outputs.push_back({problem.integers("output_shape"), program->reducer ? program->reducer->result : dtype,
                         problem.integers("output_strides")});
    }
    return outputs;
  };
  op->add_variant({program->reducer ? "reduction" : "elementwise", [program, source](Planner& planner) {
                     const std::string_view text = Launcher(*program, planner).plan();
                     if (source != nullptr) *source = text;
                   }});
  return detail::Access::make<Op>(op);
}

Attributes attributes_of(const Shape& shape, const ops::AxisOrder& order, const Layout& output) {
  return {{"shape", shape},
          {"order", Integers(order.begin(), order.end())},
          {"output_shape", output.shape},
          {"output_strides", output.strides}};
}

}  // namespace

Op op_for(const Program& program) {
  ops::Key key;
  key.add(program.arrays, program.numbers, program.outputs, program.body);
  if (const std::optional<Reducer>& reducer = program.reducer) {
    key.add(std::string(reducer->combine), reducer->is_mean, reducer->result);
  }
  // Plans refer to their op, so none is ever destroyed.
  static auto* const mutex = new std::mutex;
  static auto* const known = new std::unordered_map<std::string, Op>;
  const std::scoped_lock lock(*mutex);
  const auto found = known->find(key.bytes);
  return found != known->end() ? found->second : known->emplace(key.bytes, make_op(program, nullptr)).first->second;
}

Attributes elementwise_attributes(const Layout& output) {
  return attributes_of(output.shape, ops::order_of(output), output);
}

Attributes reduction_attributes(const OpProblem& reduction) {
  const ReductionOrder order = reduction_order(reduction);
  Attributes attributes = attributes_of(reduction.input(0).shape, order.axes, reduction.outputs[0]);
  attributes.emplace("reduced",
                     Integers{static_cast<std::int64_t>(order.first), static_cast<std::int64_t>(order.last)});
  return attributes;
}

std::string source_of(const Program& program, const Device& device, const std::vector<OpInput>& inputs,
                      const Attributes& attributes, const OpOptions& options) {
  std::vector<OpInputLayout> layouts;
  layouts.reserve(inputs.size());
  for (const OpInput& input : inputs) {
    layouts.push_back(input.array() != nullptr ? OpInputLayout(input.array()->layout()) : *input.number());
  }
  std::string source;
  make_op(program, &source).plan(device, layouts, attributes, options);
  return source;
}

}  // namespace metalloid::fusion
