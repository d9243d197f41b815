// Calls of ops on tensors. One that has been made before finds its plan, and neither checks nor plans again.
#include "ops/call.h"

#include "ops/key.h"
#include "ops/plan.h"
#include "ops/problem.h"
#include "select/tuned.h"
#include "tensor/deferral.h"
#include "tensor/recording.h"
#include "tensor/storage.h"

#include <fmt/format.h>

#include <unordered_map>

namespace metalloid {

using detail::Access;
using detail::OpState;

namespace {

/// When the newer half is full, the older is dropped. What is used in the meantime moves over.
class PlanCache {
 public:
  static PlanCache& instance() {
    static auto* const cache = new PlanCache;
    return *cache;
  }

  ops::Plan find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = newer_.find(key); found != newer_.end()) return found->second;
    auto node = older_.extract(key);
    return node ? newer_.insert(std::move(node)).position->second : nullptr;
  }

  void add(std::string key, ops::Plan plan) {
    const std::scoped_lock lock(mutex_);
    if (newer_.size() >= kHalf) older_ = std::exchange(newer_, {});
    newer_.emplace(std::move(key), std::move(plan));
  }

 private:
  static constexpr std::size_t kHalf = 2048;

  std::mutex mutex_;
  std::unordered_map<std::string, ops::Plan> newer_;
  std::unordered_map<std::string, ops::Plan> older_;
};

Stream choose_stream(const OpDefinition& definition, const std::vector<OpInput>& inputs, const OpOptions& options) {
  std::optional<Stream> stream = options.stream.stream();
  std::string_view chooser = "the stream";
  for (std::size_t i = 0; i < inputs.size() && !definition.inputs.empty(); ++i) {
    const Tensor* input = inputs[i].array();
    if (input == nullptr) continue;
    const std::string& name = ops::declared_input(definition, i).name;
    if (!stream) {
      stream = input->stream();
      chooser = name;
    } else if (input->device() != stream->device()) {
      throw ArgumentError(fmt::format("{}: expected {} on {}, where {} is, but it is on {}", definition.name, name,
                                      stream->device().info().id, chooser, input->device().info().id));
    }
  }
  return stream ? *std::move(stream) : Device::best().stream();
}

std::string key_of(const OpState& op, const Device& device, const std::vector<OpInput>& inputs,
                   const ops::Alignments& alignments, const Attributes& attributes, const OpOptions& options) {
  // The bindings stop this compiling when a field is added.
  const auto& [variant, settings, half_precision, software_float64, stream] = options;
  ops::Key key;
  key.bytes.reserve(512);
  key.add(&op, Access::state(device).get(), ops::registry_generation(), select::generation(), variant, half_precision,
          software_float64, alignments, inputs.size(), attributes.size());
  for (const OpInput& input : inputs) {
    key.add(input.array() != nullptr, input.number() != nullptr);
    if (const Tensor* array = input.array()) key.add(array->dtype(), array->shape(), array->strides());
    if (const Scalar* number = input.number()) {
      key.add(number->dtype());
      for (const std::byte byte : number->bytes()) key.add(byte);
    }
  }
  for (const auto& [name, value] : attributes) key.add(name, value);
  for (const auto& [name, value] : settings) key.add(name, value);
  return std::move(key.bytes);
}

std::vector<OpInputLayout> layouts_of(const std::vector<OpInput>& inputs) {
  std::vector<OpInputLayout> layouts(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].array() != nullptr) layouts[i] = inputs[i].array()->layout();
    if (inputs[i].number() != nullptr) layouts[i] = *inputs[i].number();
  }
  return layouts;
}

Tensor allocate_output(const Stream& stream, const Layout& layout, std::size_t bytes) {
  using tensor::Storage;
  return tensor::make_tensor(
      std::make_shared<Storage>(Storage::allocate_in_order(stream, bytes), stream, Storage::Kind::allocated), layout,
      0);
}

void report(const tensor::OpCall& call, const std::vector<Tensor>& outputs) {
  std::vector<Tensor> arrays;
  for (const OpInput& input : call.inputs) {
    if (input.array() != nullptr) arrays.push_back(*input.array());
  }
  tensor::Recorder::report({.kind = tensor::Operation::Kind::op,
                            .name = call.op.name(),
                            .inputs = arrays,
                            .outputs = outputs,
                            .call = &call});
}

}  // namespace

std::vector<std::string> Op::variants(const Device& device, const std::vector<OpInputLayout>& inputs,
                                      const Attributes& attributes, const OpOptions& options) const {
  const OpState& op = *Access::state(*this);
  const OpProblem problem = ops::describe(op, device, inputs, attributes, options);
  const OpState::Variants all = op.variants();
  std::vector<std::string> names;
  for (const OpVariant& variant : *all) {
    if (!variant.supports || variant.supports(problem)) names.push_back(variant.name);
  }
  return names;
}

OpPlan Op::plan(const Device& device, const std::vector<OpInputLayout>& inputs, const Attributes& attributes,
                const OpOptions& options) const {
  const OpState& op = *Access::state(*this);
  return Access::make<OpPlan>(ops::make_plan(op, ops::describe(op, device, inputs, attributes, options), options, {}));
}

std::vector<Tensor> Op::operator()(const std::vector<OpInput>& inputs, const Attributes& attributes,
                                   const OpOptions& options) const {
  const OpState& op = *Access::state(*this);
  const Stream stream = choose_stream(op.definition, inputs, options);
  const Device device = stream.device();

  if (tensor::Deferrer* deferrer = tensor::Deferrer::current()) {
    const OpProblem problem = ops::describe(op, device, layouts_of(inputs), attributes, options);
    const tensor::OpCall call{*this, problem.inputs, inputs, problem.attributes, options};
    if (const std::optional<Tensor> output = deferrer->take_op(call, problem, stream)) {
      if (tensor::Recorder::is_listening()) report(call, {*output});
      return {*output};
    }
  }

  std::vector<Buffer> slots;
  ops::Alignments alignments;
  for (const OpInput& input : inputs) {
    if (input.array() == nullptr) continue;
    slots.push_back(tensor::memory_of(*input.array()));
    alignments.push_back(ops::alignment_of(slots.back().address()));
  }

  std::string key = key_of(op, device, inputs, alignments, attributes, options);
  ops::Plan plan = PlanCache::instance().find(key);
  if (!plan) {
    plan = ops::make_plan(op, ops::describe(op, device, layouts_of(inputs), attributes, options), options, alignments);
    PlanCache::instance().add(std::move(key), plan);
  }

  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < plan->output_bytes.size(); ++i) {
    outputs.push_back(allocate_output(stream, plan->problem.outputs[i], plan->output_bytes[i]));
    slots.push_back(tensor::memory_of(outputs.back()));
  }
  for (const OpInput& input : inputs) {
    if (input.array() != nullptr) tensor::state_of(*input.array()).storage->before_read(stream);
  }
  ops::run_plan(*plan, {device, &stream}, std::move(slots));
  if (tensor::Recorder::is_listening()) {
    report({*this, plan->problem.inputs, inputs, plan->problem.attributes, options}, outputs);
  }
  return outputs;
}

}  // namespace metalloid
