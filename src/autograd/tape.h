// Watches what a thread does with tensors, and builds the graph of all that depends on some primals.
//
// Tensors are known by their identity, and the tape keeps none alive but those that a gradient will read. A write in
// place is noted with its storage, and joins the history of a tensor when that is next used.
#pragma once

#include "autograd/graph.h"
#include "autograd/keeper.h"
#include "autograd/views.h"
#include "tensor/recording.h"
#include "tensor/storage.h"

#include <unordered_map>

namespace metalloid::autograd {

/// Tapes may nest. The outer one sees all that the inner one does, its backward pass included.
class Tape {
 public:
  Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// Returns the tensor that stands for a new primal.
  Tensor watch(const Tensor& primal);
  /// Ends the recording. Returns, for each primal in turn, its gradient in any floating type.
  Gradients backward(std::span<const Tensor> outputs, std::span<const Tensor> cotangents);

  /// Makes a new tensor a constant for all the thread's tapes, whatever has been written to its memory.
  static void make_constant(const Tensor& tensor);

 private:
  struct Origin {
    /// It also keeps the address from being used again.
    std::weak_ptr<const detail::TensorState> tensor;
    Edge edge;
    /// The writes until then are part of `edge`.
    std::uint64_t time = 0;
  };

  struct Write {
    std::uint64_t time;
    Region target;
    Edge source;
    /// For messages.
    std::string writer;
    /// Whether each element of the target got one of the source. A kernel may have done anything.
    bool is_assignment;
  };

  struct Writes {
    std::weak_ptr<const tensor::Storage> storage;
    std::vector<Write> in_order;
  };

  void listen(const tensor::Operation& operation);
  void record(const tensor::Operation& operation);
  void record_view(const tensor::Operation& operation);
  void record_kernel(const tensor::Operation& operation);
  void record_function(const tensor::Operation& operation);
  void record_op(const tensor::Operation& operation);
  void record_write(const Tensor& target, Edge source, std::string_view writer, bool is_assignment);

  Edge edge_of(const Tensor& tensor);
  std::vector<Edge> edges_of(std::span<const Tensor> tensors);
  void set_edge(const Tensor& tensor, Edge edge);
  std::vector<const Write*> writes_since(const Tensor& tensor, std::uint64_t time) const;
  Edge edge_after(const Tensor& tensor, Edge before, const std::vector<const Write*>& writes);

  std::shared_ptr<Node> add_node(std::vector<Edge> inputs, std::span<const Tensor> outputs, Backward backward);
  /// Makes the outputs depend on a node that no gradient can pass.
  Edge refuse(std::span<const Tensor> outputs, std::string reason);
  bool pass_on_refusal(std::span<const Tensor> inputs, std::span<const Tensor> outputs);

  void forget_the_dead();

  Tape* outer_;
  std::uint64_t time_ = 0;
  std::size_t records_since_sweep_ = 0;
  bool is_recording_ = true;
  /// Whether any op so far has asked for it, so that the sums of its gradients should too.
  bool software_float64_ = false;
  std::vector<std::shared_ptr<Node>> primals_;
  Keeper keeper_;
  std::unordered_map<const detail::TensorState*, Origin> origins_;
  std::unordered_map<const tensor::Storage*, Writes> writes_;
  /// The last member, so that it is the first to go.
  tensor::Recorder recorder_;
};

}  // namespace metalloid::autograd
