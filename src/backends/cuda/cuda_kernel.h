#pragma once

#include "backends/compiled_module.h"
#include "backends/cuda/context.h"
#include "runtime/launch_record.h"

#include <memory>
#include <vector>

namespace metalloid::backends::cuda {

/// A launch as the driver takes it.
struct LaunchPlan : runtime::Plan {
  KernelParameters call;
  /// Whether the kernel itself waits for those before it, so that it may start early.
  bool starts_early = false;
  /// The buffers that hold the by-value bytes for which the parameter space had no room.
  std::vector<Buffer> spilled;
};

/// The launch's grid is not empty.
inline const LaunchPlan& plan_of(const runtime::PreparedLaunch& launch) {
  return static_cast<const LaunchPlan&>(*launch.plan);
}

std::shared_ptr<runtime::Kernel> make_kernel(Context& context, KernelCode code);

}  // namespace metalloid::backends::cuda
