#pragma once

#include "fusion/graph.h"
#include "ops/support/builtin_launch.h"

namespace metalloid::fusion {

inline constexpr std::string_view kKernelName = "fused";

using Macros = std::vector<std::pair<std::string_view, ops::Macro>>;

/// The whole text of a program's kernel, which needs no other file and no option. `access` has one name for each array.
const std::string& write_source(const Program& program, const std::vector<std::string_view>& access, Macros macros);

}  // namespace metalloid::fusion
