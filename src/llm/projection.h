// Products with a model's matrices, and the cheap work before and after them that a kernel can take along.
#pragma once

#include "llm/encoder.h"
#include "llm/weights.h"

namespace metalloid::llm {

/// output = finish(matrix * norm(input) + bias), for each row of the input.
struct Projection {
  const Matrix& matrix;
  /// (vectors, columns) and (vectors, rows). Each is float32 or has the model's type.
  Tensor input;
  Tensor output;
  /// The weights of an RMS norm. With them, the input is float32.
  std::optional<Tensor> norm = {};
  float epsilon = 0;
  /// With this second matrix, the result is `activation(matrix * x) * (up * x)`.
  const Matrix* up = nullptr;
  Activation activation = Activation::silu;
  /// Adds the result to the output, which is then float32.
  bool accumulates = false;
};

void project(Encoder& encoder, const Projection& projection);

/// Writes `scale` times the row of each token to `output`: float32 of shape (count, columns). The tokens are int32,
/// `token_stride` apart, and in range.
void embed(Encoder& encoder, const Matrix& embedding, float scale, const Tensor& tokens, std::int64_t token_stride,
           const Tensor& output);

}  // namespace metalloid::llm
