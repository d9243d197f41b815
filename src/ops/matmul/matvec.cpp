// Products of a matrix and a vector. They are bound by memory, so the rules aim to have many loads in flight.
#include "ops/matmul/variants.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

/// Setting "team": the powers of two within a factor of 4 of the suggested one.
std::int64_t team_setting(Planner& planner, std::int64_t suggested, std::int64_t threads) {
  suggested = std::min(suggested, threads);
  std::vector<std::int64_t> choices;
  for (std::int64_t team = ceil_div(suggested, 4); team <= std::min(4 * suggested, threads); team *= 2) {
    choices.push_back(team);
  }
  return planner.setting("team", suggested, std::move(choices));
}

/// Its arithmetic is long, and slow to compile, so nothing is unrolled for it.
bool is_software(const OpProblem& problem) {
  return problem.software_float64 && problem.outputs[0].dtype == DType::float64;
}

/// On the CPU, the lanes of a SIMD group make one wide access already.
std::int64_t widest_pack(const OpProblem& problem, DType dtype) {
  return on_cpu(problem) || is_software(problem)
             ? 1
             : std::min<std::int64_t>(static_cast<std::int64_t>(16 / size_of(dtype)), 8);
}

/// Enough threadgroups to hide the memory's latency.
std::int64_t wanted_groups(const OpProblem& problem) { return compute_units(problem) * (on_gpu(problem) ? 4 : 2); }

}  // namespace

bool has_dense_columns(const Product& product) {
  if (product.n == 1) return product.m > 1 && product.strides[kA].row == 1;
  return product.strides[kB].column == 1;
}

void launch_matvec_rows(Planner& planner, BoundProduct product) {
  const OpProblem& problem = planner.problem();
  if (product.n != 1) transpose(product);
  MatrixStrides& vector = product.strides[kB];
  // Many rows repay a dense copy of the vector.
  if (product.batch.empty() && product.m >= 32 && product.k > 1 && vector.row != 1) {
    product.operands[kB] = planner.contiguous(product.operand(kB).view({product.k}, {vector.row}));
    vector.row = 1;
  }
  const std::int64_t most = widest_pack(problem, product.dtype);
  const std::int64_t dense = std::min(dense_width(product, kA, true, most), dense_width(product, kB, false, most));
  const std::int64_t width = std::max<std::int64_t>(dense, 1);
  const std::int64_t packs = product.k / width;

  // On a GPU, many threads with 32 bytes each in flight beat fewer threads with more.
  const bool is_cpu = on_cpu(problem);
  const std::int64_t in_flight = is_cpu ? 4 : std::min<std::int64_t>(2 * most / width, 8);
  const std::int64_t threads = threadgroup_setting(planner, is_cpu ? 32 : 256, 32, 512);
  const std::int64_t cpu_team = packs >= 8 ? 32 : 1;
  const std::int64_t team =
      team_setting(planner, is_cpu ? cpu_team : ceil_power_of_two(ceil_div(packs, in_flight)), threads);
  const bool unrolls = !is_software(problem);
  const std::int64_t rows = planner.setting("rows", is_cpu && unrolls && product.m > 1 ? 4 : 1, {1, 2, 4});
  const std::int64_t useful =
      is_cpu ? in_flight / rows : std::min(ceil_div(packs, team), std::max<std::int64_t>(in_flight, 4));
  const std::int64_t loads = planner.setting("loads", unrolls ? useful : 1, {1, 2, 4});

  // Each thread's float sum stays short enough to be accurate.
  constexpr std::int64_t kLongestSum = 1 << 12;
  ProductKernel kernel{.launch = kernel_named(
                           "matmul/matvec_rows.metal", "matvec_rows", threads,
                           {{"TEAM", team}, {"ROWS", rows}, {"LOADS", loads}, {"WIDTH", width}, {"DENSE", dense != 0}}),
                       .tile_rows = rows,
                       .jobs_in_group = threads / team,
                       .parts = ceil_div(packs, team * kLongestSum),
                       .part_step = team * loads * width,
                       .is_short = true};
  kernel.parts = split_setting(planner, product, kernel, 2 * wanted_groups(problem) * kernel.jobs_in_group, 16384);
  launch_product(planner, product, std::move(kernel));
}

void launch_matvec_columns(Planner& planner, BoundProduct product) {
  const OpProblem& problem = planner.problem();
  if (product.n != 1) transpose(product);
  const std::int64_t width = dense_width(product, kA, false, widest_pack(problem, product.dtype));

  // The CPU's prefetcher needs a long stretch of each column.
  const bool is_cpu = on_cpu(problem);

  const std::int64_t threads = threadgroup_setting(planner, is_cpu ? 32 : 256, 32, 512);
  // A short column leaves nothing for most teams to do, so it has fewer and longer ones.
  const std::int64_t bytes = width * bytes_of(product.dtype);
  const std::int64_t longest =
      std::max<std::int64_t>(bytes < 16 ? 64 : 32, threads / ceil_power_of_two(ceil_div(product.k, 8)));
  const std::int64_t team =
      team_setting(planner, is_cpu ? 32 : std::min(ceil_power_of_two(product.m / width), longest), threads);
  const std::int64_t in_flight = is_cpu ? 4 : std::min<std::int64_t>(64 / bytes, 16);
  const std::int64_t loads = planner.setting("loads", is_software(problem) ? 1 : in_flight, {4, 8, 16});
  const std::int64_t teams = threads / team;
  const std::int64_t runs = is_cpu ? (size_of(product.dtype) == 8 ? 2048 : 4096) / threads : 1;

  constexpr std::int64_t kLongestSum = 1 << 13;
  ProductKernel kernel{.launch = kernel_named("matmul/matvec_columns.metal", "matvec_columns", threads,
                                              {{"TEAM", team}, {"RUNS", runs}, {"LOADS", loads}, {"WIDTH", width}}),
                       .tile_rows = team * runs * width,
                       .parts = ceil_div(product.k, teams * kLongestSum),
                       .part_step = teams * loads};
  kernel.parts =
      split_setting(planner, product, kernel, wanted_groups(problem), std::max<std::int64_t>(teams * 16, 128));
  launch_product(planner, product, std::move(kernel));
}

}  // namespace metalloid::ops
