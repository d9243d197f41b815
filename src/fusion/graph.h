// The element-wise work that has been put off, and the MSL for a part of it.
#pragma once

#include "fusion/reduction.h"
#include "ops/elementwise/functions.h"
#include "tensor/deferral.h"

#include <memory>
#include <span>
#include <variant>

namespace metalloid::fusion {

class Trace;

/// One op. Its consumers hold it, and not its storage, so the storage lives only while the user can still read it.
struct Node final : tensor::Pending {
  /// Nothing, for a number.
  using Source = std::variant<std::monostate, Tensor, std::shared_ptr<Node>>;

  std::shared_ptr<Trace> trace;
  /// One with no function only converts.
  ops::ScalarCall call;
  std::string_view file;
  /// One for each of the call's arguments.
  std::vector<Source> sources;
  Layout layout;
  /// They name the stream.
  OpOptions options;
  std::weak_ptr<tensor::Storage> storage;
  /// Once it is set, there are no sources.
  std::optional<Tensor> result;
  /// Whether some kernel has computed it without writing it out.
  bool was_inlined = false;

  void compute() override;
};

/// All that some nodes need.
struct Graph {
  /// Each follows its sources.
  std::vector<Node*> nodes;
  std::vector<Tensor> arrays;

  explicit Graph(std::span<Node* const> roots);

 private:
  void add(Node& node);
};

/// What a kernel does to each element. It knows nothing of shapes, strides or the numbers' values.
struct Program {
  std::vector<DType> arrays;
  std::vector<DType> numbers;
  std::vector<DType> outputs;
  /// Statements that set y0, y1... from x0, x1... and `numbers`.
  std::string body;
  /// Under kernels/. They have its functions.
  std::vector<std::string_view> files;
  bool has_float64 = false;
  /// It takes the only output.
  std::optional<Reducer> reducer;
};

/// The program, and its inputs: the arrays and then the numbers.
std::pair<Program, std::vector<OpInput>> program_of(const Graph& graph, std::span<Node* const> roots,
                                                    std::optional<Reducer> reducer);

}  // namespace metalloid::fusion
