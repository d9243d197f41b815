// Arithmetic on sizes, which plans keep in signed integers.
#pragma once

#include "ops/support/checks.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace metalloid::ops {

inline std::int64_t bytes_of(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) { return ceil_div(value, step) * step; }

/// At least 1.
constexpr std::int64_t floor_power_of_two(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1))));
}

/// At least 1.
constexpr std::int64_t ceil_power_of_two(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1))));
}

}  // namespace metalloid::ops
