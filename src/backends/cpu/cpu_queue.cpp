#include "backends/cpu/cpu_queue.h"

#include "backends/cpu/chain.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/launch_list.h"
#include "core/arithmetic.h"
#include "runtime/launch_record.h"

#include <algorithm>
#include <cstring>

namespace metalloid::backends::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kTransferPart = std::size_t{1} << 20;
// A longer write waits for its turn, in place of making a copy.
constexpr std::size_t kMaxStagedWrite = std::size_t{1} << 20;
constexpr std::size_t kBriefTransfer = std::size_t{64} << 10;

/// Calls `body(offset, size)` for the pieces of a range of bytes.
template <typename Body>
class RangeTask final : public Task {
 public:
  RangeTask(std::size_t bytes, Body body)
      : Task(divide_up(bytes, kTransferPart)), bytes_(bytes), body_(std::move(body)) {}

  void run(std::uint64_t first, std::uint64_t end) override {
    const std::size_t offset = first * kTransferPart;
    body_(offset, std::min<std::size_t>(bytes_, end * kTransferPart) - offset);
  }

  bool suits_any_thread() const override { return bytes_ <= kBriefTransfer; }

 private:
  std::size_t bytes_;
  Body body_;
};

class StampTask final : public Task {
 public:
  explicit StampTask(std::shared_ptr<Clock::time_point> time) : Task(1), time_(std::move(time)) {}

  void run(std::uint64_t /*first*/, std::uint64_t /*end*/) override { *time_ = Clock::now(); }

 private:
  std::shared_ptr<Clock::time_point> time_;
};

class WaitTask final : public Task {
 public:
  explicit WaitTask(Point point) : Task(1) { after = std::move(point); }

  void run(std::uint64_t /*first*/, std::uint64_t /*end*/) override {}
};

class Fence final : public runtime::Fence {
 public:
  Fence(Scheduler& scheduler, const std::shared_ptr<Sequence>& sequence)
      : scheduler_(scheduler), point_(scheduler.submit(sequence, std::make_unique<StampTask>(time_))) {}

  bool done() override { return Scheduler::reached(point_); }
  void wait() override { scheduler_.wait(point_); }
  std::chrono::duration<double> since(runtime::Fence& start) override { return *time_ - start.time(); }
  Clock::time_point time() override { return *time_; }

  const Point& point() const { return point_; }

 private:
  Scheduler& scheduler_;
  std::shared_ptr<Clock::time_point> time_ = std::make_shared<Clock::time_point>();
  Point point_;
};

std::byte* start_of(const Buffer& buffer) { return static_cast<std::byte*>(buffer.address()); }

class Queue final : public runtime::Queue {
 public:
  Queue(Scheduler& scheduler, bool eager) : scheduler_(scheduler), eager_(eager) {}

  void dispatch(const runtime::PreparedLaunch& launch) override { submit(make_task(launch)); }

  void replay(runtime::Recording& recording) override {
    const std::scoped_lock lock(mutex_);
    std::vector<std::unique_ptr<Task>> tasks;
    for (const auto& launch : static_cast<LaunchList&>(recording).launches) {
      if (launch->plan) tasks.push_back(make_task(*launch));
    }
    for (auto& task : chain(std::move(tasks), scheduler_.max_threads())) scheduler_.submit(sequence_, std::move(task));
  }

  void write(const Buffer& to, std::span<const std::byte> from) override {
    if (copy_if_idle(start_of(to), from)) return;
    if (from.size() > kMaxStagedWrite) {
      copy_and_wait(start_of(to), from);
      return;
    }
    submit_range(from.size(), [to, staged = std::vector(from.begin(), from.end())](std::size_t at, std::size_t size) {
      std::memcpy(start_of(to) + at, staged.data() + at, size);
    });
  }

  void read(std::span<std::byte> to, const Buffer& from) override {
    const std::span source(start_of(from), to.size());
    synchronize();
    if (!copy_if_idle(to.data(), source)) copy_and_wait(to.data(), source);
  }

  void copy(const Buffer& to, const Buffer& from) override {
    submit_range(from.size(), [to, from](std::size_t at, std::size_t size) {
      std::memcpy(start_of(to) + at, start_of(from) + at, size);
    });
  }

  void fill(const Buffer& to, std::uint8_t byte) override {
    submit_range(to.size(),
                 [to, byte](std::size_t at, std::size_t size) { std::memset(start_of(to) + at, byte, size); });
  }

  std::shared_ptr<runtime::Fence> record() override {
    const std::scoped_lock lock(mutex_);
    return std::make_shared<Fence>(scheduler_, sequence_);
  }

  void wait(const std::shared_ptr<runtime::Fence>& fence) override {
    if (!fence->done()) submit(std::make_unique<WaitTask>(static_cast<Fence&>(*fence).point()));
  }

  void synchronize() override { scheduler_.synchronize(sequence_); }

  void* native_handle() override { return nullptr; }

 private:
  Point submit(std::unique_ptr<Task> task) {
    const std::scoped_lock lock(mutex_);
    return eager_ ? scheduler_.submit_eagerly(sequence_, std::move(task))
                  : scheduler_.submit(sequence_, std::move(task));
  }

  template <typename Body>
  Point submit_range(std::size_t bytes, Body body) {
    return submit(std::make_unique<RangeTask<Body>>(bytes, std::move(body)));
  }

  /// With nothing queued, the caller's own thread is the quickest.
  bool copy_if_idle(std::byte* to, std::span<const std::byte> from) {
    const std::scoped_lock lock(mutex_);
    if (!Scheduler::reached(scheduler_.end_of(sequence_))) return false;
    std::memmove(to, from.data(), from.size());
    return true;
  }

  void copy_and_wait(std::byte* to, std::span<const std::byte> from) {
    // One part, as the caller's memory may overlap a buffer that wraps it.
    scheduler_.wait(
        submit_range(1, [to, from](std::size_t, std::size_t) { std::memmove(to, from.data(), from.size()); }));
  }

  Scheduler& scheduler_;
  bool eager_;
  std::shared_ptr<Sequence> sequence_ = std::make_shared<Sequence>();
  /// Keeps other threads' work out of a replay, and out of what the caller runs or copies itself.
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<runtime::Queue> make_queue(Scheduler& scheduler) { return std::make_unique<Queue>(scheduler, false); }

std::unique_ptr<runtime::Queue> make_eager_queue(Scheduler& scheduler) {
  return std::make_unique<Queue>(scheduler, true);
}

std::unique_ptr<runtime::Recording> make_recording() { return std::make_unique<LaunchList>(); }

}  // namespace metalloid::backends::cpu
