// The host's side of kernels/llm/matvec.metal.
#pragma once

#include "llm/projection.h"

namespace metalloid::llm {

/// As `project`, in one launch. It reads the matrix once for each four vectors.
void launch_matvec(Encoder& encoder, const Projection& projection);

}  // namespace metalloid::llm
