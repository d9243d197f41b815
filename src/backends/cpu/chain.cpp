// The scheduler's lock costs each launch microseconds, and more with every thread. A chain is one task whose parts are
// places for threads. Whichever threads have come share out a link's parts, and the one that ends it opens the next.
// None waits for a thread that has no part, so one that is late or has lost its core holds nothing up.

#include "backends/cpu/chain.h"

#include <algorithm>
#include <limits>
#include <span>
#include <thread>
#include <utility>

namespace metalloid::backends::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// A shorter graph could be over before a second thread has woken, and the scheduler knows which launches are brief.
constexpr std::size_t kLeastLinks = 16;
// It bounds the memory of a full queue.
constexpr std::size_t kMostLinks = 256;
// A waiting thread first only watches, then yields between looks, and then goes back to the scheduler.
constexpr auto kWatchTime = 10us;
constexpr auto kPatience = 200us;
// After this, the threads go back to see whether another stream has work.
constexpr auto kRoundTime = 2ms;
constexpr std::size_t kCacheLine = 64;

struct Link {
  std::unique_ptr<Task> task;
  alignas(kCacheLine) std::atomic<std::uint64_t> next_part = 0;
  std::atomic<std::uint64_t> ended_parts = 0;
};

/// A *round* lasts from the scheduler's offer of the chain until every thread has gone back.
class Chain final : public Task {
 public:
  Chain(std::span<std::unique_ptr<Task>> tasks, std::uint64_t threads) : Task(threads), links_(tasks.size()) {
    for (std::size_t i = 0; i < tasks.size(); ++i) links_[i].task = std::move(tasks[i]);
  }

  void run(std::uint64_t first, std::uint64_t /*end*/) override {
    // The first place is taken once in each round, and the thread that has it keeps the time.
    const auto deadline = first == 0 ? Clock::now() + kRoundTime : Clock::time_point::max();
    std::size_t index = open_.load(std::memory_order_acquire);
    while (index != kClosed) {
      if (first == 0 && Clock::now() > deadline) should_close_ = true;
      index = work_on(links_[index]) ? open_after(index) : wait_past(index);
    }
    if (has_ended_.exchange(false) && error_) std::rethrow_exception(error_);
  }

  bool goes_on() override {
    should_close_ = false;
    open_ = resume_at_;
    return resume_at_ != links_.size();
  }

 private:
  static constexpr std::size_t kClosed = std::numeric_limits<std::size_t>::max();

  /// Returns whether this thread was the last to end a part.
  bool work_on(Link& link) {
    const std::uint64_t count = link.task->parts();
    std::uint64_t ended = 0;
    while (const Chunk chunk = take_chunk(link.next_part, count, 2 * parts())) {
      run_or_keep_error(*link.task, chunk);
      ended += chunk.end - chunk.first;
    }
    return ended != 0 && link.ended_parts.fetch_add(ended, std::memory_order_acq_rel) + ended == count;
  }

  /// As outside a chain, the launches after one that fails still run, and the first error is reported.
  void run_or_keep_error(Task& task, Chunk chunk) {
    try {
      task.run(chunk.first, chunk.end);
    } catch (...) {
      if (!has_failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::size_t open_after(std::size_t index) {
    std::size_t next = index + 1;
    if (next == links_.size()) has_ended_ = true;
    if (next == links_.size() || should_close_) resume_at_ = std::exchange(next, kClosed);
    open_.store(next, std::memory_order_release);
    return next;
  }

  /// A thread that gives up also ends the round after this link, so that the next round calls it back.
  std::size_t wait_past(std::size_t index) {
    const auto start = Clock::now();
    while (true) {
      if (const std::size_t open = open_.load(std::memory_order_acquire); open != index) return open;
      const auto waited = Clock::now() - start;
      if (waited > kPatience) break;
      if (waited > kWatchTime) std::this_thread::yield();
    }
    should_close_ = true;
    return kClosed;
  }

  std::vector<Link> links_;
  std::size_t resume_at_ = 0;
  std::atomic<bool> should_close_ = false;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
  /// The link that may run.
  alignas(kCacheLine) std::atomic<std::size_t> open_ = 0;
};

}  // namespace

std::vector<std::unique_ptr<Task>> chain(std::vector<std::unique_ptr<Task>> tasks, unsigned threads) {
  if (tasks.size() < kLeastLinks) return tasks;
  std::vector<std::unique_ptr<Task>> chains;
  for (std::size_t first = 0; first < tasks.size(); first += kMostLinks) {
    const auto links = std::span(tasks).subspan(first, std::min(kMostLinks, tasks.size() - first));
    std::uint64_t most_parts = 1;
    for (const auto& task : links) most_parts = std::max(most_parts, task->parts());
    chains.push_back(std::make_unique<Chain>(links, std::min<std::uint64_t>(threads, most_parts)));
  }
  return chains;
}

}  // namespace metalloid::backends::cpu
