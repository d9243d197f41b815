#include "ops/layout/walk.h"

#include "ops/support/checks.h"

#include <algorithm>
#include <bit>

namespace metalloid::ops {
namespace {

constexpr std::int64_t kSimdWidth = 32;

struct WalkAxis {
  Divisor steps;
  std::array<std::int64_t, 4> strides = {};
};

}  // namespace

void Walk::merge() {
  std::vector<Strides*> all;
  all.reserve(strides.size());
  for (Strides& each : strides) all.push_back(&each);
  const bool is_single = product(shape) == 1;
  merge_axes(shape, all);
  if (is_single) std::ranges::fill(strides, Strides{0});
}

std::int64_t Walk::pack_width(std::int64_t most, const std::vector<std::size_t>& dense) const {
  std::int64_t offsets = most | shape.back();
  for (std::size_t operand = 0; operand < strides.size(); ++operand) {
    const auto is_dense = std::ranges::count(dense, operand);
    if (strides[operand].back() != is_dense) return 1;
    for (std::size_t axis = 0; is_dense != 0 && axis + 1 < shape.size(); ++axis) offsets |= strides[operand][axis];
  }
  return offsets & -offsets;
}

void Walk::pack(std::int64_t width, const std::vector<std::size_t>& dense) {
  shape.back() /= width;
  for (const std::size_t operand : dense) {
    for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) strides[operand][axis] /= width;
  }
}

void launch_walk(Planner& planner, const Walk& walk, std::int64_t run, std::size_t position, BuiltinLaunch kernel) {
  if (product(walk.shape) == 0) return;
  const std::int64_t row = walk.shape.back();
  const std::int64_t stretch = kSimdWidth * run;
  // The CPU has vector accesses only within a row. A GPU would rather keep its lanes busy.
  const bool fills_lanes =
      on_cpu(planner.problem()) ? row >= kSimdWidth : 4 * row >= 3 * stretch * ceil_div(row, stretch);
  const bool flat = walk.shape.size() > 1 && !fills_lanes;

  std::vector<WalkAxis> axes(walk.shape.size());
  std::int64_t steps = 1;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis].steps = flat || axis + 1 < axes.size() ? walk.shape[axis] : ceil_div(row, stretch);
    steps *= axes[axis].steps.value;
    for (std::size_t i = 0; i < walk.strides.size(); ++i) axes[axis].strides.at(i) = walk.strides[i][axis];
  }
  int unit = 0;
  int zero = 0;
  for (std::size_t i = 0; i < walk.strides.size() && !flat; ++i) {
    unit |= int{walk.strides[i].back() == 1} << i;
    zero |= int{walk.strides[i].back() == 0} << i;
  }

  Bytes bytes = Bytes::of(std::array{steps, row});
  std::ranges::copy(bytes_of(axes).data, std::back_inserter(bytes.data));
  kernel.arguments.emplace(kernel.arguments.begin() + static_cast<std::ptrdiff_t>(position), std::move(bytes));
  kernel.macros.insert({{"RANK", axes.size()},
                        {"RUN", run},
                        {"FLAT", flat},
                        {"SLABS", walk.by_slabs && !flat},
                        {"UNIT", unit},
                        {"ZERO", zero}});
  const std::int64_t simd_groups = flat ? ceil_div(steps, stretch) : steps;
  kernel.groups = ceil_div(simd_groups, kernel.threadgroup.x / kSimdWidth);
  kernel.largest_index = std::max(kernel.largest_index, product(walk.shape));
  launch(planner, std::move(kernel));
}

Macro word_of(std::int64_t bytes) {
  static constexpr std::array kWords = {"uchar", "ushort", "uint", "ulong", "uint4"};
  return kWords.at(std::countr_zero(static_cast<std::uint64_t>(bytes)));
}

std::int64_t widest_word(const OpProblem& problem, const std::vector<Operand>& operands) {
  // The CPU would take a wider one apart.
  std::size_t bytes = on_cpu(problem) ? 8 : 16;
  for (const Operand& operand : operands) bytes = std::min(bytes, operand.alignment());
  return std::max<std::int64_t>(static_cast<std::int64_t>(bytes) / element_bytes(operands.front()), 1);
}

std::int64_t element_bytes(const Operand& operand) { return static_cast<std::int64_t>(size_of(operand.dtype())); }

Operand at_least_1d(const Operand& operand) { return operand.shape().empty() ? operand.view({1}) : operand; }

Operand narrowed(const Operand& operand, std::size_t axis, std::int64_t start, std::int64_t length) {
  Shape shape = operand.shape();
  shape[axis] = length;
  const std::int64_t offset = product(shape) == 0 ? 0 : start * operand.strides()[axis];
  return operand.view(shape, operand.strides(), offset);
}

void require_indices(const OpProblem& problem, std::string_view what, DType dtype) {
  if (dtype != DType::int64 && dtype != DType::int32) {
    refuse(problem, "expected int64 or int32 for {}, but got {}", what, to_string(dtype));
  }
}

Bytes bytes_of(const Scalar& value, std::int64_t count) {
  Bytes result;
  for (std::int64_t i = 0; i < count; ++i) std::ranges::copy(value.bytes(), std::back_inserter(result.data));
  return result;
}

}  // namespace metalloid::ops
