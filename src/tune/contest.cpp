#include "tune/contest.h"

#include "core/os/os.h"
#include "harness/refuse.h"
#include "harness/timing.h"
#include "tune/search.h"
#include "tune/stopwatch.h"

#include <metalloid/cache.hpp>

#include <algorithm>
#include <cmath>

namespace metalloid::tune {
namespace {

constexpr double kCompileTimeouts = 6;
/// The fastest few, within this factor of the first, are timed for more rounds, as time allows.
constexpr std::size_t kFinalists = 8;
constexpr double kFinalistFactor = 1.1;
constexpr int kFinalRounds = 32;
constexpr double kFinalSeconds = 0.5;
/// The rounds that guide a search.
constexpr int kScoutingRounds = 3;
/// The inputs, the guarded and the rotated copies, and a reference in a type that is twice as wide.
constexpr double kMemoryFactor = 6;
constexpr std::size_t kMaxReasonLength = 2000;

/// Less than this is noise, however steady the samples. Beyond the other, samples that do not mix are no tie.
constexpr double kLeastDifference = 0.01;
constexpr double kLargestTie = 1.1;

bool is_tie(const Summary& best, const Summary& other) {
  const double spreads = (best.high - best.low) + (other.high - other.low);
  return other.median - best.median <= std::max(spreads, kLeastDifference * best.median) &&
         other.low <= kLargestTie * best.high;
}

Json without_time(std::string_view status, std::string_view reason) {
  return {{"status", status}, {"reason", reason.substr(0, kMaxReasonLength)}};
}

class Contest {
 public:
  Contest(Session& session, std::size_t shape, const Problem& problem)
      : session_(session),
        options_(session.options),
        device_(session.pipelines.device()),
        shape_(shape),
        problem_(problem),
        results_(session.progress.results[shape]) {
    for (const Array& array : problem.arrays) {
      memory_ += static_cast<double>(array.bytes());
      bytes_ += static_cast<double>(array.bytes()) * (int{array.is_input} + int{array.is_output});
    }
    bytes_ = problem.bytes.value_or(bytes_);
  }

  void run(std::optional<double> deadline) {
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < problem_.candidates.size(); ++i) {
      const auto known = results_.find(i);
      const bool is_settled = known != results_.end() && !known->second.contains("first_seconds");
      if (problem_.candidates[i].skipped.empty() && !is_settled) open.push_back(i);
    }
    try {
      if (!open.empty()) measure(open, deadline);
    } catch (const OutOfMemoryError& error) {
      for (const std::size_t i : open) results_[i] = without_time("skipped", error.what());
    }
    for (auto& result : results_) result.second.erase("first_seconds");
    session_.journal.finish(shape_, results_, summary_);
    session_.progress.finished[shape_] = summary_;
  }

 private:
  void measure(const std::vector<std::size_t>& open, std::optional<double> deadline) {
    if (memory_ * kMemoryFactor > static_cast<double>(device_.info().memory)) {
      throw OutOfMemoryError(fmt::format("this shape needs about {:.1f} GiB, which {} does not have",
                                         memory_ * kMemoryFactor / (1 << 30), device_.info().id));
    }
    prepare();
    deadline ? search(open, *deadline) : admit(open);
    std::vector<std::size_t> all;
    all.reserve(entrants_.size());
    for (const auto& entrant : entrants_) all.push_back(entrant.first);
    time(all, options_.warmup, "warming up");
    for (auto& entrant : entrants_) {
      entrant.second.device_seconds.clear();
      entrant.second.round_trip_seconds.clear();
    }
    time(all, options_.iterations.value_or(kDefaultIterations), "timing");
    if (!options_.iterations) hold_final(deadline);
    rank();
  }

  void step(std::string_view name, double timeouts) const {
    if (session_.observer.step) session_.observer.step(name, options_.timeout * timeouts);
  }

  void show(std::string_view action, std::size_t done = 0, std::size_t count = 0) const {
    if (!session_.observer.progress) return;
    session_.observer.progress(fmt::format("[{}/{}] {}: {}{}", shape_ + 1, session_.shape_count, problem_.shape.label(),
                                           action, count == 0 ? "" : fmt::format(" {}/{}", done, count)));
  }

  /// Begins work for which no candidate is to blame.
  void own_step(std::string_view name, double timeouts = 0) const {
    session_.journal.end();
    step(fmt::format("{} for {}", name, problem_.shape.label()), timeouts);
  }

  void prepare() {
    const Reference& reference = problem_.reference;
    show("computing the reference");
    own_step("making the inputs");
    judge_.emplace(problem_, session_.pipelines);
    own_step(reference.place + ": the reference", reference.kernel ? 2 * kCompileTimeouts : 0);
    try {
      summary_["reference"] = judge_->find_answer();
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error& error) {
      refuse("{}: the reference fails for {}: {}", reference.place, problem_.shape.label(), error.what());
    }
  }

