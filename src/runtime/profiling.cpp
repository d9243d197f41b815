#include "runtime/profiling.h"

#include "core/os/os.h"

#include <fmt/format.h>

#include <list>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace metalloid {

struct detail::Subscription {
  std::function<void(const ProfileRecord&)> callback;
  /// The number of the first report that is meant for it.
  std::uint64_t first = 0;
  bool cancelled = false;
};

namespace runtime {

std::atomic<int> profiler_count = 0;

namespace {

constexpr std::uint64_t kBacklog = 256;

struct Report {
  std::uint64_t number = 0;
  ProfileRecord record;
  std::shared_ptr<Fence> start;
  std::shared_ptr<Fence> end;
};

class Reports {
 public:
  void subscribe(const std::shared_ptr<detail::Subscription>& subscription) {
    const std::scoped_lock lock(mutex_);
    subscription->first = count_;
    subscriptions_.push_back(subscription);
    ++profiler_count;
  }

  void cancel(const std::shared_ptr<detail::Subscription>& subscription) {
    const std::scoped_lock delivery(delivery_);
    const std::scoped_lock lock(mutex_);
    subscription->cancelled = true;
    std::erase(subscriptions_, subscription);
    if (--profiler_count == 0) pending_.clear();
  }

  void add(Report report) {
    const std::scoped_lock lock(mutex_);
    if (subscriptions_.empty()) return;
    report.number = count_++;
    pending_.push_back(std::move(report));
  }

  bool has_backlog() {
    const std::scoped_lock lock(mutex_);
    return count_ - count_at_delivery_ >= kBacklog;
  }

  void wait() {
    std::vector<std::shared_ptr<Fence>> fences;
    {
      const std::scoped_lock lock(mutex_);
      for (const Report& report : pending_) {
        if (report.end) fences.push_back(report.end);
      }
    }
    for (const auto& fence : fences) {
      try {
        fence->wait();
      } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): its own stream raises it
      }
    }
  }

  void deliver() {
    const std::scoped_lock delivery(delivery_);
    if (delivering_) return;  // A callback has used a stream.
    delivering_ = true;
    const auto reset = [](bool* flag) { *flag = false; };
    const std::unique_ptr<bool, decltype(reset)> guard(&delivering_, reset);

    std::unique_lock lock(mutex_);
    std::list<Report> finished = take_finished();
    const auto subscriptions = subscriptions_;
    lock.unlock();

    for (Report& report : finished) {
      if (report.end) {
        report.record.start = report.start->time();
        report.record.duration = report.end->since(*report.start);
      }
      for (const auto& subscription : subscriptions) {
        if (!subscription->cancelled && report.number >= subscription->first) subscription->callback(report.record);
      }
    }
  }

 private:
  std::list<Report> take_finished() {
    count_at_delivery_ = count_;
    std::list<Report> finished;
    std::set<std::pair<std::string, std::uint64_t>> busy_streams;
    for (auto next = pending_.begin(); next != pending_.end();) {
      const auto report = next++;
      auto stream = std::pair(report->record.device, report->record.track);
      try {
        if (report->end && (busy_streams.contains(stream) || !report->end->done())) {
          busy_streams.insert(std::move(stream));
        } else {
          finished.splice(finished.end(), pending_, report);
        }
      } catch (const DeviceError&) {
        pending_.erase(report);  // Work on a lost device has no time. Its own stream raises the error.
      }
    }
    return finished;
  }

  /// Held while callbacks run, and taken before `mutex_`.
  std::recursive_mutex delivery_;
  bool delivering_ = false;

  std::mutex mutex_;
  std::vector<std::shared_ptr<detail::Subscription>> subscriptions_;
  std::list<Report> pending_;
  std::uint64_t count_ = 0;
  std::uint64_t count_at_delivery_ = 0;
};

Reports& reports() {
  static auto* const instance = new Reports;
  return *instance;
}

const OpLabel*& current_label() {
  thread_local const OpLabel* label = nullptr;
  return label;
}

}  // namespace

OpLabel::OpLabel(std::string_view op, std::string_view variant)
    : op_(op), variant_(variant), outer_(std::exchange(current_label(), this)) {}

OpLabel::~OpLabel() { current_label() = outer_; }

void OpLabel::apply(ProfileRecord& record) {
  if (const OpLabel* label = current_label()) {
    record.op = label->op_;
    record.variant = label->variant_;
  }
}

void report(ProfileRecord record, std::shared_ptr<Fence> start, std::shared_ptr<Fence> end) {
  reports().add({0, std::move(record), std::move(start), std::move(end)});
}

void deliver_reports() {
  if (is_profiling()) reports().deliver();
}

void deliver_backlog() {
  if (reports().has_backlog()) reports().deliver();
}

CompileSpan::CompileSpan(std::string_view step, std::string_view subject)
    : record_{.kind = ProfileRecord::Kind::compile,
              .name = fmt::format("{} {}", step, subject),
              .track = os::thread_id(),
              .start = std::chrono::steady_clock::now()} {}

CompileSpan::~CompileSpan() {
  record_.duration = std::chrono::steady_clock::now() - record_.start;
  if (is_profiling()) report(std::move(record_));
}

}  // namespace runtime

Profiler::Profiler(std::function<void(const ProfileRecord&)> callback)
    : subscription_(std::make_shared<detail::Subscription>()) {
  if (!callback) throw ArgumentError("a profiler needs a callback");
  subscription_->callback = std::move(callback);
  runtime::reports().subscribe(subscription_);
}

Profiler::~Profiler() {
  try {
    flush();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a caller who wants to see the error flushes first
  }
  runtime::reports().cancel(subscription_);
}

void Profiler::flush() const {
  runtime::reports().wait();
  runtime::reports().deliver();
}

}  // namespace metalloid
