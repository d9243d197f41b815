#include "ops/matmul/hopper.h"

#include "ops/support/checks.h"
#include "ops/support/tensor_maps.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

constexpr std::int64_t kSide = 64;
constexpr std::int64_t kTileBytes = kSide * kSide * 2;
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;

struct Schedule {
  std::int32_t clusters = 0;
  std::int32_t tiles_down = 0;
  std::int32_t band = 0;
  std::array<std::array<std::int32_t, 2>, 3> batch_steps = {};
  alignas(8) std::array<std::int32_t, 2> stride = {};
  std::array<std::int32_t, 2> padding = {};
  std::array<std::int32_t, 2> dilation = {};
  Divisor output_width = {};
  Divisor output_height = {};
  Divisor taps_across = {};
  Divisor channel_steps = {};
};

struct Tiling {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t parts = 1;
};

/// A matrix of the product as four axes, with the dense one last.
struct Boxes {
  Operand operand;
  bool is_row_major = true;
  std::array<std::int32_t, 2> batch_steps = {};
};

std::array<std::int64_t, 2> extents_of(const Product& product, Role role) {
  return {role == kB ? product.k : product.m, role == kA ? product.k : product.n};
}

Boxes boxes_of(const BoundProduct& product, Role role, bool is_row_major) {
  const MatrixStrides& matrix = product.strides[role];
  const auto [rows, columns] = extents_of(product, role);
  Shape shape = {1, 1, is_row_major ? rows : columns, is_row_major ? columns : rows};
  Strides strides = {0, 0, is_row_major ? matrix.row : matrix.column, is_row_major ? matrix.column : matrix.row};
  std::array<std::int32_t, 2> steps = {};
  for (std::size_t axis = 0; axis < product.batch.size(); ++axis) {
    const std::size_t from_last = product.batch.size() - 1 - axis;
    if (matrix.batch[axis] == 0) continue;
    shape[1 - from_last] = product.batch[axis];
    strides[1 - from_last] = matrix.batch[axis];
    steps.at(from_last) = 1;
  }
  return {product.operand(role).view(std::move(shape), std::move(strides)), is_row_major, steps};
}

/// A factor that no tensor map can describe is copied into rows that one can.
Boxes factor_boxes(Planner& planner, BoundProduct& product, Role role) {
  const MatrixStrides& strides = product.strides[role];
  Boxes boxes = boxes_of(product, role, strides.row != 1 || strides.column == 1);
  product.operands[role] = boxes.operand = mappable(planner, boxes.operand);
  return boxes;
}

/// An estimate, in cycles. A step of the inner dimension waits for the tensor cores or for L2, whichever is slower.
double cycles_of(const Product& product, const Tiling& tiling, std::int64_t units) {
  constexpr double kBytesFromL2 = 52;
  constexpr double kProducts = 32;
  constexpr double kJoin = 4500;
  constexpr double kJoinedBytes = 2000;
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const std::int64_t batch = ops::product(product.batch);
  const std::int64_t jobs =
      batch * ceil_div(product.m, tiling.rows) * ceil_div(product.n, tiling.columns) * tiling.parts;
  const double area = real(tiling.rows * tiling.columns);
  const double loaded = real((std::min(tiling.rows, product.m) + tiling.columns) * kSide * 2);
  const double step = std::max({area / kProducts * (tiling.columns == 256 ? 1 : 1.04), loaded / kBytesFromL2, 200.0});
  const double job = (real(ceil_div(product.k, kSide * tiling.parts)) * step) + (area / 24) + 300;
  const double join =
      tiling.parts == 1 ? 0 : kJoin + (real(tiling.parts * batch * product.m * product.n) * 8 / kJoinedBytes);
  return (real(ceil_div(jobs, units)) * job) + join;
}

Tiling suggest_tiling(const Product& product, std::int64_t units) {
  Tiling best{128, 256};
  for (const std::int64_t parts : {1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128}) {
    for (const std::int64_t rows : {128, 64}) {
      for (const std::int64_t columns : {256, 192, 128, 64}) {
        const Tiling tiling{rows, columns, parts};
        if (cycles_of(product, tiling, units) < cycles_of(product, best, units)) best = tiling;
      }
    }
  }
  return best;
}

