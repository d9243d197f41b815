// A whole sweep: its files, the contest of each shape, and what becomes of the results.
#include "backends/discovery.h"
#include "core/near_names.h"
#include "harness/refuse.h"
#include "harness/text.h"
#include "runtime/digest.h"
#include "select/database.h"
#include "source/flatten.h"
#include "tune/contest.h"
#include "tune/kernel_entry.h"
#include "tune/report.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace metalloid {

namespace fs = std::filesystem;

struct detail::SweepState {
  SweepOptions options;
  std::unique_ptr<tune::Manifest> manifest;
  tune::Cases shapes;
  tune::Journal journal;
};

namespace tune {
namespace {

constexpr int kReportVersion = 1;
constexpr int kMaxRounds = 100'000;
constexpr std::size_t kMaxResults = 1'000'000;

void check_options(const SweepOptions& options) {
  const int iterations = options.iterations.value_or(kDefaultIterations);
  if (iterations < 1 || iterations > kMaxRounds)
    refuse("the iterations must number 1 to {}, not {}", kMaxRounds, iterations);
  if (options.warmup < 0 || options.warmup > kMaxRounds)
    refuse("the warm-up runs must number 0 to {}, not {}", kMaxRounds, options.warmup);
  if (!(options.budget >= 0)) refuse("the budget is a number of seconds, not {}", options.budget);
  if (!(options.timeout >= 0)) refuse("the timeout is a number of seconds, not {}", options.timeout);
}

/// What the manifest makes of each shape, less the candidates that are no part of this sweep.
std::vector<Problem> plan_problems(const detail::SweepState& sweep, const Device& device) {
  const SweepOptions& options = sweep.options;
  std::vector<Problem> problems;
  std::set<std::string> allowed;
  const auto is_ruled_out = [](const Candidate& candidate) { return candidate.skipped.starts_with(kConstrained); };
  std::size_t count = 0;
  for (const Case& shape : sweep.shapes.list) {
    Problem& problem = problems.emplace_back(sweep.manifest->problem(shape, device));
    std::erase_if(problem.candidates, [&](const Candidate& candidate) {
      if (!options.compare_all && !shape.backend.empty() && candidate.group != shape.backend) return true;
      return !options.backends.empty() && std::ranges::count(options.backends, candidate.group) == 0;
    });
    for (const Candidate& candidate : problem.candidates) {
      if (!is_ruled_out(candidate)) allowed.insert(candidate.name);
    }
    count += problem.candidates.size();
    if (count > kMaxResults)
      refuse("{}: the variants times the shapes are over {}", options.manifest.string(), kMaxResults);
  }
  // A point that no shape allows is not in the search space. If there is no other, the constraints should be seen.
  for (Problem& problem : problems) {
    std::erase_if(problem.candidates,
                  [&](const Candidate& each) { return !allowed.empty() && !allowed.contains(each.name); });
  }
  return problems;
}

/// Of everything that the results depend on, and that the journal's key does not cover.
std::string fingerprint(const std::vector<Problem>& problems, const DeviceInfo& device) {
  std::map<fs::path, CompileOptions> sources;
  std::vector<fs::path> files;
  for (const Problem& problem : problems) {
    sources.insert(problem.sources.begin(), problem.sources.end());
    if (const auto& kernel = problem.reference.kernel) sources.emplace(kernel->source.path, kernel->options);
    for (const Array& array : problem.arrays) files.push_back(array.file);
    files.insert(files.end(), problem.reference.files.begin(), problem.reference.files.end());
  }
  std::string text = fmt::format("{} {} {}", device.id, device.name, device.compute_units);
  for (const auto& [path, options] : sources) {
    try {
      SourceFiles source(Source::from_file(path));
      text += runtime::digest(flatten(source, options));
    } catch (const Error& error) {
      text += error.what();
    }
  }
  std::error_code ignored;
  for (const fs::path& file : files)
    text += fmt::to_string(static_cast<std::int64_t>(fs::last_write_time(file, ignored).time_since_epoch().count()));
  return runtime::digest(text);
}

/// Every key is there, if only as null. Nothing for a candidate that a guided search did not come to.
std::optional<Json> result_of(const Problem& problem, std::size_t index, const std::map<std::size_t, Json>& found,
                              bool has_backends) {
  const Candidate& candidate = problem.candidates[index];
  if (candidate.skipped.empty() && !found.contains(index)) return std::nullopt;
  Json result = {{"variant", candidate.name},
                 {"backend", has_backends ? Json(candidate.group) : Json()},
                 {"shape", problem.shape.label()},
                 {"sizes", select::to_json({problem.shape.sizes.begin(), problem.shape.sizes.end()})},
                 {"parameters", select::to_json(candidate.parameters)},
                 {"status", "skipped"},
                 {"best", false},
                 {"tie", false},
                 {"reason", candidate.skipped},
                 {"samples", 0}};
  for (const Column& column : figure_columns()) result[column.key] = nullptr;
  if (candidate.skipped.empty()) result.update(found.at(index));
  return result;
}

class Results {
 public:
  Results(const detail::SweepState& sweep, const DeviceInfo& device) : sweep_(&sweep), device_(&device) {}

