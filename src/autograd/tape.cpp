#include "autograd/tape.h"

#include "autograd/rule.h"
#include "ops/call.h"
#include "ops/problem.h"
#include "ops/support/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace metalloid::autograd {

using detail::Access;
using tensor::Operation;
using tensor::state_of;

namespace {

constexpr std::string_view kRemedy =
    "call it inside a custom_function that has a vjp, or on stop_gradient of its inputs";

Tape*& newest_tape() {
  thread_local Tape* tape = nullptr;
  return tape;
}

bool is_floating(const Tensor& tensor) { return ops::is_floating(tensor.dtype()); }

bool any_traced(const std::vector<Edge>& edges) {
  return std::ranges::any_of(edges, [](const Edge& edge) { return edge.node != nullptr; });
}

bool share_elements(const Tensor& a, const Tensor& b) {
  return state_of(a).storage == state_of(b).storage && Region(a).meets(Region(b));
}

Gradients identity(const Arithmetic& /*arithmetic*/, const Gradients& cotangents) { return cotangents; }

Backward function_backward(CustomFunction function, KeptTensors inputs, KeptTensors outputs) {
  return [function = std::move(function), inputs = std::move(inputs), outputs = std::move(outputs)](
             const Arithmetic& /*arithmetic*/, const Gradients& sums) {
    CustomFunction::Tensors primals;
    CustomFunction::Tensors results;
    CustomFunction::Tensors cotangents;
    for (const auto& input : inputs) primals.push_back(input->get("a custom_function"));
    for (const auto& output : outputs) {
      const Tensor& result = results.emplace_back(output->get("a custom_function"));
      const std::optional<Tensor>& sum = sums[cotangents.size()];
      // A copy, as the rule's kernels may ignore strides, or work in place.
      cotangents.push_back(sum ? sum->clone(result.stream())
                               : Tensor::full(result.shape(), 0, result.dtype(), result.stream()));
    }
    const CustomFunction::Tensors gradients = function.vjp(primals, cotangents, results);
    return Gradients(gradients.begin(), gradients.end());
  };
}

}  // namespace

Tape::Tape() : outer_(std::exchange(newest_tape(), this)), recorder_(std::bind_front(&Tape::listen, this)) {}

Tape::~Tape() { newest_tape() = outer_; }

Tensor Tape::watch(const Tensor& primal) {
  Tensor watched = alias_of(primal);
  primals_.push_back(add_node({}, {&watched, 1}, {}));
  keeper_.trust(primal);
  return watched;
}

Gradients Tape::backward(std::span<const Tensor> outputs, std::span<const Tensor> cotangents) {
  std::vector<std::pair<Edge, Tensor>> seeds;
  seeds.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) seeds.emplace_back(edge_of(outputs[i]), cotangents[i]);
  is_recording_ = false;
  origins_.clear();
  writes_.clear();
  propagate(std::move(seeds));

  Gradients gradients;
  for (const auto& primal : primals_) gradients.push_back(std::exchange(primal->outputs.front().sum, {}));
  return gradients;
}

void Tape::make_constant(const Tensor& tensor) {
  for (Tape* tape = newest_tape(); tape != nullptr; tape = tape->outer_) tape->set_edge(tensor, {});
}

// Once the recording has ended, every tensor is a constant. The keeper still hears of writes, as a custom rule can make
// them.
void Tape::listen(const Operation& operation) {
  recorder_.outside([&] {
    // An outer tape must see the copies before it sees the write.
    keeper_.guard(operation);
    tensor::Recorder::report(operation);
    if (is_recording_) record(operation);
  });
}

