// The sweep of one shape: compile the candidates, judge them, time them in turn, and rank them.
#pragma once

#include "tune/journal.h"
#include "tune/runner.h"

#include <metalloid/check.hpp>

namespace metalloid::tune {

inline constexpr int kDefaultIterations = 8;

/// A kernel's fault has made the device unusable in this process. The journal has the reason.
class DeviceLost : public Error {
 public:
  using Error::Error;
};

/// What the shapes of a sweep share.
struct Session {
  const SweepOptions& options;
  const SweepObserver& observer;
  const Journal& journal;
  Progress progress;
  Pipelines pipelines;
  std::size_t shape_count;
  /// The kernels that were in no cache.
  std::uint64_t compiled = 0;
  std::optional<Checker> checker = {};
  std::optional<Pipelines> checked_pipelines = {};
};

/// Adds the shape's results and its summary to the session's progress. A guided search ends by about `deadline`, in the
/// seconds of `seconds_now`.
void hold_contest(Session& session, std::size_t shape, const Problem& problem, std::optional<double> deadline);

}  // namespace metalloid::tune
