// How an op's gradient is written. Each family of ops has a file of rules.
#pragma once

#include "autograd/graph.h"
#include "autograd/keeper.h"

#include <metalloid/op_definition.hpp>

#include <algorithm>

namespace metalloid::autograd {

/// One call of an op, as its rule sees it.
class Step : public Arithmetic {
 public:
  /// What the tape has kept of the call.
  struct Kept {
    OpProblem problem;
    /// Those that no wanted gradient reads are null.
    KeptTensors inputs;
    KeptTensors outputs;
    std::vector<bool> wanted;
  };

  Step(const Arithmetic& arithmetic, const Kept& kept, const Gradients& cotangents)
      : Arithmetic(arithmetic),
        problem(kept.problem),
        cotangents(cotangents),
        gradients(kept.inputs.size()),
        kept_(kept) {}

  /// Of the first output.
  const Tensor& gradient() const { return only(cotangents); }
  const Shape& shape(std::size_t input) const { return problem.input(input).shape; }
  /// These throw InternalError if the rule has not said that it reads them.
  OpInput operand(std::size_t index) const;
  const Tensor& input(std::size_t index) const;
  const Tensor& output(std::size_t index = 0) const;

  bool wants(std::size_t input) const { return input < kept_.wanted.size() && kept_.wanted[input]; }
  /// Calls `compute` for the input's gradient, if that is wanted. It may be of any kind that `Backward` allows.
  void give(std::size_t input, const std::function<Tensor()>& compute);

  /// The attribute as an axis of the first input, counted from the start.
  std::int64_t axis(std::string_view attribute = "dim") const;
  /// Throws ArgumentError: "OP has no gradient CASE".
  [[noreturn]] void refuse(std::string_view which_case) const;

  const OpProblem& problem;
  const Gradients& cotangents;
  Gradients gradients;

 private:
  const Kept& kept_;
};

/// The tensors that one gradient reads, as bits.
using Reads = std::uint32_t;
inline constexpr Reads kNothing = 0;
inline constexpr Reads kInput0 = 1;
inline constexpr Reads kInput1 = 2;
inline constexpr Reads kInput2 = 4;
inline constexpr Reads kInput3 = 8;
inline constexpr Reads kAllInputs = 0xFF;
inline constexpr Reads kOutput0 = 0x100;
inline constexpr Reads kOutput1 = 0x200;
inline constexpr Reads kAllOutputs = 0xFF00;
/// In place of those: an input whose gradient is refused, and one that only picks elements.
inline constexpr Reads kNoGradient = 0x10000;
inline constexpr Reads kIndices = 0x20000;

struct Rule {
  std::vector<std::string_view> ops;
  /// For each input. The last serves for those after it.
  std::vector<Reads> reads;
  /// Null if the outputs count as constants, as those of a comparison do.
  void (*backward)(Step&) = nullptr;
  /// The outputs past these count as constants.
  std::size_t differentiable_outputs = 1;
  /// For an op whose attributes decide what is read.
  Reads (*also_reads)(const OpProblem&) = nullptr;

  Reads reads_of(std::size_t input) const { return reads[std::min(input, reads.size() - 1)]; }
};

using Rules = std::vector<Rule>;
Rules elementwise_rules();
Rules reduce_rules();
Rules norm_rules();
Rules pool_rules();
Rules layout_rules();
Rules matmul_rules();
Rules attention_rules();
Rules linalg_rules();

/// Null if the op has no gradient.
const Rule* find_rule(std::string_view op);

}  // namespace metalloid::autograd
