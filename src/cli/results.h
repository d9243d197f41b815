#pragma once

#include "cli/bindings.h"
#include "cli/output_file.h"
#include "harness/values.h"

#include <metalloid/library.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace metalloid::cli {

struct Timing {
  double median_microseconds;
  std::size_t runs;
};

/// Takes a run's outputs to their files, or into its report.
class Results {
 public:
  /// Fails if a file could not be written, before the kernel has run.
  explicit Results(std::vector<Binding>& bindings);

  /// Consumes the bindings' contents, and returns the report. No file is replaced until all of them are written.
  Json write(const Pipeline& pipeline, const std::optional<Timing>& timing) &&;

 private:
  struct Output {
    Binding* binding;
    /// Null for an output that is printed.
    std::unique_ptr<OutputFile> file;
  };

  std::vector<Output> outputs_;
};

/// The report of a run that has no outputs.
Json empty_report(const Pipeline& pipeline, const std::optional<Timing>& timing);

/// Prints it whole, or else its values and its time as text.
void print_report(const Json& report, bool json);

}  // namespace metalloid::cli