  /// Returns a line about the shape.
  std::string add(const Problem& problem, const std::map<std::size_t, Json>& found, Json summary) {
    std::string outcome = "no variant is right";
    std::map<std::string, std::size_t> counts;
    Losers beaten;
    summary["shape"] = problem.shape.label();
    summary["best"] = nullptr;
    for (std::size_t i = 0; i < problem.candidates.size(); ++i) {
      const Candidate& candidate = problem.candidates[i];
      const std::optional<Json> known = result_of(problem, i, found, sweep_->manifest->has_backends());
      if (!known) {
        kept_.emplace(candidate.group, candidate.name);
        continue;
      }
      const Json& result = results_.emplace_back(*known);
      ++counts[result["status"]];
      if (result["best"] == true || result["tie"] == true) kept_.emplace(candidate.group, candidate.name);
      if (result["status"] != "skipped") beaten.emplace(candidate.group, candidate.name);
      if (result["best"] != true) continue;
      outcome = fmt::format("{} in {} us", full_name(result), figure(result["time_us"]));
      summary["best"] = full_name(result);
      add_winner(problem, candidate, result);
    }
    if (!summary["best"].is_null()) beaten_.merge(beaten);
    shapes_.push_back(std::move(summary));
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [status, count] : counts) parts.push_back(fmt::format("{} {}", count, status));
    if (counts.size() == counts.count("skipped")) outcome = "no variant ran";
    return fmt::format("{}: {} ({})", problem.shape.label(), outcome,
                       parts.empty() ? "none is selected" : fmt::to_string(fmt::join(parts, ", ")));
  }

  /// Those that lost somewhere, and nowhere won or tied.
  Losers losers() const {
    Losers losers = beaten_;
    for (const auto& kept : kept_) losers.erase(kept);
    return losers;
  }

  const Json& winners() const { return winners_; }

  Json report(const Session& session) const {
    const SweepOptions& options = sweep_->options;
    return {{"version", kReportVersion},
            {"name", sweep_->manifest->name()},
            {"device", device_->id},
            {"device_name", device_->name},
            {"iterations", options.iterations.value_or(kDefaultIterations)},
            {"warmup", options.warmup},
            {"seconds", seconds_now() - session.progress.started},
            {"compiled", session.compiled},
            {"resumed", session.progress.resumed},
            {"database", nullptr},
            {"shapes", shapes_},
            {"results", results_}};
  }

 private:
  void add_winner(const Problem& problem, const Candidate& candidate, const Json& result) {
    const bool is_op = !problem.op.empty();
    TuneValues parameters = candidate.parameters;
    if (sweep_->manifest->has_backends()) parameters.emplace("backend", candidate.group);
    winners_.push_back({{"device", device_->name},
                        {"architecture", device_->architecture},
                        {is_op ? "op" : "kernel", is_op ? problem.op : sweep_->manifest->name()},
                        {"shape", is_op ? Json(problem.op_key) : select::to_json(problem.sizes)},
                        {"variant", is_op ? candidate.group : candidate.name},
                        {"parameters", select::to_json(parameters)},
                        {"time_us", std::round(result["time_us"].get<double>() * 1e3) / 1e3}});
  }

