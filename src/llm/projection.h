// Products with a model's matrices, and the cheap work before and after them that a kernel can take along.
#pragma once

#include "llm/encoder.h"
#include "llm/weights.h"

#include <numeric>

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

/// The type that `project` handles best, for that many vectors between two products.
DType best_vector_type(const Matrix& matrix, std::int64_t vectors);

/// The RMS norm of each row of `input`, written or added to `output`.
void rms_norm(Encoder& encoder, const Tensor& input, const Tensor& weights, float epsilon, const Tensor& output,
              bool accumulates);

/// The model's type.
inline DType real_type(const Matrix& matrix) { return matrix.scales.value_or(matrix.values).dtype(); }

/// The most elements, up to 16 bytes of them, that can move as one along rows of that length.
inline std::int64_t move_width(std::int64_t length, DType dtype) {
  return std::gcd(length, static_cast<std::int64_t>(16 / size_of(dtype)));
}

/// Writes `scale` times the row of each token to `output`: float32 of shape (count, columns). The tokens are int32,
/// `token_stride` apart, and in range.
void embed(Encoder& encoder, const Matrix& embedding, float scale, const Tensor& tokens, std::int64_t token_stride,
           const Tensor& output);

}  // namespace metalloid::llm
