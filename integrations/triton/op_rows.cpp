#include "op_rows.h"

#include <algorithm>
#include <array>
#include <optional>

namespace metalloid::triton {
namespace {

bool is_array(const OpCall& call, std::size_t i) { return call.inputs[i].kind == METALLOID_VALUE_LAYOUT; }
std::int64_t rank(const OpCall& call, std::size_t i = 0) {
  return static_cast<std::int64_t>(call.inputs[i].layout->ndim);
}

/// A boolean, an integer or a list of them.
std::optional<Shape> integers(const OpCall& call, std::string_view name) {
  const auto found = std::ranges::find(call.attributes, name, &metalloid_value::name);
  if (found == call.attributes.end()) return std::nullopt;
  if (found->kind == METALLOID_VALUE_INTS) return Shape(found->integers, found->integers + found->count);
  return Shape{found->integer};
}

/// An empty list of axes means all of them.
bool spares_axis_0(const std::optional<Shape>& axes, std::int64_t rank) {
  return axes && !axes->empty() && std::ranges::none_of(*axes, [&](std::int64_t a) { return a == 0 || a == -rank; });
}

/// The request gives the first input, and the others are the model's weights.
bool only_first(const OpCall& call) { return call.from_request[0] && std::ranges::count(call.from_request, true) == 1; }

/// The request gives every array, and they have one rank.
bool all_alike(const OpCall& call) {
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (is_array(call, i) && (!call.from_request[0] || !call.from_request[i] || rank(call, i) != rank(call)))
      return false;
  }
  return true;
}

/// The request's arrays, and no others, reach axis 0 of the output.
bool broadcasts(const OpCall& call) {
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (!is_array(call, i)) continue;
    const metalloid_layout& layout = *call.inputs[i].layout;
    const bool is_full = layout.ndim == call.output_rank;
    if (call.from_request[i] ? !is_full : is_full && layout.shape[0] != 1) return false;
  }
  return true;
}

bool along_dim(const OpCall& call) { return all_alike(call) && spares_axis_0(integers(call, "dim"), rank(call)); }
bool rows_of_first(const OpCall& call) { return only_first(call) && rank(call) >= 2; }
bool batches(const OpCall& call) { return all_alike(call) && rank(call) >= 3; }

struct Family {
  /// Each has a space on both sides.
  std::string_view ops;
  bool (*keeps_rows_apart)(const OpCall&);
};

constexpr auto kFamilies = std::to_array<Family>({
    {" abs add axpy bitwise_and bitwise_not bitwise_or bitwise_xor cast ceil clamp clamp_max clamp_min contiguous cos"
     " div elu eq erf exp expm1 floor ge gelu gt hardswish isnan le leaky_relu log log1p logical_and logical_not"
     " logical_or lt maximum minimum mish mul ne neg pow reciprocal relu relu6 remainder round rsqrt selu sigmoid sign"
     " silu sin sqrt square sub tanh where ",
     broadcasts},
    {" all amax amin any argmax argmin cat cumsum gather log_softmax max mean min prod repeat_interleave scatter"
     " scatter_add scatter_reduce slice softmax split std sum var vector_norm ",
     along_dim},
    {" sort topk ",
     [](const OpCall& call) { return spares_axis_0(integers(call, "dim").value_or(Shape{-1}), rank(call)); }},
    {" transpose ",
     [](const OpCall& call) {
       return spares_axis_0(integers(call, "dim0"), rank(call)) && spares_axis_0(integers(call, "dim1"), rank(call));
     }},
    {" permute ", [](const OpCall& call) { return integers(call, "dims").value().at(0) == 0; }},
    {" embedding one_hot quantize_per_tensor dequantize_per_tensor ", only_first},
    {" adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d"
     " adaptive_max_pool3d avg_pool1d avg_pool2d avg_pool3d global_avg_pool global_max_pool group_norm linear"
     " local_response_norm max_pool1d max_pool2d max_pool3d mm mv prelu quantized_matmul ",
     rows_of_first},
    {" layer_norm rms_norm ",
     [](const OpCall& call) {
       return only_first(call) && std::ssize(integers(call, "normalized_shape").value()) < rank(call);
     }},
    {" batch_norm ",
     [](const OpCall& call) { return only_first(call) && integers(call, "training").value_or(Shape{0}) == Shape{0}; }},
    // With running statistics, it gives their new values too.
    {" instance_norm ", [](const OpCall& call) { return only_first(call) && !is_array(call, 1); }},
    // With fewer axes than the weight, the first is the channels.
    {" conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d ",
     [](const OpCall& call) { return only_first(call) && rank(call) == rank(call, 1); }},
    {" matmul ", [](const OpCall& call) { return batches(call) || (rows_of_first(call) && rank(call, 1) <= 2); }},
    {" baddbmm bmm scaled_dot_product_attention svd svdvals ", batches},
});

}  // namespace

bool keeps_rows_apart(const OpCall& call) {
  const std::string word = fmt::format(" {} ", call.op);
  return std::ranges::any_of(kFamilies, [&](const Family& family) {
    return family.ops.find(word) != std::string_view::npos && family.keeps_rows_apart(call);
  });
}

}  // namespace metalloid::triton
