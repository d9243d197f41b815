#pragma once

#include <metalloid/op.hpp>

namespace metalloid::tensor {

/// What a recorder is told of an op.
struct OpCall {
  const Op& op;
  /// One for each that the op declares, or for each of a list.
  const std::vector<OpInputLayout>& layouts;
  /// As the caller gave them, so optional ones may be missing from the end.
  const std::vector<OpInput>& inputs;
  /// With the defaults filled in.
  const Attributes& attributes;
  const OpOptions& options;
};

}  // namespace metalloid::tensor