  void settle(std::size_t candidate, Json result) {
    session_.journal.add(shape_, candidate, result);
    results_[candidate] = std::move(result);
  }

  /// Does something with one candidate, which is failed if that throws, crashes or hangs.
  template <typename Action>
  void attempt(std::size_t candidate, std::string_view name, double timeouts, const Action& action) {
    session_.journal.begin(shape_, candidate);
    step(name, timeouts);
    try {
      action();
    } catch (const Error& error) {
      try {
        device_.stream().fill(device_.allocate(1), 0);
        device_.stream().synchronize();
      } catch (const Error&) {
        session_.journal.explain(error.what());
        throw DeviceLost(error.what());
      }
      entrants_.erase(candidate);
      settle(candidate, without_time("failed", error.what()));
    }
  }

  /// A runner with its machine code, or the result of a candidate that has none.
  using Compiled = std::variant<Json, Runner>;

  Compiled compile(std::size_t candidate) const {
    try {
      Runner runner(problem_.candidates[candidate].call(), problem_.arrays, session_.pipelines);
      Graph graph(device_);
      runner.encode(graph, judge_->buffers());
      return Compiled(std::in_place_type<Runner>, runner);
    } catch (const Unsuitable& error) {
      return Compiled(std::in_place_type<Json>, without_time("skipped", error.what()));
    } catch (const std::exception& error) {
      return Compiled(std::in_place_type<Json>, without_time("failed", error.what()));
    }
  }

  std::vector<Compiled> compile_all(const std::vector<std::size_t>& batch) {
    std::vector<Compiled> compiled(batch.size());
    const std::uint64_t misses = cache_statistics().kernels.misses;
    // After a crash among several, only one at a time shows whose it was.
    const std::size_t at_once = session_.progress.serial.contains(shape_) ? 1 : batch.size();
    for (std::size_t first = 0; first < batch.size(); first += at_once) {
      session_.journal.begin(shape_, at_once == 1 ? std::optional(batch[first]) : std::nullopt);
      const auto report = [&](std::size_t done) {
        step("the compiler", kCompileTimeouts);
        show("compiling", first + done, batch.size());
      };
      report(0);
      for_each_in_parallel(at_once, [&](std::size_t i) { compiled[first + i] = compile(batch[first + i]); }, report);
    }
    session_.compiled += cache_statistics().kernels.misses - misses;
    return compiled;
  }

  void judge(std::size_t candidate, const Runner& runner) {
    const auto [comparison, is_harmful, seconds] = judge_->judge(runner);
    Json result = without_time(comparison.fault.empty() ? "ok" : "wrong", comparison.fault);
    result["max_abs_error"] = comparison.absolute_error;
    result["max_rel_error"] = comparison.relative_error;
    // The copies that are timed are shared, and have no margins.
    if (!is_harmful) result["first_seconds"] = seconds;
    if (options_.check) check(candidate, result);
    settle(candidate, std::move(result));
  }

  void check(std::size_t candidate, Json& result) {
    const auto reject = [&](const std::string& reason) {
      if (result["status"] == "ok") result.update(without_time("wrong", reason));
    };
    // The checker keeps its own deadline, for each threadgroup.
    step("the checker", 0);
    Json& findings = result["findings"] = Json::array();
    std::vector<Finding> found;
    try {
      found = judge_->check(problem_.candidates[candidate].call(), *session_.checker, *session_.checked_pipelines);
    } catch (const AssertionError& error) {
      reject(error.what());
    } catch (const Error& error) {
      // The checker runs on the CPU, which has neither a GPU's own instructions nor all of an op's variants.
      findings = nullptr;
      if (result["status"] == "ok") result.update(without_time("ok", fmt::format("not checked: {}", error.what())));
    }
    for (const Finding& finding : found) {
      findings.push_back(to_string(finding));
      if (finding.severity == Finding::Severity::error) reject("the checker: " + to_string(finding));
    }
  }

  /// Those that can be timed become entrants.
  void admit(const std::vector<std::size_t>& batch) {
    std::vector<Compiled> compiled = compile_all(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const std::size_t candidate = batch[i];
      show("verifying", i, batch.size());
      const Runner* runner = std::get_if<Runner>(&compiled[i]);
      if (runner == nullptr) {
        settle(candidate, std::get<Json>(compiled[i]));
        continue;
      }
      if (!results_.contains(candidate)) attempt(candidate, "the kernel", 1, [&] { judge(candidate, *runner); });
      const Json& result = results_[candidate];
      if (result.contains("first_seconds")) entrants_.emplace(candidate, Entrant{*runner, result["first_seconds"]});
    }
  }

  bool is_right(std::size_t candidate) const {
    return entrants_.contains(candidate) && results_.at(candidate)["status"] == "ok";
  }
  Summary time_of(std::size_t candidate) const { return summarize(entrants_.at(candidate).device_seconds); }

