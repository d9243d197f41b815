// A batch of matrix products, as every op of this family and of the convolutions comes down to:
// out = activation(alpha * a b + beta * c + bias).
#pragma once

#include "ops/support/builtin_launch.h"

#include <array>

namespace metalloid::ops {

/// As in kernels/matmul/product.h.
inline constexpr std::size_t kBatchAxes = 4;
enum Role : std::uint8_t { kA, kB, kC, kBias, kOut, kRoles };

/// The strides of one matrix of each product. They are 0 where it is broadcast.
struct MatrixStrides {
  Strides batch;
  std::int64_t row = 0;
  std::int64_t column = 0;
};

struct Product {
  DType dtype = DType::float32;
  Shape batch = {};
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  /// By role.
  std::array<MatrixStrides, kRoles> strides = {};
  Scalar alpha = 1;
  Scalar beta = 1;
  /// A function of the kernels, or nothing.
  std::string activation = {};
};

/// Where each matrix starts, by role. `c` and `bias` may be absent. No more than kBatchAxes are left in the product.
struct BoundProduct : Product {
  std::array<std::optional<Operand>, kRoles> operands = {};

  const Operand& operand(Role role) const;
};

/// The type in which elements are multiplied and summed.
DType sum_type(DType dtype);

/// Makes it the product of the transposes, in the other order, which writes the same elements.
void transpose(BoundProduct& product);

/// The most elements of `role`, up to `most`, that can move as one along its rows or else along its columns. It is 0
/// if the stride in that direction is not 1.
std::int64_t dense_width(const BoundProduct& product, Role role, bool along_rows, std::int64_t most);

/// A kernel that takes PRODUCT_ARGUMENTS (kernels/matmul/product.h), and then any of its own.
struct ProductKernel {
  /// Its groups are filled in, unless it has some: those then take the jobs in turn.
  BuiltinLaunch launch;
  /// The part of the result that one job computes.
  std::int64_t tile_rows = 1;
  std::int64_t tile_columns = 1;
  std::int64_t jobs_in_group = 1;
  /// How many parts the inner dimension is split into, at most. Their length is a multiple of `part_step`.
  std::int64_t parts = 1;
  std::int64_t part_step = 1;
  /// Whether it is worth a kernel of its own when there is one product, in one part.
  bool is_short = false;
};

/// With no arguments and no groups yet.
inline BuiltinLaunch kernel_named(std::string_view file, std::string_view kernel, std::int64_t threads = 1,
                                  std::map<std::string, Macro> macros = {}) {
  return {file, kernel, std::move(macros), {}, 0, {static_cast<std::uint32_t>(threads)}};
}

/// Tiles in the results of the whole batch.
std::int64_t count_tiles(const Product& product, const ProductKernel& kernel);

/// Setting "split_k": enough parts to make `wanted_jobs`, if each can be `shortest` long. The kernel has its tile.
std::int64_t split_setting(Planner& planner, const Product& product, const ProductKernel& kernel,
                           std::int64_t wanted_jobs, std::int64_t shortest);

/// Adds the kernel, and another that joins the parts if there are several.
void launch_product(Planner& planner, const BoundProduct& product, ProductKernel kernel);

}  // namespace metalloid::ops
