// Decides whether a candidate is right.
#pragma once

#include "harness/guarded_buffers.h"
#include "tune/host_arrays.h"
#include "tune/runner.h"

#include <metalloid/check.hpp>

namespace metalloid::tune {

/// A problem's inputs, by the position of their arrays. No candidate is given these themselves.
using Inputs = std::map<std::size_t, Tensor>;

/// One copy of a problem's arrays, between margins that show an overrun.
class GuardedArrays {
 public:
  GuardedArrays(const std::vector<Array>& arrays, const Inputs& inputs, const Device& device);

  const Buffers& buffers() const { return buffers_; }

  /// Puts the inputs back, fills the other arrays with `poison`, and runs. Returns the device's seconds.
  double run(const Runner& runner, std::uint8_t poison);
  /// The same, but only the outputs are prepared, as between timed runs.
  void run_again(const Runner& runner, std::uint8_t poison);
  /// Empty unless something has written to a margin. After that, this object is of no use.
  std::string overrun() const;
  Tensor tensor(std::size_t array) const;

 private:
  void prepare(std::size_t array, std::uint8_t poison);

  const std::vector<Array>* arrays_;
  const Inputs* inputs_;
  Stream stream_;
  std::vector<ArgumentInfo> names_;
  GuardedBuffers memory_;
  Buffers buffers_;
};

struct Verdict {
  Comparison comparison;
  /// It overran or spoiled an input, and so would harm those that are timed with it.
  bool is_harmful = false;
  /// Of a single run, from a cold start.
  double seconds = 0;
};

class Judge {
 public:
  /// Makes the inputs. `problem` must outlive this object.
  Judge(const Problem& problem, Pipelines& pipelines);

  /// Computes the right answer, and returns how: "matmul in float32".
  std::string find_answer();

  const Inputs& inputs() const { return inputs_; }
  const Buffers& buffers() const { return guarded_->buffers(); }

  Verdict judge(const Runner& runner);
  /// The checker's findings. `pipelines` are those of its device.
  std::vector<Finding> check(const Call& call, const Checker& checker, Pipelines& pipelines) const;

 private:
  std::vector<Tensor> run_ops(DType precision) const;
  std::vector<Tensor> run_kernel() const;
  /// Adds what the last run did.
  void examine(std::uint8_t poison, Verdict& verdict);

  const Problem* problem_;
  Pipelines* pipelines_;
  Inputs inputs_;
  std::vector<std::size_t> outputs_;
  std::vector<Expected> expected_;
  std::unique_ptr<GuardedArrays> guarded_;
  bool margins_are_sound_ = true;
  HostArray found_;
};

}  // namespace metalloid::tune
