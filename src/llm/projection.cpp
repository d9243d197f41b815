#include "llm/projection.h"

#include "llm/matvec.h"
#include "llm/panels.h"

#include <algorithm>

namespace metalloid::llm {
namespace {

constexpr std::uint32_t kThreads = 256;

struct Lookup {
  std::int32_t token_stride;
  float scale;
};

/// The op library's products take more launches, but read the matrix only once.
bool uses_ops(const Matrix& matrix, std::int64_t vectors) {
  constexpr std::int64_t kLargeMatrix = std::int64_t{6} << 20;
  return !matrix.in_panels && vectors > (matrix.bits == 0 && matrix.rows * matrix.columns >= kLargeMatrix ? 4 : 8);
}

void multiply(Encoder& encoder, const Matrix& matrix, const Tensor& input, const Tensor& output) {
  constexpr std::int64_t kMostExpanded = std::int64_t{1} << 26;
  const auto real_rows = [&](const std::optional<Tensor>& padded) { return padded.value().slice(0, 0, matrix.rows); };
  Tensor values = real_rows(matrix.values);
  if (matrix.bits != 0) {
    const Attributes format = {{"bits", matrix.bits}, {"group_size", matrix.group_size}};
    // `quantized_matmul` expands a band at a time, but into memory of its own, which a graph would keep for each
    // matrix.
    if (matrix.rows * matrix.columns > kMostExpanded) {
      encoder.call("quantized_matmul", {input, values, real_rows(matrix.scales), real_rows(matrix.offsets)}, format,
                   output);
      return;
    }
    const Tensor expanded = encoder.scratch("expanded", {matrix.rows, matrix.columns}, input.dtype());
    encoder.call("dequantize", {values, real_rows(matrix.scales), real_rows(matrix.offsets)}, format, expanded);
    values = expanded;
  }
  encoder.call("linear", {input, values}, {}, output);
}

void project_with_ops(Encoder& encoder, const Projection& projection) {
  const Matrix& matrix = projection.matrix;
  const DType dtype = real_type(matrix);
  const Tensor& output = projection.output;
  Tensor input = projection.input;
  if (projection.norm) {
    input = encoder.scratch("normalized", input.shape(), dtype);
    rms_norm(encoder, projection.input, *projection.norm, projection.epsilon, input, false);
  }
  const bool is_gated = projection.up != nullptr;
  if (!matrix.bias && !is_gated && !projection.accumulates && output.dtype() == dtype) {
    multiply(encoder, matrix, input, output);
    return;
  }

  const Tensor product = encoder.scratch("product", output.shape(), dtype);
  multiply(encoder, matrix, input, product);
  const Tensor up_product = is_gated ? encoder.scratch("up product", output.shape(), dtype) : product;
  if (is_gated) multiply(encoder, *projection.up, input, up_product);

  const std::int64_t width = move_width(matrix.rows, output.dtype());
  encoder.launch(
      {.kernel = "finish_product",
       .macros = {{"T", dtype},
                  {"OUT", output.dtype()},
                  {"WIDTH", width},
                  {"BIAS", matrix.bias.has_value()},
                  {"GATED", is_gated},
                  {"ACTIVATION", static_cast<int>(projection.activation)},
                  {"ACCUMULATES", projection.accumulates}},
       .arguments = {Bytes::of(static_cast<std::uint32_t>(matrix.rows / width)), product, matrix.bias.value_or(product),
                     up_product, (is_gated ? *projection.up : matrix).bias.value_or(product), output},
       .groups = {groups_for(matrix.rows / width, kThreads), groups_for(output.shape()[0])},
       .threads = kThreads});
}

}  // namespace

void project(Encoder& encoder, const Projection& projection) {
  if (projection.matrix.in_panels) {
    project_panels(encoder, projection);
  } else if (uses_ops(projection.matrix, projection.input.shape()[0])) {
    project_with_ops(encoder, projection);
  } else {
    launch_matvec(encoder, projection);
  }
}

DType best_vector_type(const Matrix& matrix, std::int64_t vectors) {
  return uses_ops(matrix, vectors) ? real_type(matrix) : DType::float32;
}

void rms_norm(Encoder& encoder, const Tensor& input, const Tensor& weights, float epsilon, const Tensor& output,
              bool accumulates) {
  const std::int64_t columns = input.shape()[1];
  const std::int64_t width = encoder.for_gpu() ? move_width(columns, DType::float32) : 1;
  encoder.launch({.kernel = "rms_norm",
                  .macros = {{"IN", input.dtype()},
                             {"OUT", output.dtype()},
                             {"COLUMNS", columns},
                             {"WIDTH", width},
                             {"ACCUMULATES", accumulates}},
                  .arguments = {Bytes::of(epsilon), weights, input, output},
                  .groups = {groups_for(input.shape()[0])},
                  .threads = encoder.for_gpu() ? 32 * std::min(groups_for(columns / width, 32), 16U) : 32});
}

void embed(Encoder& encoder, const Matrix& embedding, float scale, const Tensor& tokens, std::int64_t token_stride,
           const Tensor& output) {
  if (embedding.in_panels) {
    embed_panels(encoder, embedding, scale, tokens, token_stride, output);
    return;
  }
  encoder.launch(
      {.kernel = "embed",
       .macros = {{"T", real_type(embedding)},
                  {"BITS", embedding.bits},
                  {"GROUP", embedding.group_size},
                  {"COLUMNS", embedding.columns}},
       .arguments = {Bytes::of(Lookup{static_cast<std::int32_t>(token_stride), scale}), tokens, embedding.values,
                     embedding.scales.value_or(embedding.values), embedding.offsets.value_or(embedding.values), output},
       .groups = {groups_for(embedding.columns, kThreads), groups_for(output.shape()[0])},
       .threads = kThreads});
}

}  // namespace metalloid::llm
