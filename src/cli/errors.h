#pragma once

#include "harness/refuse.h"

#include <functional>

namespace metalloid::cli {

inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;

/// Calls `action` and flushes standard output. An exception becomes a message and an exit status.
int exit_status_of(const std::function<int()>& action) noexcept;

}  // namespace metalloid::cli