void Tape::record(const Operation& operation) {
  switch (operation.kind) {
    case Operation::Kind::view:
      record_view(operation);
      break;
    case Operation::Kind::copy:
      if (const auto edges = edges_of(operation.inputs);
          any_traced(edges) && !pass_on_refusal(operation.inputs, operation.outputs)) {
        add_node(edges, operation.outputs, identity);
      }
      break;
    case Operation::Kind::assignment:
      record_write(operation.outputs[0], operation.inputs.empty() ? Edge() : edge_of(operation.inputs[0]),
                   "an assignment", true);
      break;
    case Operation::Kind::kernel:
      record_kernel(operation);
      break;
    case Operation::Kind::function:
      record_function(operation);
      break;
    case Operation::Kind::op:
      record_op(operation);
      break;
  }
  forget_the_dead();
}

void Tape::record_view(const Operation& operation) {
  const Tensor& base = operation.inputs[0];
  const Tensor& view = operation.outputs[0];
  const Edge edge = edge_of(base);
  if (operation.name == "as_strided" && !lies_within(Region(view), Region(base))) {
    // Without an origin, a view of a constant takes up all the writes to its storage.
    if (!edge.node) return;
    refuse(operation.outputs,
           "as_strided has no gradient unless its tensor has no gaps or overlaps, and the view lies within it");
  } else if (!edge.node) {
    set_edge(view, {});
  } else if (view.dtype() != base.dtype()) {
    refuse(operation.outputs, fmt::format("view has no gradient when it takes the bits of {} for {}",
                                          to_string(base.dtype()), to_string(view.dtype())));
  } else if (!pass_on_refusal(operation.inputs, operation.outputs)) {
    add_node({edge}, operation.outputs, view_backward(operation));
  }
}

void Tape::record_kernel(const Operation& operation) {
  const std::string writer = fmt::format("the kernel '{}'", operation.name);
  Edge source;
  if (any_traced(edges_of(operation.inputs))) {
    // A mask is a constant, as that of a comparison is.
    std::vector<Tensor> outputs;
    std::ranges::copy_if(operation.outputs, std::back_inserter(outputs),
                         [](const Tensor& output) { return output.dtype() != DType::boolean; });
    source = refuse(outputs, fmt::format("{} has no gradient: {}", writer, kRemedy));
  }
  for (const Tensor& target : operation.overwritten) {
    record_write(target, target.dtype() != DType::boolean ? source : Edge(), writer, false);
  }
}

void Tape::record_function(const Operation& operation) {
  std::vector<Edge> edges = edges_of(operation.inputs);
  const bool captures = any_traced(edges_of(operation.captured));
  const bool is_traced = captures || any_traced(edges);
  const bool overwrites_input = std::ranges::any_of(operation.overwritten, [&](const Tensor& target) {
    return std::ranges::any_of(operation.inputs, std::bind_front(share_elements, std::cref(target)));
  });
  for (const Tensor& target : operation.overwritten) {
    const bool taints = is_traced && is_floating(target);
    record_write(target, taints ? refuse({}, "what a custom_function writes to other tensors has no gradient") : Edge(),
                 "a custom_function", false);
  }
  for (const Tensor& output : operation.outputs) set_edge(output, {});
  if (!is_traced || pass_on_refusal(operation.inputs, operation.outputs)) return;
  if (captures || overwrites_input) {
    refuse(operation.outputs,
           captures ? "a custom_function has gradients only for its positional arguments, but it uses another tensor "
                      "that needs one: pass that as an argument, or through stop_gradient"
                    : "a custom_function has no gradient if it writes to its arguments; a kernel's parameter "
                      "counts as written unless it is const");
    return;
  }

  const auto keep_all = [&](std::span<const Tensor> tensors) {
    KeptTensors kept;
    for (const Tensor& tensor : tensors) kept.push_back(keeper_.keep(tensor, tensor.stream()));
    return kept;
  };
  add_node(std::move(edges), operation.outputs,
           function_backward(*operation.function, keep_all(operation.inputs), keep_all(operation.outputs)));
}

