// Lets a later layer, such as one that takes gradients or fuses kernels, see the operations on tensors.
#pragma once

#include <metalloid/custom_function.hpp>
#include <metalloid/export.hpp>
#include <metalloid/tensor.hpp>

#include <functional>
#include <span>
#include <string_view>

namespace metalloid::tensor {

/// src/ops/call.h defines it.
struct OpCall;

struct Operation {
  enum class Kind : std::uint8_t {
    /// The output shares the input's memory.
    view,
    /// The output has the input's values, in its own type and on its own device.
    copy,
    /// The output, which is not new, is about to be overwritten with the input, or with a constant if there is none.
    assignment,
    kernel,
    function,
    op,
  };

  Kind kind;
  /// Of the call, or of the kernel.
  std::string_view name;
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  /// For `Kind::function`. What its forward did is not reported.
  const CustomFunction* function = nullptr;
  /// For `Kind::op`.
  const OpCall* call = nullptr;
  /// What the layouts of a view do not always tell: the axes of "permute" and "transpose", the axis and the index of
  /// "select", and the axis, the first index and the step of "slice".
  std::span<const std::int64_t> arguments = {};
  /// What a function's forward read besides its inputs.
  std::span<const Tensor> captured = {};
  /// The existing tensors that a kernel is about to write to, or that a function's forward may have written to.
  std::span<const Tensor> overwritten = {};
};

/// While it exists, it is told of each operation that its thread has queued. Only the newest is, and not of those
/// that its own callback makes. One with no callback hides operations from the others.
class METALLOID_API Recorder {
 public:
  explicit Recorder(std::function<void(const Operation&)> callback = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  static bool is_listening();
  static void report(const Operation& operation);

  /// Runs `work` in the sight of the recorder that this one displaced.
  void outside(const std::function<void()>& work) const;

 private:
  std::function<void(const Operation&)> callback_;
  Recorder* outer_;
};

/// Reports an operation of one input, and returns its output.
inline Tensor recorded(Operation::Kind kind, std::string_view name, const Tensor& input, Tensor output) {
  Recorder::report({.kind = kind, .name = name, .inputs = {&input, 1}, .outputs = {&output, 1}});
  return output;
}

}  // namespace metalloid::tensor
