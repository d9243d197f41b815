// Products of vectors and matrices. All the tensors of a call have one type, and transposed views are read in place.
#pragma once

#include <metalloid/op.hpp>

namespace metalloid::ops {

/// What the product is multiplied by, and what the tensor that is added to it is. A factor of 0 means that its
/// tensors are not read, so a NaN in them has no effect.
struct AddmmParameters {
  double alpha = 1;
  double beta = 1;
};

struct GemmParameters {
  /// It and the bias broadcast to the result.
  std::optional<Tensor> c = {};
  double alpha = 1;
  double beta = 1;
  std::optional<Tensor> bias = {};
  /// Each swaps the last two axes of its operand.
  bool trans_a = false;
  bool trans_b = false;
  /// "none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid" or "tanh".
  std::string activation = "none";
};

/// The sum of the products of two vectors' elements.
METALLOID_API Tensor dot(const Tensor& input, const Tensor& tensor, const OpOptions& options = {});
/// A matrix times a vector.
METALLOID_API Tensor mv(const Tensor& input, const Tensor& vec, const OpOptions& options = {});
/// A matrix times a matrix.
METALLOID_API Tensor mm(const Tensor& input, const Tensor& mat2, const OpOptions& options = {});
/// The products of two stacks of matrices, of one length.
METALLOID_API Tensor bmm(const Tensor& input, const Tensor& mat2, const OpOptions& options = {});
/// The product of vectors, matrices or batches of matrices, which broadcast.
METALLOID_API Tensor matmul(const Tensor& input, const Tensor& other, const OpOptions& options = {});

/// `beta * input + alpha * mv(mat, vec)`.
METALLOID_API Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec,
                           const AddmmParameters& factors = {}, const OpOptions& options = {});
/// `beta * input + alpha * mm(mat1, mat2)`.
METALLOID_API Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                           const AddmmParameters& factors = {}, const OpOptions& options = {});
/// `beta * input + alpha * bmm(batch1, batch2)`.
METALLOID_API Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
                             const AddmmParameters& factors = {}, const OpOptions& options = {});

/// `input` times the transpose of `weight`, plus `bias`.
METALLOID_API Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                            const OpOptions& options = {});
/// `activation(alpha * matmul(a, b) + beta * c + bias)`, for matrices or batches of them.
METALLOID_API Tensor gemm(const Tensor& a, const Tensor& b, const GemmParameters& terms = {},
                          const OpOptions& options = {});

}  // namespace metalloid::ops
