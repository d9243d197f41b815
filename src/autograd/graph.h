// What a tape builds, and the pass that carries gradients back through it.
#pragma once

#include "autograd/arithmetic.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace metalloid::autograd {

struct Node;

/// Where a tensor came from. A constant has no node.
struct Edge {
  std::shared_ptr<Node> node;
  std::size_t output = 0;
};

/// A missing one is zero.
using Gradients = std::vector<std::optional<Tensor>>;

/// For a node of one output, which runs only if that has a gradient.
inline const Tensor& only(const Gradients& cotangents) { return *cotangents.front(); }

/// From the gradients of a node's outputs, in their own shapes and types, to those of its inputs. One of the latter
/// may have any floating type, lie on any device, and have a shape to which its input broadcasts.
using Backward = std::function<Gradients(const Arithmetic&, const Gradients&)>;

/// One operation. It lives as long as something that was computed from it, or until its gradients have been passed on.
struct Node {
  struct Output {
    Shape shape;
    DType dtype;
    Stream stream;
    /// Of the gradients that have reached it so far.
    std::optional<Tensor> sum = {};
  };

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// Later than that of each input.
  std::uint64_t time = 0;
  std::vector<Edge> inputs;
  std::vector<Output> outputs;
  /// It owns the tensors that it needs. A primal has none.
  Backward backward;
  bool software_float64 = false;
  /// If it is not empty, this is thrown when a gradient reaches the node.
  std::string refusal;
};

/// Leaves in each primal's node the sum that reaches it from `seeds`, and takes the graph apart as it goes.
void propagate(std::vector<std::pair<Edge, Tensor>> seeds);

}  // namespace metalloid::autograd
