// The tuner, which sweeps the variants of a kernel or an op, and the database of its winners. See docs/tuning.md.
#pragma once

#include <metalloid/device.hpp>
#include <metalloid/export.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace metalloid {

namespace detail {
struct SweepState;
}  // namespace detail

/// The sizes of a shape, or the parameters of a variant.
using TuneValues = std::map<std::string, std::variant<std::int64_t, double, std::string>, std::less<>>;

struct TunedKernel {
  std::string variant;
  TuneValues parameters;
  double time_us = 0;
};

/// The stored winner of the manifest of that name. `shape` needs the sizes that the manifest uses, and may have more.
METALLOID_API std::optional<TunedKernel> find_tuned(const Device& device, std::string_view name,
                                                    const TuneValues& shape);

struct SweepOptions {
  std::filesystem::path manifest;
  /// Markdown or CSV. By default, the manifest's own shapes.
  std::filesystem::path shapes = {};
  /// Where the manifest's paths start. By default, the manifest's folder.
  std::filesystem::path folder = {};
  /// By default, the best present.
  std::string device = {};
  /// Timed samples of each variant. By default 8, and more for the fastest.
  std::optional<int> iterations = {};
  int warmup = 2;
  /// Keeps only these back ends, entries of "variants", or variants of an op.
  std::vector<std::string> backends = {};
  /// If false, a shape that names a back end runs only that one.
  bool compare_all = true;
  /// Seconds for a guided search. With 0, the search is exhaustive.
  double budget = 0;
  /// The seconds that a launch may take; a compilation may take six times as many. 0 allows any time.
  double timeout = 10;
  /// Runs the checker on each variant too.
  bool check = false;
  /// Takes over the results of the same sweep, if that was interrupted.
  bool resume = true;
  /// Stores the winners in the database.
  bool save = true;
  /// Measures the device's roofs, and fills in `SweepReport::html`.
  bool html = false;
  /// Fills in `SweepReport::manifest`.
  bool disable_losers = false;
};

/// Each may be empty. They are called on the thread that runs the sweep.
struct SweepObserver {
  /// A step begins, named to fit "... crashed". It has hung if no other begins within `seconds`, unless that is 0.
  std::function<void(std::string_view name, double seconds)> step = {};
  /// A line that the next one makes stale.
  std::function<void(std::string_view)> progress = {};
  /// A line to keep: a shape's outcome, or a warning.
  std::function<void(std::string_view)> note = {};
};

struct SweepReport {
  std::string json;
  std::string table;
  std::string csv;
  std::string html;
  /// The manifest's text, with the losers disabled.
  std::string manifest;
};

/// Kernels run in the process that calls `run`, so a wild one can end it. To survive that, as `metalloid tune` does,
/// call `run` in a child process, and after each child that gives no report call `recover` and start another.
class METALLOID_API Sweep {
 public:
  /// Reads the files, and opens no device. A mistake in one is an ArgumentError that names the file and the entry.
  explicit Sweep(SweepOptions options);

  /// Goes on from where the sweep stands. Returns nothing if a kernel's fault made the device unusable in this process.
  std::optional<SweepReport> run(const SweepObserver& observer = {}) const;

  /// Marks the variant that the last `run` stopped in as failed, for this reason unless `run` knew one. Returns false
  /// if no variant is to blame.
  bool recover(std::string_view reason) const;

 private:
  std::shared_ptr<detail::SweepState> state_;
};

}  // namespace metalloid
