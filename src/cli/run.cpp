#include "cli/bindings.h"
#include "cli/commands.h"
#include "cli/results.h"
#include "cli/run_setup.h"
#include "cli/worker.h"
#include "harness/guarded_buffers.h"

#include <metalloid/metalloid.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace metalloid::cli {
namespace {

/// The most that `Launch::bytes` takes.
constexpr std::size_t kMaxByValue = 4096;
/// A longer array is likely a table, and a GPU's parameters are slow when each thread reads its own element.
constexpr std::size_t kMaxArrayByValue = 256;
/// --time repeats the kernel for about this long, within the two counts.
constexpr std::chrono::duration<double> kTimingBudget(0.25);
constexpr double kMinTimedRuns = 3;
constexpr double kMaxTimedRuns = 200;

/// One kernel on its device, with its arguments in place.
class Run {
 public:
  Run(const Worker& worker, const Pipeline& pipeline, const Launch& launch, double timeout)
      : worker_(&worker),
        kernel_(pipeline.info().name),
        timeout_(timeout),
        stream_(pipeline.device().stream()),
        memory_(pipeline.device(), kernel_),
        launch_(launch) {}

  /// `bindings` must outlive this object.
  void bind(std::vector<Binding>& bindings) {
    for (Binding& binding : bindings) {
      const ArgumentInfo& first = *binding.arguments.front();
      if (goes_by_value(binding)) {
        launch_.bytes(first.index, binding.contents.bytes);
        continue;
      }
      const Buffer buffer = memory_.allocate(first, binding.contents.size);
      stream_.write(buffer, std::exchange(binding.contents.bytes, {}));
      for (const ArgumentInfo* argument : binding.arguments) launch_.buffer(argument->index, buffer);
      if (binding.writable()) writable_.push_back({&binding, buffer});
    }
  }

  /// Lets `time` start every run from the buffers' present contents.
  void keep_inputs() {
    for (Writable& each : writable_) {
      each.original = stream_.device().allocate(each.buffer.size());
      stream_.copy(*each.original, each.buffer);
    }
  }

  /// Runs the kernel once, and reads the outputs into their bindings.
  void execute() {
    worker_->step(fmt::format("compiling kernel '{}'", kernel_), timeout_);
    launch_.prewarm().get();
    stream_.synchronize();
    memory_.explain_faults();

    start_deadline();
    const auto start = std::chrono::steady_clock::now();
    stream_.dispatch(launch_);
    stream_.synchronize();
    first_run_ = std::chrono::steady_clock::now() - start;

    worker_->step("reading the results");
    memory_.check_margins();
    for (const Writable& each : writable_) {
      if (each.binding->output) each.binding->contents.bytes = stream_.read<std::byte>(each.buffer);
    }
  }

  Timing time() const {
    stream_.set_log_handler([](const LogMessage& /*repeated*/) {});
    const auto runs = static_cast<std::size_t>(std::clamp(kTimingBudget / first_run_, kMinTimedRuns, kMaxTimedRuns));
    // All the runs are queued before any wait, so that the device does not idle between an event and its kernel.
    std::vector<std::pair<Event, Event>> events;
    for (std::size_t i = 0; i < runs; ++i) {
      start_deadline();
      for (const Writable& each : writable_) {
        if (each.original) stream_.copy(each.buffer, *each.original);
      }
      const Event start = stream_.record();
      stream_.dispatch(launch_);
      events.emplace_back(start, stream_.record());
    }
    std::vector<double> microseconds;
    for (const auto& [start, end] : events) {
      start_deadline();
      microseconds.push_back(end.since(start).count() * 1e6);
    }
    memory_.check_margins();
    std::ranges::sort(microseconds);
    return {microseconds[runs / 2], runs};
  }

 private:
  struct Writable {
    Binding* binding;
    Buffer buffer;
    std::optional<Buffer> original = {};
  };

  /// As a Metal host would use `setBytes`. On the CPU a `constant` pointer gains more from a buffer, which has guards.
  bool goes_by_value(const Binding& binding) const {
    const ArgumentInfo& argument = *binding.arguments.front();
    const std::size_t size = binding.contents.size;
    if (argument.writable || binding.arguments.size() != 1 || size > kMaxByValue) return false;
    if (argument.reference) return true;
    return argument.space == AddressSpace::constant && size != 0 && size <= kMaxArrayByValue &&
           stream_.device().info().backend != "cpu";
  }

  void start_deadline() const { worker_->step(fmt::format("kernel '{}'", kernel_), timeout_); }

  const Worker* worker_;
  std::string kernel_;
  double timeout_;
  Stream stream_;
  GuardedBuffers memory_;
  Launch launch_;
  std::vector<Writable> writable_;
  std::chrono::duration<double> first_run_ = {};
};

int run_and_report(const Worker& worker, const RunFlags& flags) {
  RunSetup setup(worker, flags, [&] { return flags.device.empty() ? Device::best() : Device::open(flags.device); });
  const Pipeline& pipeline = setup.pipeline();
  Run run(worker, pipeline, setup.launch(), flags.timeout);
  run.bind(setup.buffers());
  if (flags.time) run.keep_inputs();
  run.execute();
  const std::optional<Timing> timing = flags.time ? std::optional(run.time()) : std::nullopt;
  const Json report = setup.finish().write(pipeline, timing);
  print_report(report, flags.json);
  return 0;
}

}  // namespace

int run_command(const RunFlags& flags) {
  return run_in_worker([&](const Worker& worker) { return run_and_report(worker, flags); });
}

}  // namespace metalloid::cli