void Tape::record_op(const Operation& operation) {
  const tensor::OpCall& call = *operation.call;
  software_float64_ = software_float64_ || call.options.software_float64;
  const Rule* rule = find_rule(operation.name);
  std::vector<Edge> edges(call.layouts.size());
  std::vector<Tensor> values;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor* input = call.inputs[i].array();
    if (input == nullptr || (rule != nullptr && rule->reads_of(i) == kIndices)) continue;
    edges[i] = edge_of(*input);
    values.push_back(*input);
  }
  if (!any_traced(edges)) return;
  if (rule == nullptr) {
    refuse(operation.outputs, fmt::format("the op '{}' has no gradient: {}", operation.name, kRemedy));
    return;
  }
  if (rule->backward == nullptr || pass_on_refusal(values, operation.outputs)) return;

  const auto outputs = operation.outputs.first(std::min(rule->differentiable_outputs, operation.outputs.size()));
  const Stream& stream = outputs.front().stream();
  Step::Kept kept{.problem = {.op = call.op.name(),
                              .device = stream.device(),
                              .inputs = call.layouts,
                              .attributes = call.attributes,
                              .outputs = {}},
                  .inputs = KeptTensors(edges.size()),
                  .outputs = KeptTensors(operation.outputs.size()),
                  .wanted = {}};
  Reads reads = rule->also_reads != nullptr ? rule->also_reads(kept.problem) : kNothing;
  for (std::size_t i = 0; i < edges.size(); ++i) {
    kept.wanted.push_back(edges[i].node != nullptr);
    if (edges[i].node) reads |= rule->reads_of(i);
    if ((reads & kNoGradient) == 0) continue;
    refuse(outputs, fmt::format("the op '{}' has no gradient with respect to its input '{}'", operation.name,
                                ops::declared_input(Access::state(call.op)->definition, i).name));
    return;
  }

  const auto is_read = [&](Reads first, std::size_t index) { return index < 8 && (reads & (first << index)) != 0; };
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor* input = call.inputs[i].array();
    if (input != nullptr && is_read(kInput0, i)) kept.inputs[i] = keeper_.keep(*input, stream);
  }
  for (const Tensor& output : operation.outputs) {
    const std::size_t index = kept.problem.outputs.size();
    if (is_read(kOutput0, index)) kept.outputs[index] = keeper_.keep(output, stream);
    kept.problem.outputs.push_back(output.layout());
  }
  add_node(std::move(edges), outputs,
           [rule, kept = std::move(kept)](const Arithmetic& arithmetic, const Gradients& cotangents) {
             Step step(arithmetic, kept, cotangents);
             rule->backward(step);
             return std::move(step.gradients);
           });
}

void Tape::record_write(const Tensor& target, Edge source, std::string_view writer, bool is_assignment) {
  const auto& storage = state_of(target).storage;
  Writes& writes = writes_[storage.get()];
  writes.storage = storage;
  writes.in_order.push_back({++time_, Region(target), std::move(source), std::string(writer), is_assignment});
}

Edge Tape::edge_of(const Tensor& tensor) {
  const auto found = origins_.find(&state_of(tensor));
  const Origin origin = found != origins_.end() ? found->second : Origin();
  const std::vector<const Write*> writes = writes_since(tensor, origin.time);
  if (writes.empty()) return origin.edge;
  Edge edge = edge_after(tensor, origin.edge, writes);
  set_edge(tensor, edge);
  return edge;
}

std::vector<Edge> Tape::edges_of(std::span<const Tensor> tensors) {
  std::vector<Edge> edges;
  for (const Tensor& tensor : tensors) edges.push_back(edge_of(tensor));
  return edges;
}

void Tape::set_edge(const Tensor& tensor, Edge edge) {
  const detail::TensorState& state = state_of(tensor);
  if (!edge.node && !writes_.contains(state.storage.get())) return;
  origins_[&state] = {Access::state(tensor), std::move(edge), time_};
}

