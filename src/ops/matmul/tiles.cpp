#include "ops/matmul/tiles.h"

#include "ops/support/checks.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

DType matrix_element(const OpProblem& problem, DType dtype) {
  return dtype == DType::float32 && problem.half_precision ? DType::float16 : dtype;
}

/// Tiles of 128 do more with each load, but there must be enough of them to fill the device.
std::int64_t suggested_tile(const OpProblem& problem, const Product& product) {
  const std::int64_t large = ops::product(product.batch) * ceil_div(product.m, 128) * ceil_div(product.n, 128);
  return on_gpu(problem) && std::min(product.m, product.n) > 64 && large >= compute_units(problem) ? 128 : 64;
}

void shape_for_cpu(Planner& planner, const Product& product, ProductKernel& kernel) {
  const bool is_wide = size_of(product.dtype) == 8;
  // 32 lanes of float are four of AVX2's 16 registers, and two of AVX-512's 32.
  const std::int64_t block_rows = planner.problem().device.info().architecture.starts_with("avx512") ? 8 : 2;
  kernel.launch.threadgroup = {threadgroup_setting(planner, 32, 32, 32)};
  kernel.launch.macros.emplace("BLOCK_ROWS", is_wide ? block_rows / 2 : block_rows);
  kernel.tile_rows = is_wide ? 64 : 128;
  kernel.tile_columns = is_wide ? 32 : 64;
  kernel.part_step = 32;
}

void shape_for_registers(Planner& planner, const Product& product, ProductKernel& kernel) {
  const std::int64_t tile = size_of(product.dtype) == 8
                                ? planner.setting("tile", 64, {64})
                                : planner.setting("tile", suggested_tile(planner.problem(), product), {64, 128});
  const std::uint32_t threads = threadgroup_setting(planner, product.m <= 16 ? 64 : 256, 64, 256);
  kernel.launch.threadgroup = {threads};
  kernel.tile_rows = tile * threads / 256;
  kernel.tile_columns = tile;
  kernel.part_step = 16;
}

/// Four SIMD groups share fragments best, but have registers to spare only for the plainest copies.
void shape_for_matrices(Planner& planner, const Product& product, bool copies_are_plain, ProductKernel& kernel) {
  const DType element = matrix_element(planner.problem(), product.dtype);
  const std::int64_t tile = planner.setting("tile", suggested_tile(planner.problem(), product), {64, 128});
  kernel.launch.threadgroup = {threadgroup_setting(planner, copies_are_plain ? 128 : 2 * tile, 128, 256)};
  kernel.launch.macros.emplace("MATRIX_ELEMENT", element);
  kernel.tile_rows = kernel.tile_columns = tile;
  kernel.part_step = size_of(element) == 2 ? 32 : 16;
}

}  // namespace

bool supports_tiles(const OpProblem& problem, DType dtype, TileUnit unit) {
  if (unit == TileUnit::simdgroup_matrix) return is_floating(dtype) && dtype != DType::float64;
  // In software, the arithmetic costs far more than the loads that tiles save.
  return dtype != DType::float64 || !problem.software_float64;
}

bool prefers_simdgroup_matrix(const OpProblem& problem, DType dtype) {
  // NVIDIA has no matrix instruction for float.
  if (dtype == DType::float32) return problem.half_precision || problem.device.info().backend == "metal";
  return on_gpu(problem);
}

std::int64_t tile_pack_width(const OpProblem& problem, DType dtype, TileUnit unit) {
  if (on_cpu(problem)) return 1;
  const auto width = static_cast<std::int64_t>(16 / size_of(dtype));
  return unit == TileUnit::registers ? std::min<std::int64_t>(width, 4) : width;
}

SourceForm matrix_form(const OpProblem& problem, const BoundProduct& product, Role role, TileUnit unit) {
  const MatrixStrides& strides = product.strides[role];
  const bool along_rows = strides.column == 1 || (strides.row != 1 && strides.column <= strides.row);
  const std::int64_t full = tile_pack_width(problem, product.dtype, unit);
  const std::int64_t width = dense_width(product, role, along_rows, full);
  return {.along_inner = along_rows == (role == kA), .width = width == full ? full : 1, .is_dense = width != 0};
}

void launch_tiles(Planner& planner, const BoundProduct& product, TileUnit unit, SourceForm a, SourceForm b,
                  BuiltinLaunch launch) {
  const OpProblem& problem = planner.problem();
  ProductKernel kernel{std::move(launch)};
  if (unit == TileUnit::simdgroup_matrix) {
    shape_for_matrices(planner, product, a.is_dense && b.is_dense && std::min(a.width, b.width) == 8, kernel);
  } else if (on_cpu(problem)) {
    shape_for_cpu(planner, product, kernel);
  } else {
    shape_for_registers(planner, product, kernel);
  }
  kernel.launch.macros.insert({{"TILE_ROWS", kernel.tile_rows},
                               {"TILE_COLUMNS", kernel.tile_columns},
                               {"DEPTH", kernel.part_step},
                               {"A_ALONG_INNER", a.along_inner},
                               {"A_WIDTH", a.width},
                               {"A_DENSE", a.is_dense},
                               {"B_ALONG_INNER", b.along_inner},
                               {"B_WIDTH", b.width},
                               {"B_DENSE", b.is_dense}});
  // A float sum of very many terms stalls, so a small result is split even where one part would keep the device busy.
  constexpr std::int64_t kLongestSum = 1 << 14;
  if (count_tiles(product, kernel) <= 16) kernel.parts = ceil_div(std::max<std::int64_t>(product.k, 1), kLongestSum);
  kernel.parts = split_setting(planner, product, kernel, compute_units(problem) * (on_gpu(problem) ? 2 : 1), 256);
  launch_product(planner, product, std::move(kernel));
}

}  // namespace metalloid::ops
