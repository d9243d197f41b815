// Makes plans: picks the variant, and collects its steps.
#include "ops/plan.h"
#include "ops/problem.h"
#include "ops/support/checks.h"
#include "select/tuned.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace metalloid {

using detail::Access;
using detail::OpPlanState;
using detail::PlannerState;
using ops::refuse;

namespace {

constexpr int kMaxCallDepth = 16;

std::size_t span_bytes(const Layout& layout) {
  if (ops::product(layout.shape) == 0) return 0;
  const auto [lowest, highest] = tensor::reach_of(layout);
  return static_cast<std::size_t>(highest - lowest + 1) * size_of(layout.dtype);
}

bool supports(const OpVariant& variant, const OpProblem& problem) {
  return !variant.supports || variant.supports(problem);
}

const OpVariant& forced_variant(const std::vector<OpVariant>& variants, const OpProblem& problem,
                                const std::string& name) {
  std::vector<std::string_view> known;
  std::vector<std::string_view> able;
  for (const OpVariant& variant : variants) {
    known.push_back(variant.name);
    if (!supports(variant, problem)) continue;
    if (variant.name == name) return variant;
    able.push_back(variant.name);
  }
  if (std::ranges::count(known, name) == 0) {
    refuse(problem, "there is no variant '{}'; it has [{}]", name, fmt::join(known, ", "));
  }
  refuse(problem, "the variant '{}' does not support this call; [{}] do", name, fmt::join(able, ", "));
}

const OpVariant& variant_by_rule(const std::vector<OpVariant>& variants, const OpProblem& problem) {
  if (variants.empty()) refuse(problem, "the op has no variants; register_variant adds one");
  const OpVariant* last = nullptr;
  for (const OpVariant& variant : variants) {
    if (!supports(variant, problem)) continue;
    if (!variant.suits || variant.suits(problem)) return variant;
    last = &variant;
  }
  if (last == nullptr) refuse(problem, "no variant supports this call on {}", problem.device.info().id);
  return *last;
}

/// The stride of an axis of extent 1 does not count.
bool lie_alike(const Layout& a, const Layout& b) {
  for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

void check_writable(const PlannerState& state, const ops::Range& range) {
  if (range.slot < state.plan.input_bytes.size()) refuse(state.problem, "a plan cannot write to an input");
}

bool overlap(const ops::Range& a, const ops::Range& b) {
  return a.slot == b.slot && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

/// A launch is taken to write all of its operands.
bool may_write(const ops::Step& step, std::size_t slot) {
  if (const auto* copy = std::get_if<ops::CopyStep>(&step)) return copy->to.slot == slot;
  if (const auto* fill = std::get_if<ops::FillStep>(&step)) return fill->to.slot == slot;
  return std::ranges::any_of(std::get<ops::LaunchStep>(step).arguments, [slot](const auto& argument) {
    const auto* range = std::get_if<ops::Range>(&argument);
    return range != nullptr && range->slot == slot;
  });
}

void check_outputs_are_written(const OpPlanState& plan) {
  for (std::size_t i = 0; i < plan.output_bytes.size(); ++i) {
    const auto writes = [&](const ops::Step& step) { return may_write(step, plan.input_bytes.size() + i); };
    if (plan.output_bytes[i] != 0 && std::ranges::none_of(plan.steps, writes)) {
      refuse(plan.problem, "no step of the variant '{}' writes output {}", plan.variant, i);
    }
  }
}

}  // namespace

std::int64_t Operand::size() const { return ops::product(layout_.shape); }

bool Operand::is_contiguous() const { return tensor::is_row_major(layout_); }

std::size_t Operand::alignment() const { return std::size_t{1} << std::countr_zero(byte_offset_ | slot_alignment_); }

Operand Operand::view(Shape shape, Strides strides, std::int64_t offset) const {
  Operand result = *this;
  result.layout_ = {std::move(shape), dtype(), std::move(strides)};
  tensor::check_layout("view", result.layout_);
  const auto first = static_cast<std::int64_t>(byte_offset_ / size_of(dtype()));
  if (tensor::reach_of(result.layout_).lowest < 0 || offset < -first || offset > (std::int64_t{1} << 58)) {
    throw ArgumentError("view: an operand cannot have a negative stride, or start outside its memory");
  }
  result.byte_offset_ = static_cast<std::size_t>(first + offset) * size_of(dtype());
  return result;
}

Operand Operand::view(Shape shape, DType dtype) const {
  if (alignment() < size_of(dtype)) {
    throw ArgumentError(fmt::format("view: the operand is not aligned for {}", to_string(dtype)));
  }
  Operand result = *this;
  result.layout_ = {std::move(shape), dtype};
  tensor::check_layout("view", result.layout_);
  return result;
}

Operand PlannerState::operand(Layout layout, std::size_t slot, std::size_t alignment) {
  Operand result;
  result.layout_ = std::move(layout);
  result.slot_ = slot;
  result.slot_alignment_ = alignment;
  return result;
}

ops::Range PlannerState::range_of(const Operand& operand) const {
  const ops::Range range{operand.slot_, operand.byte_offset_, span_bytes(operand.layout_)};
  std::size_t position = range.slot;
  for (const auto* sizes : {&plan.input_bytes, &plan.output_bytes, &plan.scratch_bytes}) {
    if (position < sizes->size()) {
      if (range.bytes == 0) return {range.slot, 0, 0};
      if (range.offset + range.bytes <= (*sizes)[position]) return range;
      break;
    }
    position -= sizes->size();
  }
  refuse(problem, "an operand of the shape {} and the strides {} reaches outside its memory",
         ops::tuple_text(operand.shape()), ops::tuple_text(operand.strides()));
}

void PlannerState::launch(KernelStep step, bool checks_indices) {
  ops::LaunchStep launch{&ops::SharedKernel::of(problem.device, step), {}, step.groups, step.threadgroup, {}};
  for (auto& argument : step.arguments) {
    if (const auto* operand = std::get_if<Operand>(&argument)) {
      launch.arguments.emplace_back(range_of(*operand));
    } else {
      launch.arguments.emplace_back(std::get<Bytes>(std::move(argument)));
    }
  }
  if (checks_indices) launch.index_site = runtime::index_site(plan.problem.op);
  plan.steps.emplace_back(std::move(launch));
}

std::string PlannerState::run(const detail::OpState& op, const std::optional<std::string>& variant) {
  const detail::OpState::Variants variants = op.variants();
  const OpVariant* chosen = variant ? &forced_variant(*variants, problem, *variant) : nullptr;
  // A winner that ships was never timed against a variant that the user has added.
  const bool uses_shipped = variants->size() == op.builtin_variants;
  if (std::optional<select::Winner> winner = select::find_winner(problem, uses_shipped)) {
    const auto named = std::ranges::find(*variants, winner->variant, &OpVariant::name);
    if (named != variants->end() && (chosen != nullptr ? chosen == &*named : supports(*named, problem))) {
      chosen = &*named;
      tuned = std::move(winner->settings);
    }
  }
  if (chosen == nullptr) chosen = &variant_by_rule(*variants, problem);
  if (std::ranges::any_of(outputs, &Operand::size)) {
    auto planner = Access::refer_to<Planner>(*this);
    chosen->plan(planner);
  }
  return chosen->name;
}

const OpProblem& Planner::problem() const { return state_->problem; }

std::int64_t Planner::setting(std::string_view name, std::int64_t suggested, std::vector<std::int64_t> choices) {
  if (std::ranges::count(choices, suggested) == 0)
    choices.insert(std::ranges::lower_bound(choices, suggested), suggested);
  std::int64_t value = suggested;
  const auto tuned = state_->tuned.find(name);
  if (tuned != state_->tuned.end() && std::ranges::count(choices, tuned->second) != 0) value = tuned->second;
  // The caller's settings are for the op that was called, and not for those that it calls.
  if (state_->depth > 0) return value;

  OpPlanState& plan = state_->plan;
  if (const auto given = plan.options.settings.find(name); given != plan.options.settings.end()) {
    value = given->second;
    if (std::ranges::count(choices, value) == 0) {
      refuse(problem(), "expected one of [{}] for the setting '{}', but got {}", fmt::join(choices, ", "), name, value);
    }
  }
  plan.settings.emplace(name, value);
  plan.choices.emplace(name, std::move(choices));
  return value;
}

Operand Planner::input(std::size_t index) {
  problem().input(index);
  std::optional<Operand>& operand = state_->inputs[index];
  if (std::ranges::any_of(operand->strides(), [](std::int64_t stride) { return stride < 0; })) {
    const Operand forward = scratch(operand->shape(), operand->dtype());
    copy(forward, *operand);
    operand = forward;
  }
  return *operand;
}

Operand Planner::output(std::size_t index) {
  if (index >= state_->outputs.size()) refuse(problem(), "there is no output {}", index);
  return state_->outputs[index];
}

Operand Planner::scratch(Shape shape, DType dtype) {
  Layout layout{std::move(shape), dtype};
  tensor::check_layout(problem().op, layout);
  OpPlanState& plan = state_->plan;
  const std::size_t slot = plan.input_bytes.size() + plan.output_bytes.size() + plan.scratch_bytes.size();
  plan.scratch_bytes.push_back(span_bytes(layout));
  return PlannerState::operand(std::move(layout), slot, ops::kFullAlignment);
}

Operand Planner::contiguous(const Operand& operand, std::optional<DType> dtype) {
  if (operand.is_contiguous() && dtype.value_or(operand.dtype()) == operand.dtype())
    return operand.view(operand.shape());
  Operand result = scratch(operand.shape(), dtype.value_or(operand.dtype()));
  copy(result, operand);
  return result;
}

void Planner::copy(const Operand& to, const Operand& from) {
  ops::CopyStep step{state_->range_of(to), to.layout(), state_->range_of(from), from.layout(),
                     tensor::broadcast_strides(problem().op, from.layout(), to.shape())};
  check_writable(*state_, step.to);
  if (step.to.bytes != 0) state_->plan.steps.emplace_back(std::move(step));
}

void Planner::fill(const Operand& to, Scalar value) {
  const ops::Range range = state_->range_of(to);
  check_writable(*state_, range);
  if (range.bytes != 0) state_->plan.steps.emplace_back(ops::FillStep{range, to.layout(), value});
}

void Planner::launch(KernelStep step) { state_->launch(std::move(step), false); }

std::vector<Operand> Planner::call(std::string_view op, const std::vector<BasicOpInput<Operand>>& inputs,
                                   const Attributes& attributes, const std::vector<Operand>& outputs) {
  if (state_->depth == kMaxCallDepth) refuse(problem(), "ops call each other more than {} deep", kMaxCallDepth);
  const detail::OpState& callee = *Access::state(Op::find(op));
  std::vector<OpInputLayout> layouts(inputs.size());
  std::vector<std::optional<Operand>> operands(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].number() != nullptr) layouts[i] = *inputs[i].number();
    if (inputs[i].array() == nullptr) continue;
    layouts[i] = inputs[i].array()->layout();
    operands[i] = *inputs[i].array();
  }
  const OpProblem inner = ops::describe(callee, problem().device, std::move(layouts), attributes, state_->plan.options);
  if (!outputs.empty() && outputs.size() != inner.outputs.size()) {
    refuse(problem(), "expected {} outputs for {}, but got {}", inner.outputs.size(), op, outputs.size());
  }

