// The variants that every op of this family has. An op only has to say how its inputs make a product.
#pragma once

#include "ops/matmul/product.h"

namespace metalloid::ops {

/// One call, checked, as PyTorch's matmul with something added.
struct ProductCall {
  /// By role: which of the op's inputs it is, if any.
  std::array<std::optional<std::size_t>, kOut> inputs = {};
  bool transposes_a = false;
  bool transposes_b = false;
  Scalar alpha = 1;
  Scalar beta = 1;
  std::string activation = {};
};

using ProductReader = std::function<ProductCall(const OpProblem&)>;

/// In the order of preference. An op that takes only vectors has no columns to work along.
std::vector<OpVariant> product_variants(const ProductReader& read, bool takes_matrices);

/// For a product with one column, or one row.
void launch_matvec_rows(Planner& planner, BoundProduct product);
void launch_matvec_columns(Planner& planner, BoundProduct product);
/// Whether the matrix of such a product is dense in the direction of the result.
bool has_dense_columns(const Product& product);

bool supports_packing(const OpProblem& problem, const Product& product);
bool is_worth_packing(const OpProblem& problem, const Product& product);
void launch_packed(Planner& planner, const BoundProduct& product);

}  // namespace metalloid::ops
