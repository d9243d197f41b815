#include "autograd/graph.h"

#include <map>
#include <utility>

namespace metalloid::autograd {
namespace {

/// The nodes that a gradient has reached, by their time. Nothing more can reach the latest.
using Waiting = std::map<std::uint64_t, std::shared_ptr<Node>>;

Arithmetic arithmetic_for(const Node& node, const Node::Output& output) {
  return Arithmetic({.software_float64 = node.software_float64, .stream = output.stream});
}

void deliver(const Edge& edge, Tensor gradient, Waiting& waiting) {
  Node& node = *edge.node;
  if (!node.refusal.empty()) throw ArgumentError(node.refusal);
  Node::Output& output = node.outputs[edge.output];
  const Arithmetic arithmetic = arithmetic_for(node, output);
  gradient = arithmetic.sum_to(gradient.to(output.stream), output.shape);
  if (output.sum) gradient = arithmetic.add(arithmetic.wide(*output.sum), gradient);
  output.sum = std::move(gradient);
  waiting.try_emplace(node.time, edge.node);
}

Gradients run(Node& node) {
  Gradients cotangents;
  for (Node::Output& output : node.outputs) {
    const std::optional<Tensor> sum = std::exchange(output.sum, {});
    cotangents.push_back(sum ? std::optional(sum->astype(output.dtype, output.stream)) : std::nullopt);
  }
  return std::exchange(node.backward, {})(arithmetic_for(node, node.outputs.front()), cotangents);
}

}  // namespace

// Without recursion, as a chain can be longer than the stack is deep.
Node::~Node() {
  while (!inputs.empty()) {
    const std::shared_ptr<Node> next = std::move(inputs.back().node);
    inputs.pop_back();
    if (next.use_count() != 1) continue;
    for (Edge& edge : std::exchange(next->inputs, {})) inputs.push_back(std::move(edge));
  }
}

void propagate(std::vector<std::pair<Edge, Tensor>> seeds) {
  Waiting waiting;
  for (auto& [edge, cotangent] : std::exchange(seeds, {})) {
    if (edge.node) deliver(edge, std::move(cotangent), waiting);
  }
  while (!waiting.empty()) {
    const std::shared_ptr<Node> node = std::move(waiting.extract(std::prev(waiting.end())).mapped());
    if (!node->backward) continue;
    Gradients gradients = run(*node);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      std::optional<Tensor>& gradient = gradients[i];
      if (node->inputs[i].node && gradient) deliver(node->inputs[i], *std::move(gradient), waiting);
    }
  }
}

}  // namespace metalloid::autograd