  PlannerState state{state_->plan, inner, state_->depth + 1, state_->forces_wide, std::move(operands)};
  std::vector<std::size_t> staged;
  for (std::size_t i = 0; i < inner.outputs.size(); ++i) {
    const Layout& layout = inner.outputs[i];
    bool is_direct = false;
    if (!outputs.empty()) {
      ops::require_shape(inner, "an output", outputs[i].layout(), layout.shape);
      const ops::Range written = state_->range_of(outputs[i]);
      check_writable(*state_, written);
      // Kernels may read an input after they have begun to write.
      const auto is_overwritten = [&](const std::optional<Operand>& input) {
        return input && overlap(state_->range_of(*input), written);
      };
      is_direct = outputs[i].dtype() == layout.dtype && lie_alike(outputs[i].layout(), layout) &&
                  std::ranges::none_of(state.inputs, is_overwritten);
    }
    state.outputs.push_back(
        (is_direct ? outputs[i] : scratch(layout.shape, layout.dtype)).view(layout.shape, layout.strides));
    if (!outputs.empty() && !is_direct) staged.push_back(i);
  }
  state.run(callee, std::nullopt);
  for (const std::size_t i : staged) copy(outputs[i], state.outputs[i]);
  return outputs.empty() ? state.outputs : outputs;
}

