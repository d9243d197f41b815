// Matrix decompositions, as in torch.linalg.
#pragma once

#include <metalloid/export.hpp>
#include <metalloid/op.hpp>
#include <metalloid/tensor.hpp>

namespace metalloid::ops {

/// A = U diag(S) Vh, with S in descending order.
struct SvdResult {
  Tensor u;
  Tensor s;
  Tensor vh;
};

/// Of each float32 or float64 matrix in the last two axes. It waits for the result, and throws ArgumentError if an
/// element is NaN or infinite, and Error if the iteration does not converge.
METALLOID_API SvdResult svd(const Tensor& a, bool full_matrices = true, const OpOptions& options = {});
/// The same, for S alone.
METALLOID_API Tensor svdvals(const Tensor& a, const OpOptions& options = {});

}  // namespace metalloid::ops
