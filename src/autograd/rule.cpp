#include "autograd/rule.h"

#include "ops/support/checks.h"

#include <fmt/format.h>

#include <map>

namespace metalloid::autograd {
namespace {

const Tensor& kept_tensor(const OpProblem& problem, const KeptTensors& kept, std::string_view what, std::size_t index) {
  if (kept.at(index)) return kept[index]->get(problem.op);
  throw InternalError(fmt::format("the gradient of {} reads {} {}, which was not kept", problem.op, what, index));
}

std::map<std::string_view, Rule> all_rules() {
  std::map<std::string_view, Rule> rules;
  for (const auto family : {elementwise_rules, reduce_rules, norm_rules, pool_rules, layout_rules, matmul_rules,
                            attention_rules, linalg_rules}) {
    for (const Rule& rule : family()) {
      for (const std::string_view op : rule.ops) rules.emplace(op, rule);
    }
  }
  return rules;
}

}  // namespace

OpInput Step::operand(std::size_t index) const {
  const Scalar* number = problem.inputs.at(index).number();
  return number != nullptr ? OpInput(*number) : OpInput(input(index));
}

const Tensor& Step::input(std::size_t index) const { return kept_tensor(problem, kept_.inputs, "input", index); }

const Tensor& Step::output(std::size_t index) const { return kept_tensor(problem, kept_.outputs, "output", index); }

void Step::give(std::size_t input, const std::function<Tensor()>& compute) {
  if (wants(input)) gradients[input] = compute();
}

std::int64_t Step::axis(std::string_view attribute) const {
  return static_cast<std::int64_t>(ops::axis_of(problem, problem.integer(attribute), shape(0).size()));
}

void Step::refuse(std::string_view which_case) const {
  throw ArgumentError(fmt::format("{} has no gradient {}", problem.op, which_case));
}

const Rule* find_rule(std::string_view op) {
  static const auto* const rules = new std::map(all_rules());
  const auto found = rules->find(op);
  return found == rules->end() ? nullptr : &found->second;
}

}  // namespace metalloid::autograd