std::size_t ops::alignment_of(const void* address) {
  return std::size_t{1} << std::countr_zero(reinterpret_cast<std::uintptr_t>(address) | kFullAlignment);
}

ops::Plan ops::make_plan(const detail::OpState& op, OpProblem problem, const OpOptions& options,
                         const Alignments& alignments) {
  const auto plan = std::make_shared<OpPlanState>(OpPlanState{&op, std::move(problem), options});
  plan->options.stream = {};

  PlannerState state{*plan, plan->problem, 0, is_set(options, kWideSetting)};

  std::size_t slots = 0;
  const auto add_slot = [&](const Layout& layout, std::vector<std::size_t>& sizes) {
    sizes.push_back(span_bytes(layout));
    const std::size_t alignment = slots < alignments.size() ? alignments[slots] : kFullAlignment;
    return PlannerState::operand(layout, slots++, alignment);
  };
  for (const OpInputLayout& input : plan->problem.inputs) {
    state.inputs.emplace_back();
    if (input.array() != nullptr) state.inputs.back() = add_slot(*input.array(), plan->input_bytes);
  }
  for (const Layout& output : plan->problem.outputs) state.outputs.push_back(add_slot(output, plan->output_bytes));
  plan->variant = state.run(op, options.variant);
  check_outputs_are_written(*plan);

  for (const auto& given : options.settings) {
    const bool is_universal = given.first == kWideSetting || given.first == kGpuSetting;
    if (is_universal || plan->settings.contains(given.first) || plan->steps.empty()) continue;
    std::vector<std::string_view> known;
    for (const auto& setting : plan->settings) known.push_back(setting.first);
    refuse(plan->problem, "the variant '{}' has no setting '{}' for this call; it has [{}]", plan->variant, given.first,
           fmt::join(known, ", "));
  }
  return plan;
}

}  // namespace metalloid
