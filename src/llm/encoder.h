// Where the decoder's launches go: onto a stream at once, or into a graph.
#pragma once

#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

#include <metalloid/op.hpp>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace metalloid::llm {

using ops::ceil_div;
using ops::Macro;

struct KernelLaunch {
  /// The kernel of this name in kernels/llm/NAME.metal, or else in `file`.
  std::string_view kernel = {};
  std::string_view file = {};
  /// Each set of them is compiled apart. A model's own sizes may be among them, but no length of a sequence.
  std::map<std::string, Macro> macros = {};
  /// By buffer index. A tensor is contiguous.
  std::vector<std::variant<Tensor, Bytes>> arguments = {};
  Size3 groups = {};
  std::uint32_t threads = 0;
};

class Encoder {
 public:
  /// `for_gpu` picks the kernels' form. With no graph, the work goes to the stream.
  Encoder(Stream stream, bool for_gpu, Graph* graph = nullptr);

  Device device() const { return stream_.device(); }
  bool for_gpu() const { return for_gpu_; }

  /// Defines the macros of kernels/ops/common.h besides, and OVERLAPS for kernels/llm/order.h.
  void launch(KernelLaunch kernel);
  /// Runs an op of the registry into `output`, which must have the layout that the op gives it.
  void call(std::string_view op, const std::vector<Tensor>& inputs, const Attributes& attributes, const Tensor& output);

  /// Undefined memory. All calls with one name share it, so that the layers do.
  Tensor scratch(std::string_view name, Shape shape, DType dtype);

 private:
  /// Each layer uses it again, with other arguments.
  Launch& launch_of(KernelLaunch& kernel);

  Stream stream_;
  bool for_gpu_;
  Graph* graph_;
  std::map<std::string, Buffer, std::less<>> scratch_;
  std::map<std::string, Launch> launches_;
  std::map<std::string, OpPlan> plans_;
};

/// An extent of a grid.
inline std::uint32_t groups_for(std::int64_t items, std::int64_t items_in_group = 1) {
  return static_cast<std::uint32_t>(ceil_div(items, items_in_group));
}

}  // namespace metalloid::llm
