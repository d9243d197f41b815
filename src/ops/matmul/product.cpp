// The host's side of kernels/matmul/product.h.
#include "ops/matmul/product.h"

#include "ops/support/checks.h"

#include <algorithm>
#include <bit>

namespace metalloid::ops {
namespace {

using ByRole = std::array<std::int64_t, kRoles>;

struct ProductArguments {
  struct BatchAxis {
    Divisor extent;
    ByRole strides = {};
  };

  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  ByRole row_strides = {};
  ByRole column_strides = {};
  std::uint64_t alpha = 0;
  std::uint64_t beta = 0;
  std::int32_t has_c = 0;
  std::int32_t has_bias = 0;
  std::int64_t jobs = 0;
  Divisor tiles = {};
  Divisor tiles_across = {};
  Divisor parts = {};
  std::int64_t part_length = 0;
  std::int64_t part_stride = 0;
  std::int64_t batch_rank = 0;
  std::array<BatchAxis, kBatchAxes> batch = {};
};

std::uint64_t factor_bits(const Scalar& factor, DType dtype) {
  if (dtype == DType::float64) return std::bit_cast<std::uint64_t>(factor.as<double>());
  if (is_floating(dtype)) return std::bit_cast<std::uint32_t>(factor.as<float>());
  return static_cast<std::uint64_t>(factor.as<std::int64_t>());
}

/// For one part, with a job for each tile.
ProductArguments arguments_of(const BoundProduct& product, const ProductKernel& kernel) {
  const std::int64_t across = ceil_div(product.n, kernel.tile_columns);
  ProductArguments arguments{.m = product.m,
                             .n = product.n,
                             .k = product.k,
                             .alpha = factor_bits(product.alpha, product.dtype),
                             .beta = factor_bits(product.beta, product.dtype),
                             .has_c = product.operands[kC].has_value() ? 1 : 0,
                             .has_bias = product.operands[kBias].has_value() ? 1 : 0,
                             .jobs = count_tiles(product, kernel),
                             .tiles = ceil_div(product.m, kernel.tile_rows) * across,
                             .tiles_across = across,
                             .part_length = product.k,
                             .batch_rank = std::ssize(product.batch)};
  for (std::size_t role = 0; role < kRoles; ++role) {
    if (!product.operands[role]) continue;
    const MatrixStrides& strides = product.strides[role];
    arguments.row_strides[role] = strides.row;
    arguments.column_strides[role] = strides.column;
    for (std::size_t axis = 0; axis < product.batch.size(); ++axis) {
      ProductArguments::BatchAxis& entry = arguments.batch.at(product.batch.size() - 1 - axis);
      entry.extent = product.batch[axis];
      entry.strides[role] = strides.batch[axis];
    }
  }
  return arguments;
}

/// Puts the product's arguments before the launch's own. An absent matrix is never read, and `a` takes its place.
void launch_with(Planner& planner, const BoundProduct& product, const ProductArguments& arguments,
                 BuiltinLaunch kernel) {
  std::vector<std::variant<Operand, Bytes>> all{Bytes::of(arguments)};
  for (const std::optional<Operand>& operand : product.operands)
    all.emplace_back(operand.value_or(product.operand(kA)));
  all.insert(all.end(), kernel.arguments.begin(), kernel.arguments.end());
  kernel.arguments = std::move(all);
  kernel.macros.insert({{"ELEMENT", product.dtype},
                        {"SUM", sum_type(product.dtype)},
                        {"OUT", product.operand(kOut).dtype()},
                        {"BATCHED", 1}});
  if (!product.activation.empty()) kernel.macros.emplace("ACTIVATION", product.activation);
  launch(planner, std::move(kernel));
}

/// The product that leaves its plain sums in `sums`, which has the shape (parts, batch..., m, n).
BoundProduct into_sums(BoundProduct product, const Operand& sums) {
  const Strides& strides = sums.strides();
  product.strides[kOut] = {{strides.begin() + 1, strides.end() - 2}, product.n, 1};
  product.operands[kOut] = sums;
  product.operands[kC] = product.operands[kBias] = std::nullopt;
  product.alpha = 1;
  product.activation.clear();
  return product;
}

void join(Planner& planner, const BoundProduct& product, const Operand& sums) {
  constexpr std::int64_t kThreads = 256;
  constexpr std::int64_t kFewElements = 16384;
  const std::int64_t parts = sums.shape()[0];
  const ProductArguments arguments = arguments_of(product, {});
  const std::int64_t team = on_gpu(planner.problem()) && parts >= 32 && arguments.jobs <= kFewElements ? 32 : 1;
  launch_with(planner, product, arguments,
              {.file = "matmul/join.metal",
               .kernel = "gemm_join",
               .macros = {{"TEAM", team}},
               .arguments = {sums, Bytes::of(parts)},
               .groups = ceil_div(arguments.jobs * team, kThreads),
               .threadgroup = {kThreads}});
}

}  // namespace

DType sum_type(DType dtype) {
  if (is_floating(dtype)) return dtype == DType::float64 ? dtype : DType::float32;
  return size_of(dtype) == 8 ? DType::uint64 : DType::uint32;
}

const Operand& BoundProduct::operand(Role role) const { return operands[role].value(); }

void transpose(BoundProduct& product) {
  std::swap(product.m, product.n);
  std::swap(product.strides[kA], product.strides[kB]);
  std::swap(product.operands[kA], product.operands[kB]);
  for (MatrixStrides& strides : product.strides) std::swap(strides.row, strides.column);
}

std::int64_t dense_width(const BoundProduct& product, Role role, bool along_rows, std::int64_t most) {
  const MatrixStrides& strides = product.strides[role];
  const std::int64_t rows = role == kB ? product.k : product.m;
  const std::int64_t columns = role == kA ? product.k : product.n;
  const std::int64_t length = along_rows ? columns : rows;
  if (length > 1 && (along_rows ? strides.column : strides.row) != 1) return 0;

  std::int64_t offsets = length;
  if ((along_rows ? rows : columns) > 1) offsets |= along_rows ? strides.row : strides.column;
  for (const std::int64_t stride : strides.batch) offsets |= stride;
  auto width = std::min(most, static_cast<std::int64_t>(product.operand(role).alignment() / size_of(product.dtype)));
  while (offsets % width != 0) width /= 2;
  return width;
}

std::int64_t count_tiles(const Product& product, const ProductKernel& kernel) {
  return ops::product(product.batch) * ceil_div(product.m, kernel.tile_rows) * ceil_div(product.n, kernel.tile_columns);
}

std::int64_t split_setting(Planner& planner, const Product& product, const ProductKernel& kernel,
                           std::int64_t wanted_jobs, std::int64_t shortest) {
  const std::int64_t tiles = count_tiles(product, kernel);
  const std::int64_t suggested = std::max(std::min(wanted_jobs / tiles, product.k / shortest), kernel.parts);
  std::vector<std::int64_t> choices{1};
  const std::int64_t most = std::min(4 * wanted_jobs / tiles, 2 * product.k / shortest);
  for (std::int64_t parts = 2; parts <= most; parts *= 2) choices.push_back(parts);
  return planner.setting("split_k", suggested, std::move(choices));
}

void launch_product(Planner& planner, const BoundProduct& product, ProductKernel kernel) {
  const std::int64_t length = ceil_div(ceil_div(product.k, kernel.parts), kernel.part_step) * kernel.part_step;
  const std::int64_t parts = length == 0 ? 1 : ceil_div(product.k, length);
  if (kernel.launch.groups == 0)
    kernel.launch.groups = ceil_div(count_tiles(product, kernel) * parts, kernel.jobs_in_group);
  if (parts == 1) {
    if (kernel.is_short && product.batch.empty()) {
      kernel.launch.macros.insert({{"BATCHED", 0}, {"ADDS", product.operands[kC] || product.operands[kBias]}});
    }
    const ProductArguments arguments = arguments_of(product, kernel);
    launch_with(planner, product, arguments, std::move(kernel.launch));
    return;
  }

  Shape shape = product.batch;
  shape.insert(shape.begin(), parts);
  shape.insert(shape.end(), {product.m, product.n});
  const Operand sums = planner.scratch(std::move(shape), sum_type(product.dtype));
  const BoundProduct partial = into_sums(product, sums);
  ProductArguments arguments = arguments_of(partial, kernel);
  arguments.jobs *= parts;
  arguments.parts = parts;
  arguments.part_length = length;
  arguments.part_stride = sums.strides()[0];
  launch_with(planner, partial, arguments, std::move(kernel.launch));
  join(planner, product, sums);
}

}  // namespace metalloid::ops