std::vector<const Tape::Write*> Tape::writes_since(const Tensor& tensor, std::uint64_t time) const {
  const auto found = writes_.find(state_of(tensor).storage.get());
  if (found == writes_.end()) return {};
  const std::vector<Write>& all = found->second.in_order;
  const Region region(tensor);
  std::vector<const Write*> writes;
  for (auto write = std::ranges::upper_bound(all, time, {}, &Write::time); write != all.end(); ++write) {
    if (write->target.meets(region)) writes.push_back(&*write);
  }
  return writes;
}

Edge Tape::edge_after(const Tensor& tensor, Edge before, const std::vector<const Write*>& writes) {
  const Region region(tensor);
  std::vector<Edge> inputs = {std::move(before)};
  std::vector<Region> targets;
  const Write* opaque = nullptr;
  for (const Write* write : writes) {
    const bool is_plain = write->is_assignment && write->target.layout.dtype == tensor.dtype() &&
                          !(write->source.node && write->target.overlaps_itself());
    if (is_plain && write->target.is_same_as(region)) {
      // As after `x += y`: all of it is a copy of the source.
      inputs = {write->source};
      targets.clear();
      opaque = nullptr;
    } else if (write->source.node || any_traced(inputs)) {
      if (!is_plain) opaque = write;
      inputs.push_back(write->source);
      targets.push_back(write->target);
    }
  }
  if (!any_traced(inputs)) return {};
  if (opaque != nullptr || !is_floating(tensor)) {
    const auto refusing =
        std::ranges::find_if(inputs, [](const Edge& edge) { return edge.node && !edge.node->refusal.empty(); });
    if (refusing != inputs.end()) return *refusing;
    if (opaque == nullptr && tensor.dtype() != DType::complex64) return {};
    return refuse({}, fmt::format("{} has overwritten a tensor in a way that has no gradient",
                                  (opaque != nullptr ? opaque : writes.back())->writer));
  }
  Backward backward = targets.empty() ? Backward(identity) : overwritten_backward(region, std::move(targets));
  return {add_node(std::move(inputs), {&tensor, 1}, std::move(backward))};
}

std::shared_ptr<Node> Tape::add_node(std::vector<Edge> inputs, std::span<const Tensor> outputs, Backward backward) {
  auto node = std::make_shared<Node>();
  node->time = ++time_;
  node->inputs = std::move(inputs);
  node->backward = std::move(backward);
  node->software_float64 = software_float64_;
  for (const Tensor& output : outputs) {
    if (is_floating(output)) set_edge(output, {node, node->outputs.size()});
    if (output.dtype() == DType::complex64) refuse({&output, 1}, "complex64 tensors have no gradients");
    node->outputs.push_back({output.shape(), output.dtype(), output.stream()});
  }
  return node;
}

Edge Tape::refuse(std::span<const Tensor> outputs, std::string reason) {
  Edge edge{std::make_shared<Node>()};
  edge.node->refusal = std::move(reason);
  for (const Tensor& output : outputs) set_edge(output, edge);
  return edge;
}

/// No gradient is computed for integers. So where they carry values, as quantised ones do, their refusal goes ahead.
bool Tape::pass_on_refusal(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  for (const Tensor& input : inputs) {
    const Edge edge = is_floating(input) ? Edge() : edge_of(input);
    if (!edge.node) continue;
    for (const Tensor& output : outputs) set_edge(output, edge);
    return true;
  }
  return false;
}

/// A branch that nothing uses any more is freed here. The cost for each operation is constant.
void Tape::forget_the_dead() {
  if (++records_since_sweep_ * 16 < origins_.size() + writes_.size() + keeper_.size()) return;
  records_since_sweep_ = 0;
  std::erase_if(origins_, [](const auto& entry) { return entry.second.tensor.expired(); });
  std::erase_if(writes_, [](const auto& entry) { return entry.second.storage.expired(); });
  keeper_.forget_the_dead();
}

}  // namespace metalloid::autograd
