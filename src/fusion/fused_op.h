// A program as an op outside the registry, so that it has plans, their cache and the profiler's label like any other.
#pragma once

#include "fusion/graph.h"

namespace metalloid::fusion {

/// The same op for the same program.
Op op_for(const Program& program);

/// The attributes of a call whose outputs all have this shape and these strides.
Attributes elementwise_attributes(const Layout& output);
/// Those of one that ends in this reduction.
Attributes reduction_attributes(const OpProblem& reduction);

/// The text of the kernel that a call runs.
std::string source_of(const Program& program, const Device& device, const std::vector<OpInput>& inputs,
                      const Attributes& attributes, const OpOptions& options);

}  // namespace metalloid::fusion
