#include "fusion/graph.h"

#include "ops/support/builtin_launch.h"
#include "tensor/storage.h"

#include <fmt/format.h>

#include <algorithm>

namespace metalloid::fusion {
namespace {

/// Null if the source is a number, or has still to be computed.
const Tensor* array_of(const Node::Source& source) {
  const auto* node = std::get_if<std::shared_ptr<Node>>(&source);
  if (node == nullptr) return std::get_if<Tensor>(&source);
  const std::optional<Tensor>& result = (*node)->result;
  return result ? &*result : nullptr;
}

std::size_t position_of(const std::vector<Tensor>& arrays, const Tensor& array) {
  const auto is_same = [&](const Tensor& other) {
    return tensor::state_of(other).storage == tensor::state_of(array).storage && other.offset() == array.offset() &&
           other.dtype() == array.dtype() && other.shape() == array.shape() && other.strides() == array.strides();
  };
  return static_cast<std::size_t>(std::ranges::find_if(arrays, is_same) - arrays.begin());
}

std::string name_of(const Graph& graph, const Node* node) {
  return fmt::format("t{}", std::ranges::find(graph.nodes, node) - graph.nodes.begin());
}

}  // namespace

Graph::Graph(std::span<Node* const> roots) {
  for (Node* root : roots) add(*root);
}

void Graph::add(Node& node) {
  if (std::ranges::find(nodes, &node) != nodes.end()) return;
  for (const Node::Source& source : node.sources) {
    if (const Tensor* array = array_of(source)) {
      if (position_of(arrays, *array) == arrays.size()) arrays.push_back(*array);
    } else if (const auto* producer = std::get_if<std::shared_ptr<Node>>(&source)) {
      add(**producer);
    }
  }
  nodes.push_back(&node);
}

std::pair<Program, std::vector<OpInput>> program_of(const Graph& graph, std::span<Node* const> roots,
                                                    std::optional<Reducer> reducer) {
  Program program;
  std::vector<OpInput> inputs(graph.arrays.begin(), graph.arrays.end());
  for (const Tensor& array : graph.arrays) program.arrays.push_back(array.dtype());

  for (const Node* node : graph.nodes) {
    std::vector<std::string> arguments;
    for (std::size_t i = 0; i < node->sources.size(); ++i) {
      if (const Tensor* array = array_of(node->sources[i])) {
        arguments.push_back(fmt::format("x{}", position_of(graph.arrays, *array)));
      } else if (const auto* producer = std::get_if<std::shared_ptr<Node>>(&node->sources[i])) {
        arguments.push_back(name_of(graph, producer->get()));
      } else {
        arguments.push_back(fmt::format("numbers.n{}", program.numbers.size()));
        program.numbers.push_back(node->call.working);
        inputs.emplace_back(node->call.arguments[i].number);
      }
    }
    program.body += fmt::format("  const {} {} = {};\n", ops::Macro(node->layout.dtype).text, name_of(graph, node),
                                ops::call_text(node->call, arguments));
    if (std::ranges::count(program.files, node->file) == 0) program.files.push_back(node->file);
    program.has_float64 |= node->call.working == DType::float64;
  }

  for (const Node* root : roots) {
    std::string value = name_of(graph, root);
    if (reducer) {
      value = ops::converted_text(value, root->layout.dtype, reducer->result);
      value = ops::converted_text(value, reducer->result, reducer->total);
    }
    program.body += fmt::format("  y{} = {};\n", program.outputs.size(), value);
    program.outputs.push_back(reducer ? reducer->total : root->layout.dtype);
  }
  program.has_float64 |=
      std::ranges::count(program.arrays, DType::float64) + std::ranges::count(program.outputs, DType::float64) > 0;
  program.reducer = std::move(reducer);
  return {std::move(program), std::move(inputs)};
}

}  // namespace metalloid::fusion
