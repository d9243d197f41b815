// Ops under `metalloid.check()`.
#pragma once

#include "checking.h"

#include <metalloid/op.hpp>

namespace metalloid::python {

/// Runs the op on stand-ins, for its findings alone. The real call follows, which gradients and fusion can see.
void check_op(const Op& op, const std::vector<OpInput>& inputs, const Attributes& attributes, OpOptions options,
              const Checker& checker);

/// Whether this thread is in a fused call. That checks the ops that really run, which are not those that are called.
bool fusion_checks_ops();

}  // namespace metalloid::python
