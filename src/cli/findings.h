#pragma once

#include "harness/values.h"

#include <metalloid/check.hpp>

#include <optional>
#include <string>
#include <vector>

namespace metalloid::cli {

/// All that `check` has to say of one launch.
struct Findings {
  std::vector<Finding> reports;
  std::optional<AssertionError> assertion;

  /// Those that decide the exit status.
  std::size_t errors() const;

  /// Each report, and a last line that counts them.
  std::string to_text(const std::string& kernel) const;
  /// An object with the lists "findings" and "warnings".
  Json to_json() const;
};

}  // namespace metalloid::cli
