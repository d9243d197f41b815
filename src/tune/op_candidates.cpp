// The search space of an op. The op's own rule has no say in it: every variant that supports the call takes part.
#include "harness/refuse.h"
#include "ops/plan.h"
#include "select/database.h"
#include "tensor/layout.h"
#include "tune/problem.h"

#include <algorithm>

namespace metalloid::tune {
namespace {

constexpr std::size_t kMaxPlans = 4096;

/// One setting's choices may depend on another's value, so each plan is asked for its neighbours.
std::map<Settings, OpPlan> all_plans(const std::function<OpPlan(const Settings&)>& make) {
  std::map<Settings, OpPlan> plans;
  std::set<Settings> asked;
  std::vector<OpPlan> waiting = {make({})};
  const auto ask = [&](const Settings& settings) {
    if (!asked.insert(settings).second) return;
    try {
      waiting.push_back(make(settings));
    } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): these values do not go together
    }
  };
  while (!waiting.empty()) {
    const OpPlan plan = waiting.back();
    waiting.pop_back();
    if (!plans.emplace(plan.settings(), plan).second) continue;
    if (plans.size() > kMaxPlans)
      refuse("the variant '{}' has over {} combinations of settings", plan.variant(), kMaxPlans);
    for (const auto& [name, values] : plan.choices()) {
      for (const std::int64_t value : values) {
        Settings neighbour = plan.settings();
        neighbour[name] = value;
        ask(neighbour);
        ask({{name, value}});
      }
    }
  }
  return plans;
}

Candidate candidate_of(OpCall call, const OpPlan& plan) {
  Candidate candidate = {.name = plan.variant(), .group = plan.variant()};
  for (const auto& [name, value] : plan.settings()) {
    const std::vector<std::int64_t>& choices = plan.choices().at(name);
    candidate.name += fmt::format(" {}={}", name, value);
    candidate.parameters.emplace(name, value);
    candidate.position.push_back(static_cast<int>(std::ranges::find(choices, value) - choices.begin()));
  }
  call.options.variant = plan.variant();
  call.options.settings = plan.settings();
  candidate.call = [call] { return call; };
  return candidate;
}

}  // namespace

std::vector<OpInputLayout> OpCall::layouts(const std::vector<Array>& arrays) const {
  std::vector<OpInputLayout> inputs(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].number) inputs[i] = *arguments[i].number;
    if (arguments[i].array.empty()) continue;
    Layout layout = std::ranges::find(arrays, arguments[i].array, &Array::name)->layout;
    if (const std::size_t rank = layout.shape.size(); arguments[i].transposed) {
      if (rank < 2) refuse("{}.T needs two axes", arguments[i].array);
      layout.strides = tensor::row_major(layout.shape);
      std::swap(layout.shape[rank - 1], layout.shape[rank - 2]);
      std::swap(layout.strides[rank - 1], layout.strides[rank - 2]);
    }
    inputs[i] = layout;
  }
  return inputs;
}

void add_op_candidates(const OpCall& call, const Device& device, Problem& problem) {
  const Op op = Op::find(call.op);
  const std::vector<OpInputLayout> inputs = call.layouts(problem.arrays);
  const OpPlan usual = op.plan(device, inputs, call.attributes, call.options);
  problem.op = call.op;
  problem.op_key = select::shape_key(detail::Access::state(usual)->problem);
  for (std::size_t i = 0; i < usual.outputs().size(); ++i) {
    problem.arrays.push_back({.name = fmt::format("output {}", i), .layout = usual.outputs()[i], .is_output = true});
  }
  const std::vector<std::string> able = op.variants(device, inputs, call.attributes, call.options);
  for (const std::string& variant : op.variants()) {
    if (std::ranges::count(able, variant) == 0) {
      problem.candidates.push_back({.name = variant, .group = variant, .skipped = "it does not support this call"});
      continue;
    }
    const auto plans = all_plans([&](const Settings& settings) {
      OpOptions options = call.options;
      options.variant = variant;
      options.settings = settings;
      return op.plan(device, inputs, call.attributes, options);
    });
    for (const auto& [settings, plan] : plans) {
      problem.candidates.push_back(candidate_of(call, plan));
      problem.candidates.back().is_incumbent = variant == usual.variant() && settings == usual.settings();
    }
  }
}

}  // namespace metalloid::tune