  const detail::SweepState* sweep_;
  const DeviceInfo* device_;
  Json shapes_ = Json::array();
  Json results_ = Json::array();
  Json winners_ = Json::array();
  Losers beaten_;
  Losers kept_;
};

/// Returns the database's path, or null. A sweep's results are worth having even if they cannot be stored.
Json save(const Json& winners, const std::function<void(std::string_view)>& note) {
  const fs::path path = select::database_path();
  if (winners.empty() || select::is_off()) return nullptr;
  try {
    if (backends::checks_everything()) fail("under METALLOID_CHECK, the times are the checker's");
    if (path.empty()) fail("neither METALLOID_TUNING_DB nor HOME is set");
    select::store_winners(path, winners);
    note(fmt::format("stored {} in {}", count_of(winners.size(), "winner"), path.string()));
    return path.string();
  } catch (const std::runtime_error& error) {
    note(fmt::format("warning: the winners were not stored, and the database is as it was: {}", error.what()));
    return nullptr;
  }
}

SweepReport run_sweep(detail::SweepState& sweep, const SweepObserver& observer) {
  const SweepOptions& options = sweep.options;
  const auto note = observer.note ? observer.note : [](std::string_view) {};
  sweep.journal.end();
  const Device device = options.device.empty() ? Device::best() : Device::open(options.device);
  const std::vector<Problem> problems = plan_problems(sweep, device);
  Session session = {options,           observer,
                     sweep.journal,     sweep.journal.load(fingerprint(problems, device.info())),
                     Pipelines(device), problems.size()};
  if (options.check) session.checked_pipelines.emplace(session.checker.emplace().device());
  Progress& progress = session.progress;
  if (!progress.is_continued) {
    for (const std::string& warning : sweep.shapes.warnings) note("warning: " + warning);
    if (progress.resumed != 0)
      note(fmt::format("resuming an interrupted sweep, which had {}", count_of(progress.resumed, "result")));
  }

  Results results(sweep, device.info());
  for (std::size_t i = 0; i < problems.size(); ++i) {
    const bool is_new = !progress.finished.contains(i);
    const double share = (progress.started + options.budget - seconds_now()) / static_cast<double>(problems.size() - i);
    if (is_new)
      hold_contest(session, i, problems[i], options.budget > 0 ? std::optional(seconds_now() + share) : std::nullopt);
    const std::string outcome = results.add(problems[i], progress.results[i], progress.finished[i]);
    if (is_new) note(fmt::format("[{}/{}] {}", i + 1, problems.size(), outcome));
  }

  if (observer.step) observer.step("writing the report", 0);
  Json json = results.report(session);
  if (options.save) json["database"] = save(results.winners(), note);
  if (options.html) json["roofs"] = measure_roofs(device);
  SweepReport report;
  if (options.disable_losers) {
    // The user may have edited the file since it was read.
    const std::string text = read_text(options.manifest);
    note(count_of(results.losers().size(), "variant") + " never won or tied");
    report.manifest = parse_manifest(text, options.manifest, options.folder)->disable(text, results.losers());
  }
  report.json = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  // Read back, its text is valid UTF-8 and its numbers are finite.
  json = Json::parse(report.json);
  report.table = to_table(json);
  report.csv = to_csv(json);
  if (options.html) report.html = to_html(json);
  sweep.journal.remove();
  return report;
}

}  // namespace
}  // namespace tune

Sweep::Sweep(SweepOptions options) {
  tune::check_options(options);
  if (options.folder.empty()) options.folder = options.manifest.parent_path();
  const std::string text = tune::read_text(options.manifest);
  std::unique_ptr<tune::Manifest> manifest = tune::parse_manifest(text, options.manifest, options.folder);
  tune::Cases shapes = options.shapes.empty()
                           ? manifest->shapes()
                           : tune::parse_shapes(tune::read_text(options.shapes), options.shapes.string());
  if (shapes.list.empty())
    refuse("{} lists no shapes, so name a file of them with --shapes", options.manifest.string());

  const std::vector<std::string> groups = manifest->groups();
  for (const std::string& backend : options.backends) {
    if (std::ranges::count(groups, backend) != 0) continue;
    const std::string mistake = fmt::format("{} has no back end '{}', which --backends or MATMUL_BACKENDS names; {}",
                                            options.manifest.string(), backend, suggest_names(backend, groups));
    // One list, in the environment, may serve several manifests.
    if (std::ranges::find_first_of(groups, options.backends) == groups.end()) refuse("{}", mistake);
    shapes.warnings.push_back(mistake);
  }

  std::string key =
      fmt::format("{} {} {} {} {} {} {} {} {} {}\n{}", runtime::build_id(), fs::absolute(options.folder / ".").string(),
                  options.device, options.iterations.value_or(0), options.warmup, options.backends, options.compare_all,
                  options.budget, options.timeout, options.check, text);
  for (const tune::Case& shape : shapes.list) key += fmt::format("\n{} {}", shape.label(), shape.backend);
  tune::Journal journal(runtime::digest(key), options.resume);
  state_ = std::make_shared<detail::SweepState>(
      detail::SweepState{std::move(options), std::move(manifest), std::move(shapes), std::move(journal)});
}

std::optional<SweepReport> Sweep::run(const SweepObserver& observer) const {
  try {
    return tune::run_sweep(*state_, observer);
  } catch (const tune::DeviceLost&) {
    return std::nullopt;
  }
}

bool Sweep::recover(std::string_view reason) const { return state_->journal.blame(reason); }

}  // namespace metalloid