  /// Each round takes one sample of each, so that drift falls on all alike.
  void time(const std::vector<std::size_t>& candidates, int rounds, std::string_view action) {
    if (!stopwatch_ && !entrants_.empty()) {
      double fastest = 1;
      for (const auto& [candidate, entrant] : entrants_)
        fastest = std::min(fastest, is_right(candidate) ? entrant.first_seconds : 1);
      own_step("copying the inputs");
      summary_["copies"] = stopwatch_.emplace(problem_.arrays, judge_->inputs(), device_, fastest).copies();
    }
    for (int round = 0; round < rounds; ++round) {
      show(action, static_cast<std::size_t>(round), static_cast<std::size_t>(rounds));
      for (const std::size_t candidate : candidates) {
        // A sample of a slow kernel is up to three runs.
        if (entrants_.contains(candidate))
          attempt(candidate, "the kernel", 3, [&] { stopwatch_->sample(entrants_.at(candidate)); });
      }
    }
  }

  void search(const std::vector<std::size_t>& open, double deadline) {
    GuidedSearch guide(problem_.candidates, open);
    const int rounds_to_come = options_.warmup + options_.iterations.value_or(kDefaultIterations);
    double reserved = 0;
    double last_batch = 0;
    for (bool is_first = true; guide.left() > 0 && (is_first || seconds_now() + reserved + last_batch < deadline);
         is_first = false) {
      const std::vector<std::size_t> batch = guide.take(std::max(4U, os::core_count()));
      const double admitting = wall_seconds([&] { admit(batch); });
      time(batch, 1, "scouting");
      const double round = wall_seconds([&] { time(batch, kScoutingRounds - 1, "scouting"); }) / (kScoutingRounds - 1);
      reserved += round * rounds_to_come;
      last_batch = admitting + (round * (kScoutingRounds + rounds_to_come));
      for (const std::size_t each : batch)
        guide.learn(each, is_right(each) ? std::optional(time_of(each).median) : std::nullopt);
    }
    summary_["untried"] = guide.left();
    // An earlier process may have judged some that this one had no time for.
    std::erase_if(results_, [&](const auto& each) {
      return each.second.contains("first_seconds") && !entrants_.contains(each.first);
    });
  }

  /// Those that are right, fastest first.
  std::vector<std::size_t> standings() const {
    std::vector<std::size_t> order;
    for (const auto& entrant : entrants_) {
      if (is_right(entrant.first)) order.push_back(entrant.first);
    }
    std::ranges::sort(order, {}, [&](std::size_t candidate) { return time_of(candidate).median; });
    return order;
  }

  void hold_final(std::optional<double> deadline) {
    const double end = std::min(seconds_now() + kFinalSeconds, deadline.value_or(HUGE_VAL));
    for (int round = 0; round < kFinalRounds && seconds_now() < end; ++round) {
      // A candidate that a few lucky samples put first is found out, and one that was unlucky can come in.
      std::vector<std::size_t> finalists = standings();
      if (finalists.empty()) return;
      const double limit = kFinalistFactor * time_of(finalists.front()).high;
      std::erase_if(finalists, [&](std::size_t candidate) { return time_of(candidate).low > limit; });
      finalists.resize(std::min(finalists.size(), kFinalists));
      if (finalists.size() < 2) return;
      time(finalists, 1, "timing the fastest");
    }
  }

  void rank() {
    own_step("ranking");
    for (const auto& [candidate, entrant] : entrants_) {
      const Summary time = time_of(candidate);
      Json& result = results_[candidate];
      result["time_us"] = time.median * 1e6;
      result["spread_us"] = (time.high - time.low) * 1e6;
      result["round_trip_us"] = summarize(entrant.round_trip_seconds).median * 1e6;
      result["samples"] = entrant.device_seconds.size();
      result["gb_per_s"] = bytes_ / time.median / 1e9;
      if (problem_.flops) result["gflop_per_s"] = *problem_.flops / time.median / 1e9;
    }
    const std::vector<std::size_t> order = standings();
    for (const std::size_t candidate : order) {
      if (candidate == order.front()) {
        results_[candidate]["best"] = true;
      } else if (is_tie(time_of(order.front()), time_of(candidate))) {
        results_[candidate]["tie"] = true;
        results_[order.front()]["tie"] = true;
      }
    }
    summary_["bytes"] = bytes_;
    if (problem_.flops) summary_["flops"] = *problem_.flops;
  }

  Session& session_;
  const SweepOptions& options_;
  Device device_;
  std::size_t shape_;
  const Problem& problem_;
  /// One that has "first_seconds" has been judged, and is still to be timed.
  std::map<std::size_t, Json>& results_;
  Json summary_ = Json::object();
  double memory_ = 0;
  double bytes_ = 0;
  std::optional<Judge> judge_;
  std::optional<Stopwatch> stopwatch_;
  std::map<std::size_t, Entrant> entrants_;
};

}  // namespace

void hold_contest(Session& session, std::size_t shape, const Problem& problem, std::optional<double> deadline) {
  Contest(session, shape, problem).run(deadline);
}

}  // namespace metalloid::tune
