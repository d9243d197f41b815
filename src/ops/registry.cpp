#include "ops/registry.h"

#include "core/near_names.h"
#include "ops/builtin_ops.h"
#include "runtime/state.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace metalloid {

using detail::Access;
using detail::OpState;

namespace {

std::atomic<std::uint64_t> generation = 0;

void check_variant(std::string_view op, const OpVariant& variant) {
  if (variant.name.empty()) throw ArgumentError(fmt::format("{}: a variant needs a name", op));
  if (!variant.plan) throw ArgumentError(fmt::format("{}: the variant '{}' has no plan", op, variant.name));
}

std::shared_ptr<OpState> make_op(OpDefinition definition) {
  if (definition.name.empty()) throw ArgumentError("an op needs a name");
  if (!definition.infer)
    throw ArgumentError(fmt::format("{}: an op needs a function that infers its outputs", definition.name));
  for (const OpDefinition::Input& input : definition.inputs) {
    if (input.kind == OpDefinition::Input::Kind::list && &input != &definition.inputs.back()) {
      throw ArgumentError(fmt::format("{}: '{}' is a list, so it must be the last input", definition.name, input.name));
    }
  }
  std::vector<OpVariant> variants = std::exchange(definition.variants, {});
  auto op = std::make_shared<OpState>();
  op->definition = std::move(definition);
  for (OpVariant& variant : std::views::reverse(variants)) op->add_variant(std::move(variant));
  return op;
}

struct Registry {
  Registry() {
    for (OpDefinition& definition : ops::builtin_ops()) {
      const std::shared_ptr<OpState> op = make_op(std::move(definition));
      op->builtin_variants = op->variants()->size();
      add(op);
    }
  }

  void add(const std::shared_ptr<OpState>& op) {
    const std::scoped_lock lock(mutex);
    if (!ops.emplace(op->definition.name, op).second) {
      throw ArgumentError(fmt::format("there is already an op named '{}'", op->definition.name));
    }
  }

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<OpState>, std::less<>> ops;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

void OpState::add_variant(OpVariant variant) {
  check_variant(definition.name, variant);
  // The old list is released after the lock, as its functions may be another language's.
  Variants old;
  const std::scoped_lock lock(mutex_);
  auto variants = std::make_shared<std::vector<OpVariant>>(*variants_);
  const auto same = std::ranges::find(*variants, variant.name, &OpVariant::name);
  if (same != variants->end()) {
    if (static_cast<std::size_t>(variants->end() - same) <= builtin_variants) {
      throw ArgumentError(
          fmt::format("{}: the variant '{}' is built in; pick another name", definition.name, variant.name));
    }
    variants->erase(same);
  }
  variants->insert(variants->begin(), std::move(variant));
  old = std::exchange(variants_, std::move(variants));
  ++generation;
}

std::uint64_t ops::registry_generation() { return generation.load(std::memory_order_acquire); }

Op Op::find(std::string_view name) {
  {
    const std::scoped_lock lock(registry().mutex);
    const auto found = registry().ops.find(name);
    if (found != registry().ops.end()) return Access::make<Op>(found->second);
  }
  throw ArgumentError(fmt::format("there is no op named '{}'; {}", name, suggest_names(name, names())));
}

std::vector<std::string> Op::names() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<std::string> names;
  names.reserve(registry().ops.size());
  for (const auto& entry : registry().ops) names.push_back(entry.first);
  return names;
}

const std::string& Op::name() const { return Access::state(*this)->definition.name; }

std::vector<std::string> Op::variants() const {
  std::vector<std::string> names;
  const OpState::Variants all = Access::state(*this)->variants();
  for (const OpVariant& variant : *all) names.push_back(variant.name);
  return names;
}

Op register_op(OpDefinition definition) {
  const std::shared_ptr<OpState> op = make_op(std::move(definition));
  registry().add(op);
  return Access::make<Op>(op);
}

void register_variant(std::string_view op, OpVariant variant) {
  Access::state(Op::find(op))->add_variant(std::move(variant));
}

}  // namespace metalloid
