// Large products in float. Both factors are first copied into the order in which a kernel with no edges reads them.
// Their padding is left undefined wherever it reaches only elements outside the result.
#include "ops/matmul/tiles.h"
#include "ops/matmul/variants.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

/// A factor as (inner, outer).
Operand by_lines(const BoundProduct& product, Role role) {
  const MatrixStrides& strides = product.strides[role];
  if (role == kA) return product.operand(kA).view({product.k, product.m}, {strides.column, strides.row});
  return product.operand(kB).view({product.k, product.n}, {strides.row, strides.column});
}

Operand whole_tiles(Planner& planner, const Operand& factor, std::int64_t depth, std::int64_t tile) {
  const Shape& shape = factor.shape();
  const Shape whole = {round_up(shape[0], depth), round_up(shape[1], tile)};
  const bool has_runs = factor.strides()[1] == 1 && factor.strides()[0] % 4 == 0 && factor.alignment() == 16;
  if (whole == shape && has_runs && factor.dtype() == DType::float32) return factor;
  Operand copy = planner.scratch(whole, DType::float32);
  planner.copy(copy.view(shape, copy.strides()), factor);
  planner.fill(copy.view({whole[0] - shape[0], whole[1]}, {}, shape[0] * whole[1]), 0);
  return copy;
}

void launch_for_gpu(Planner& planner, const BoundProduct& product) {
  constexpr std::int64_t kTile = 128;
  // A longer step is slower, as its unrolled loop no longer fits the cache of instructions.
  constexpr std::int64_t kDepth = 8;
  const std::int64_t units = compute_units(planner.problem());
  ProductKernel kernel{.launch = {}, .tile_rows = kTile, .tile_columns = kTile, .part_step = kDepth, .is_short = true};
  const bool is_small = count_tiles(product, kernel) <= units;
  kernel.parts = split_setting(planner, product, kernel, units, 128);
  const std::uint32_t threads = threadgroup_setting(planner, is_small ? 256 : 128, 128, 256);

  const Operand left = whole_tiles(planner, by_lines(product, kA), kDepth, kTile);
  const Operand right = whole_tiles(planner, by_lines(product, kB), kDepth, kTile);
  const bool is_plain = !product.operands[kC] && !product.operands[kBias] && product.activation.empty();
  const bool has_runs =
      (is_plain || (kernel.parts > 1 && product.k > kDepth)) && dense_width(product, kOut, true, 4) == 4;
  kernel.launch = {.file = "matmul/packed_gpu.metal",
                   .kernel = "gemm_packed_gpu",
                   .macros = {{"ROWS", kTile * kTile / 8 / threads}, {"DEPTH", kDepth}, {"RUNS", has_runs}},
                   .arguments = {left, right, Bytes::of(std::array{left.strides()[0] / 4, right.strides()[0] / 4})},
                   .threadgroup = {threads}};
  launch_product(planner, product, std::move(kernel));
}

/// Cuts the second axis of `from` into runs. `to` has the shape (runs, first axis, `run` or more).
void copy_runs(Planner& planner, const Operand& to, const Operand& from, std::int64_t run) {
  const Shape& shape = from.shape();
  const Strides& strides = from.strides();
  const std::int64_t whole = shape[1] / run;
  planner.copy(to.view({whole, shape[0], run}, to.strides()),
               from.view({whole, shape[0], run}, {run * strides[1], strides[0], strides[1]}));
  const Shape rest = {shape[0], shape[1] % run};
  planner.copy(to.view(rest, {to.strides()[1], 1}, whole * to.strides()[0]),
               from.view(rest, strides, whole * run * strides[1]));
}

void launch_for_cpu(Planner& planner, const BoundProduct& product) {
  // The sums fill 12 of AVX2's 16 registers, or 24 of the 32 that the others have.
  const bool has_avx512 = planner.problem().device.info().architecture == "avx512";
  const std::int64_t panel = has_avx512 ? 32 : 16;
  const std::int64_t block_sums = has_avx512 ? 12 : 3;
  const std::int64_t block_rows = block_sums * 32 / panel;
  const std::int64_t depth = planner.setting("depth", has_avx512 ? 128 : 256, {128, 256});
  const std::int64_t tile_rows = planner.setting("tile_rows", 192, {48, 96, 192});
  const std::int64_t tile_columns = planner.setting("tile_columns", 128, {128, 256, 512});

  const std::int64_t rows = round_up(product.m, block_rows);
  const Operand left = planner.scratch({ceil_div(product.k, depth), rows, depth + panel}, DType::float32);
  const Operand right = planner.scratch({ceil_div(product.n, panel), product.k, panel}, DType::float32);
  const MatrixStrides& strides = product.strides[kA];
  copy_runs(planner, left, product.operand(kA).view({product.m, product.k}, {strides.row, strides.column}), depth);
  copy_runs(planner, right, by_lines(product, kB), panel);
  launch_product(planner, product,
                 {.launch = {.file = "matmul/packed_cpu.metal",
                             .kernel = "gemm_packed_cpu",
                             .macros = {{"TILE_ROWS", tile_rows},
                                        {"TILE_COLUMNS", tile_columns},
                                        {"PANEL", panel},
                                        {"BLOCK_SUMS", block_sums},
                                        {"DEPTH", depth}},
                             .arguments = {left, right, Bytes::of(rows)},
                             .threadgroup = {threadgroup_setting(planner, 32, 32, 32)}},
                  .tile_rows = tile_rows,
                  .tile_columns = tile_columns,
                  .is_short = true});
}

}  // namespace

bool supports_packing(const OpProblem& /*problem*/, const Product& product) {
  return is_floating(product.dtype) && product.dtype != DType::float64 && product.batch.empty();
}

bool is_worth_packing(const OpProblem& problem, const Product& product) {
  if (on_cpu(problem))
    return !problem.half_precision && std::min({product.m, product.n, product.k}) >= 24 &&
           product.m * product.n >= 128 * 128;
  return !prefers_simdgroup_matrix(problem, product.dtype) && std::min({product.m, product.n, product.k}) >= 512;
}

void launch_packed(Planner& planner, const BoundProduct& product) {
  on_cpu(planner.problem()) ? launch_for_cpu(planner, product) : launch_for_gpu(planner, product);
}

}  // namespace metalloid::ops
