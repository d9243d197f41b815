// The host's side of kernels/pool/roi.h.
#pragma once

#include "ops/support/builtin_launch.h"

namespace metalloid::ops {

/// The kernels' `Regions`, for a checked call of roi_pool or roi_align. The strides of `input` are not negative, and
/// `output` has no gaps.
Bytes regions_argument(const OpProblem& problem, const Layout& input, const Layout& output);

}  // namespace metalloid::ops