/// `kernel` has the factors' macros and maps, and `schedule` what belongs to them.
void launch_tiles(Planner& planner, const BoundProduct& product, Schedule schedule, BuiltinLaunch kernel) {
  const OpProblem& problem = planner.problem();
  const std::int64_t units = compute_units(problem);
  const Tiling suggested = suggest_tiling(product, units);
  const std::int64_t rows = planner.setting("tile_rows", suggested.rows, {64, 128});
  const std::int64_t columns = planner.setting("tile_columns", suggested.columns, {64, 128, 192, 256});
  const std::int64_t wanted_parts = planner.setting("split_k", suggested.parts, {1, 2, 4});
  const std::int64_t down = ceil_div(product.m, rows);
  const bool is_large = down * ceil_div(product.n, columns) * ops::product(product.batch) > units;
  const std::int64_t wanted_cluster =
      planner.setting("cluster", is_large && (down % 2 == 0 || down > 32) ? 2 : 1, {1, 2});
  const std::int64_t cluster = columns % 128 == 0 ? wanted_cluster : 1;

  ProductKernel tiled{
      .launch = {}, .tile_rows = rows * cluster, .tile_columns = columns, .parts = wanted_parts, .part_step = kSide};
  const std::int64_t parts = ceil_div(product.k, ceil_div(product.k, wanted_parts * kSide) * kSide);
  const Boxes out = boxes_of(product, kOut, true);
  const bool is_boxed = parts == 1 && can_be_mapped(out.operand);
  kernel.derived.push_back(is_boxed ? map_of(out.operand, {1, 1, 16, kSide}) : kernel.derived.back());
  schedule.batch_steps[2] = out.batch_steps;
  schedule.clusters = static_cast<std::int32_t>(std::min(count_tiles(product, tiled) * parts, units / cluster));
  schedule.tiles_down = static_cast<std::int32_t>(ceil_div(down, cluster));
  schedule.band = static_cast<std::int32_t>(planner.setting("band", 16, {4, 8, 16, 32}) / cluster);

  const MatrixStrides& bias = product.strides[kBias];
  const bool has_addend = parts == 1 && (product.operands[kC] || product.operands[kBias]);
  const bool is_one_row = !product.operands[kC] && (bias.row == 0 || product.m == 1) && bias.column == 1;
  const std::int64_t teams = rows / kSide;
  const auto spare_bytes =
      static_cast<std::int64_t>(problem.device.info().max_threadgroup_memory) - (2 * teams * kTileBytes) - 2048;
  kernel.file = "matmul/hopper.metal";
  kernel.kernel = "gemm_hopper";
  kernel.macros.insert({{"TEAMS", teams},
                        {"COLUMNS", columns},
                        {"CLUSTER", cluster},
                        {"STAGES", spare_bytes / ((teams + (columns / kSide)) * kTileBytes)},
                        {"BOXED_OUTPUT", is_boxed},
                        {"ADDEND", has_addend ? 2 - int{is_one_row} : 0}});
  kernel.arguments = {Bytes::of(schedule)};
  kernel.groups = schedule.clusters * cluster;
  // Only a whole team can give up its registers.
  kernel.threadgroup = {static_cast<std::uint32_t>((128 * teams) + (rows * columns > 128 * 128 ? 128 : 32))};
  kernel.is_native = true;
  tiled.launch = std::move(kernel);
  tiled.is_short = true;
  launch_product(planner, product, std::move(tiled));
}

}  // namespace

bool supports_hopper(const OpProblem& problem, const Product& product) {
  return backends::cuda::is_hopper(problem.device) && size_of(product.dtype) == 2 && is_floating(product.dtype) &&
         product.batch.size() <= 2 && std::max({product.m, product.n, product.k}) < kMaxExtent &&
         ops::product(product.batch) < kMaxExtent;
}

void launch_hopper(Planner& planner, BoundProduct product) {
  if (product.strides[kOut].column != 1 && product.n > 1) transpose(product);
  const Boxes a = factor_boxes(planner, product, kA);
  const Boxes b = factor_boxes(planner, product, kB);
  const Shape box = {1, 1, kSide, kSide};
  launch_tiles(planner, product, {.batch_steps = {a.batch_steps, b.batch_steps}},
               {.macros = {{"A_ALONG_K", a.is_row_major}, {"B_ALONG_K", !b.is_row_major}, {"WINDOWS", 0}},
                .derived = {map_of(a.operand, box), map_of(b.operand, box)}});
}

void launch_hopper_windows(Planner& planner, BoundProduct product, const HopperConvolution& conv) {
  const Shape& image = conv.images.shape();
  const auto reversed = [](const HopperConvolution::Pair& pair) {
    return std::array{static_cast<std::int32_t>(pair[1]), static_cast<std::int32_t>(pair[0])};
  };
  const Schedule schedule{.stride = reversed(conv.stride),
                          .padding = reversed(conv.padding),
                          .dilation = reversed(conv.dilation),
                          .output_width = conv.result[1],
                          .output_height = conv.result[0],
                          .taps_across = conv.taps[1],
                          .channel_steps = ceil_div(image[3], kSide)};
  backends::cuda::Windows windows = {};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t last = ((conv.result.at(axis) - 1) * conv.stride.at(axis)) - conv.padding.at(axis);
    windows.first.at(axis) = static_cast<int>(-conv.padding.at(axis));
    windows.past_end.at(axis) = static_cast<int>(last - (image[axis + 1] - 1));
    windows.stride.at(axis) = static_cast<int>(conv.stride.at(axis));
  }
  const DerivedArgument images{conv.images, [layout = conv.images.layout(), windows](const Buffer& memory) {
                                 return Bytes::of(backends::cuda::window_map(memory, layout, windows));
                               }};
  const Shape& shape = conv.weights.shape();
  const Strides& strides = conv.weights.strides();
  const Operand weights = conv.weights.view({1, shape[1], shape[0], shape[2]}, {0, strides[1], strides[0], 1});

  product.k = shape[1] * schedule.channel_steps.value * kSide;
  product.operands[kA] = conv.images;
  product.operands[kB] = conv.weights;
  launch_tiles(planner, product, schedule,
               {.macros = {{"A_ALONG_K", 1}, {"B_ALONG_K", 1}, {"WINDOWS", 1}},
                .derived = {images, map_of(weights, {1, 1, kSide, kSide})}});
}

}  // namespace metalloid::ops
