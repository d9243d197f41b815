#include "cli/tune.h"

#include "cli/errors.h"
#include "cli/output_file.h"
#include "cli/worker.h"
#include "harness/numbers.h"
#include "harness/text.h"

#include <metalloid/tune.hpp>

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <optional>

namespace metalloid::cli {
namespace {

/// The worker's exit status when another must take over from it.
constexpr int kDeviceLost = 75;
/// Of a line of progress on a terminal, which cannot be written over once it has wrapped.
constexpr std::size_t kProgressWidth = 79;

/// A flag's text, or else that of its variable.
struct Setting {
  Setting(const std::string& typed, const char* flag, const char* variable) : origin(typed.empty() ? variable : flag) {
    const char* const inherited = std::getenv(variable);
    text = trim(typed.empty() && inherited != nullptr ? inherited : typed);
  }

  std::optional<int> count() const {
    return text.empty() ? std::nullopt : std::optional(static_cast<int>(parse_count(text, origin, INT_MAX)));
  }

  std::optional<bool> flag() const {
    std::string word = text;
    std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
    if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
    if (word == "false" || word == "0" || word == "no" || word == "off") return false;
    if (!word.empty()) refuse("{} takes true or false, not '{}'", origin, text);
    return std::nullopt;
  }

  const char* origin;
  std::string text;
};

SweepOptions sweep_options(const TuneFlags& flags) {
  SweepOptions options = {.manifest = flags.manifest,
                          .shapes = flags.shapes,
                          .folder = flags.folder,
                          .device = flags.device,
                          .iterations = Setting(flags.iterations, "--iterations", "MATMUL_BENCH_ITERS").count(),
                          .budget = flags.budget,
                          .timeout = flags.timeout,
                          .check = flags.check,
                          .resume = !flags.restart,
                          .save = !flags.no_save,
                          .html = !flags.html.empty(),
                          .disable_losers = flags.disable_losers};
  options.warmup = Setting(flags.warmup, "--warmup", "MATMUL_BENCH_WARMUP").count().value_or(options.warmup);
  options.compare_all = Setting(flags.compare_all, "--compare-all", "MATMUL_COMPARE_ALL").flag().value_or(true);
  const Setting backends(flags.backends, "--backends", "MATMUL_BACKENDS");
  for (const std::string_view name : split(backends.text, ',')) {
    if (!name.empty()) options.backends.emplace_back(name);
  }
  return options;
}

/// On a terminal one line is written over and over. A log gets a line every few seconds.
class ProgressLine {
 public:
  void show(std::string_view text) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_) return;
    next_ = now + std::chrono::milliseconds(on_terminal_ ? 100 : 3000);
    const std::size_t cut = on_terminal_ && text.size() > kProgressWidth ? text.size() - kProgressWidth : 0;
    write(text.substr(cut), on_terminal_ ? "\r" : "\n");
  }

  void keep(std::string_view text) const { write(text, "\n"); }

 private:
  void write(std::string_view text, const char* end) const {
    fmt::print(stderr, "{}{}{}", on_terminal_ ? "\x1b[K" : "", printable(std::string(text)), end);
  }

  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point next_;
};

void write_file(const std::string& path, const std::string& text) {
  if (path.empty()) return;
  OutputFile file(path);
  file.write(text);
  file.commit();
}

int sweep_and_report(const Worker& worker, const Sweep& sweep, const TuneFlags& flags) {
  // What the kernels print must not land in the report.
  const int results = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  ProgressLine line;
  const std::optional<SweepReport> report = sweep.run({
      .step = [&](std::string_view name, double seconds) { worker.step(name, seconds); },
      .progress = [&](std::string_view text) { flags.quiet ? void() : line.show(text); },
      .note = [&](std::string_view text) { flags.quiet && !text.starts_with("warning") ? void() : line.keep(text); },
  });
  if (!report) return kDeviceLost;
  std::ignore = std::fflush(stdout);
  dup2(results, STDOUT_FILENO);
  write_file(flags.html, report->html);
  write_file(flags.csv, report->csv);
  write_file(flags.disable_losers ? flags.manifest : "", report->manifest);
  fmt::print("{}", flags.json ? report->json + "\n" : report->table);
  return 0;
}

/// Fails at once for a file that could not be written after the sweep, or that should not be.
void check_outputs(const TuneFlags& flags) {
  std::vector<std::filesystem::path> taken = {flags.manifest, flags.shapes, flags.database};
  for (const std::string& path : {flags.html, flags.csv}) {
    if (path.empty()) continue;
    const OutputFile file(path);
    for (const std::filesystem::path& other : taken) {
      const bool is_same =
          !other.empty() && std::filesystem::weakly_canonical(std::filesystem::absolute(other)) == file.target();
      if (is_same) refuse("{} is named twice, and the report would replace it", path);
    }
    taken.emplace_back(path);
  }
  if (flags.disable_losers) std::ignore = OutputFile(flags.manifest);
}

}  // namespace

int tune_command(const TuneFlags& flags) {
  if (!flags.database.empty()) setenv("METALLOID_TUNING_DB", flags.database.c_str(), /*overwrite=*/1);
  const Sweep sweep(sweep_options(flags));
  check_outputs(flags);
  while (true) {
    try {
      const int status = run_in_worker([&](const Worker& worker) { return sweep_and_report(worker, sweep, flags); });
      if (status != kDeviceLost) return status;
      if (!sweep.recover("the device was lost")) fail("the device was lost");
    } catch (const WorkerLost& lost) {
      if (!sweep.recover(lost.what())) throw;
    }
  }
}

}  // namespace metalloid::cli
