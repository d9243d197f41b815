#include "ops/elementwise/walk.h"

#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace metalloid::ops {
namespace {

constexpr std::size_t kPackBytes = 16;
constexpr std::int64_t kMaxWidth = 8;
// A smaller array stays in the cache, however it is read.
constexpr std::int64_t kLeastTurnedSize = std::int64_t{1} << 16;
constexpr std::int64_t kLeastTurnedExtent = 16;

bool is_broadcast(const Layout& layout) {
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] == 0) return true;
  }
  return false;
}

/// `order` may name more axes than the shape has. The shape is then that of the last ones.
Strides dense_strides(const Shape& shape, const AxisOrder& order) {
  const std::size_t missing = order.size() - shape.size();
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (const std::size_t axis : std::views::reverse(order)) {
    if (axis >= missing) strides[axis - missing] = std::exchange(stride, stride * shape[axis - missing]);
  }
  return strides;
}

/// A tiled copy moves whole lines of memory on both sides, where the walk would use one element of each.
Operand along_walk(Planner& planner, const Operand& array, const AxisOrder& order) {
  if (array.size() < kLeastTurnedSize || is_broadcast(array.layout())) return array;
  const Shape& shape = array.shape();
  const Strides wanted = dense_strides(shape, order);
  std::optional<std::size_t> densest;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && (!densest || array.strides()[axis] < array.strides()[*densest])) densest = axis;
  }
  if (!densest || wanted[*densest] < kLeastTurnedExtent || shape[*densest] < kLeastTurnedExtent) return array;
  Operand turned = planner.scratch(shape, array.dtype()).view(shape, wanted);
  planner.copy(turned, array);
  return turned;
}

std::string_view access_of(const Shape& shape, const Strides& strides) {
  if (std::ranges::count(strides, 0) == std::ssize(strides)) return "kSingle";
  if (strides == tensor::row_major(shape)) return "kFlat";
  return strides.back() == 1 ? "kRow" : strides.back() == 0 ? "kColumn" : "kStrided";
}

bool is_aligned(const Operand& array, std::int64_t width) {
  return array.alignment() >= static_cast<std::size_t>(width) * size_of(array.dtype());
}

bool has_packs(const Operand& array, std::string_view access, std::int64_t row, const Strides& strides,
               std::int64_t width) {
  if (access == "kSingle") return true;
  if (access == "kFlat") return is_aligned(array, width);
  if (access == "kStrided" || row % width != 0) return false;
  const auto starts_well = [&](std::int64_t stride) { return stride % width == 0; };
  return access == "kColumn" ||
         (is_aligned(array, width) && std::all_of(strides.begin(), strides.end() - 1, starts_well));
}

std::int64_t width_of(const OpProblem& problem, const Walk& walk, const WalkOptions& options) {
  // The CPU's lanes are one wide access already, and each copy of software float64 takes long to compile.
  if (on_cpu(problem) || (problem.software_float64 && options.has_float64)) return 1;
  std::size_t largest = 1;
  for (const Operand& output : options.outputs) largest = std::max(largest, size_of(output.dtype()));
  for (std::size_t i = 0; i < walk.arrays.size(); ++i) {
    if (walk.access[i] != "kSingle") largest = std::max(largest, size_of(walk.arrays[i].dtype()));
  }
  return std::min(static_cast<std::int64_t>(kPackBytes / largest), kMaxWidth);
}

template <typename T>
void append(Bytes& bytes, const T& value) {
  const Bytes more = Bytes::of(value);
  bytes.data.insert(bytes.data.end(), more.data.begin(), more.data.end());
}

}  // namespace

AxisOrder order_of(const Layout& layout) {
  AxisOrder order(layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (tensor::is_row_major(layout)) return order;
  // An axis of extent 1 lies inside a longer one of the same stride.
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::tuple(-std::abs(layout.strides[axis]), layout.shape[axis] == 1, axis);
  });
  return order;
}

Layout output_like(const std::vector<Layout>& inputs, Shape shape, DType dtype) {
  Layout output{std::move(shape), dtype};
  const std::int64_t size = tensor::checked_size("broadcast", output.shape, dtype);
  for (const Layout& input : inputs) {
    if (size == 0 || product(input.shape) != size || is_broadcast(input)) continue;
    Layout leader = input;
    leader.shape = output.shape;
    leader.strides.insert(leader.strides.begin(), output.shape.size() - input.shape.size(), std::int64_t{1} << 62);
    output.strides = dense_strides(output.shape, order_of(leader));
    break;
  }
  return output;
}

Walk make_walk(Planner& planner, std::vector<Operand> arrays, const Shape& shape, const AxisOrder& order,
               const WalkOptions& options) {
  const auto in_order = [&](const std::vector<std::int64_t>& values) {
    std::vector<std::int64_t> result;
    for (const std::size_t axis : order) result.push_back(values[axis]);
    return result;
  };
  Shape extents = in_order(shape);
  std::vector<Strides> strides(arrays.size());
  std::vector<Strides*> all_strides;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = along_walk(planner, arrays[i], order);
    strides[i] = in_order(tensor::broadcast_strides(planner.problem().op, arrays[i].layout(), shape));
    all_strides.push_back(&strides[i]);
  }
  merge_axes(extents, all_strides);

  Walk walk{.arrays = std::move(arrays), .access = {}, .rank = extents.size(), .size = product(shape), .bytes = {}};
  for (std::size_t i = 0; i < strides.size(); ++i) {
    walk.access.push_back(walk.arrays[i].shape().empty() ? "kSingle" : access_of(extents, strides[i]));
  }
  walk.width = width_of(planner.problem(), walk, options);
  bool packs = true;
  for (const Operand& output : options.outputs) packs = packs && is_aligned(output, walk.width);
  for (std::size_t i = 0; i < strides.size(); ++i) {
    packs = packs && has_packs(walk.arrays[i], walk.access[i], extents.back(), strides[i], walk.width);
  }

  walk.has_packs = packs;
  append(walk.bytes, std::array<std::int64_t, 2>{walk.size, std::int64_t{packs}});
  for (std::size_t axis = walk.rank; axis-- > 0;) {
    append(walk.bytes, Divisor(extents[axis]));
    for (std::size_t i = 0; i < std::max(strides.size(), options.slots); ++i) {
      append(walk.bytes, i < strides.size() ? strides[i][axis] : 0);
    }
  }
  return walk;
}

Tiling make_tiling(Planner& planner, const Walk& walk) {
  const bool is_cpu = on_cpu(planner.problem());
  Tiling tiling{.threads = threadgroup_setting(planner, is_cpu ? 32 : 256), .steps = is_cpu ? 64 : 1};
  const std::int64_t share = tiling.threads * walk.width * tiling.steps;
  tiling.groups = ceil_div(walk.size, share);
  tiling.largest_index = tiling.groups * share;
  return tiling;
}

}  // namespace metalloid::ops
