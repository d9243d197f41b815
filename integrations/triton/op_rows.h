// Which calls of the built-in ops treat each index of axis 0 apart, so that requests can be joined along it.
#pragma once

#include "support.h"

#include <span>

namespace metalloid::triton {

struct OpCall {
  std::string_view op;
  /// Layouts, numbers and absent inputs.
  std::span<const metalloid_value> inputs;
  /// For each of those, whether it comes with the request.
  std::vector<bool> from_request;
  std::span<const metalloid_value> attributes;
  std::size_t output_rank = 0;
};

/// For a call that the op accepts. False is always safe, and is the answer for an op that is not listed.
bool keeps_rows_apart(const OpCall& call);

}  // namespace metalloid::triton
