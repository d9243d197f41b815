#include "backends/cpu/scheduler.h"

#include "core/float_environment.h"
#include "core/os/os.h"
#include "core/threads.h"

#include <metalloid/error.hpp>

#include <algorithm>
#include <thread>
#include <utility>

namespace metalloid::backends::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// About what it costs to sleep and be woken, so spinning never wastes much more than it could save.
constexpr auto kSpinTime = 50us;
// A task that was expected to be brief gets help once it has taken this long.
constexpr auto kSoloTime = 20us;
constexpr std::uint64_t kMaxQueuedTasks = 1024;

/// Yields between looks, in case the thread that it waits for shares this core.
template <typename Condition>
void spin_until(const Condition& condition) {
  const auto deadline = Clock::now() + kSpinTime;
  while (!condition() && Clock::now() < deadline) std::this_thread::yield();
}

}  // namespace

// The mutex is held for a fraction of the time that sleeping on it would take.
Scheduler::Lock Scheduler::acquire() {
  Lock lock(mutex_, std::try_to_lock);
  if (!lock) spin_until([&] { return lock.try_lock(); });
  if (!lock) lock.lock();
  return lock;
}

Point Scheduler::submit(const std::shared_ptr<Sequence>& sequence, std::unique_ptr<Task> task) {
  Lock lock = acquire();
  if (threads_ == 0) summon(1);  // If no thread can start, this fails before anything is queued.
  if (sequence->tasks.size() >= kMaxQueuedTasks) {
    sleep_until(lock, {sequence, sequence->submitted - (kMaxQueuedTasks / 2)});
  }
  sequence->tasks.push_back(std::move(task));
  if (sequence->tasks.size() == 1) {
    active_.push_back(sequence);
    offer(sequence);
    summon(ready_.size());
  }
  return {sequence, ++sequence->submitted};
}

Point Scheduler::submit_eagerly(const std::shared_ptr<Sequence>& sequence, std::unique_ptr<Task> task) {
  Point end = end_of(sequence);
  if (reached(end) && task->suits_any_thread()) {
    const DefaultFloatEnvironment environment;
    task->started_ = Clock::now();
    run_parts(*task, true);
    if (task->next_part_ >= task->parts_) {
      task->finished(Clock::now() - task->started_, 1);
      return end;
    }
  }
  return submit(sequence, std::move(task));
}

Point Scheduler::end_of(const std::shared_ptr<Sequence>& sequence) {
  const Lock lock = acquire();
  return {sequence, sequence->submitted};
}

void Scheduler::wait(const Point& point) {
  const Lock lock = arrive(point);
  if (point.sequence->error) std::rethrow_exception(point.sequence->error);
}

void Scheduler::synchronize(const std::shared_ptr<Sequence>& sequence) {
  const Lock lock = arrive(end_of(sequence));
  if (sequence->error) std::rethrow_exception(std::exchange(sequence->error, nullptr));
}

Scheduler::Lock Scheduler::arrive(const Point& point) {
  // The caller spins only while there is a core to spare.
  spin_until([&] { return reached(point) || busy_.load(std::memory_order_relaxed) >= os::core_count(); });
  Lock lock = acquire();
  sleep_until(lock, point);
  return lock;
}

void Scheduler::wait_for_all() {
  Lock lock = acquire();
  std::vector<Point> ends;
  ends.reserve(active_.size());
  for (const auto& sequence : active_) ends.push_back({sequence, sequence->submitted});
  for (const Point& end : ends) sleep_until(lock, end);
}

void Scheduler::sleep_until(Lock& lock, const Point& point) {
  Sequence& sequence = *point.sequence;
  while (!reached(point)) {
    if (sequence.wake_at == 0 || point.count < sequence.wake_at) sequence.wake_at = point.count;
    sequence.progress.wait(lock);
  }
}

/// Makes the sequence's first task available to the workers, or parks it until it may start.
void Scheduler::offer(const std::shared_ptr<Sequence>& sequence) {
  const Point& after = sequence->tasks.front()->after;
  if (after.sequence && !reached(after)) {
    blocked_.push_back(sequence);
    return;
  }
  sequence->listed = true;
  ready_.push_back(sequence);
  has_ready_ = true;
}

void Scheduler::unlist(const std::shared_ptr<Sequence>& sequence) {
  if (!std::exchange(sequence->listed, false)) return;
  ready_.erase(std::find(ready_.begin(), ready_.end(), sequence));
  has_ready_ = !ready_.empty();
}

/// Wakes or starts threads until `wanted` of them are on their way to the ready list, or there are no more.
void Scheduler::summon(std::uint64_t wanted) {
  while (threads_ - busy_ - sleeping_ < wanted) {
    if (sleeping_ != 0) {
      --sleeping_;
      ++called_;
      work_arrived_.notify_one();
      continue;
    }
    if (threads_ == max_threads_) return;
    try {
      start_thread("metalloid-cpu", [this] { work(); });
    } catch (const DeviceError&) {
      if (threads_ == 0) throw;
      return;  // The threads that there are will do the work.
    }
    ++threads_;
  }
}

void Scheduler::work() {
  Lock lock = acquire();
  while (true) {
    await_work(lock);
    const std::shared_ptr<Sequence> sequence = ready_.front();
    Task& task = *sequence->tasks.front();
    ++busy_;
    ++task.runners_;
    const bool first = task.joined_++ == 0;
    const bool brief = first && task.is_brief();
    const bool alone = brief || task.parts_ == 1;
    if (alone) unlist(sequence);
    if (first) task.started_ = Clock::now();
    if (task.runners_ == 1) task.core_ = os::current_core();
    const int taken_core = task.runners_ == 1 ? -1 : task.core_;
    summon(first && !alone ? ready_.size() + task.parts_ - 2 : ready_.size() - (alone ? 0 : 1));
    const bool has_woken = called_ != 0;
    lock.unlock();

    // Linux often wakes a thread on its waker's core, and leaves it there for milliseconds while another core is idle.
    // So the waker lets it run, and it moves itself.
    if (has_woken) std::this_thread::yield();
    os::leave_core(taken_core);

    std::exception_ptr error;
    try {
      run_parts(task, alone);
    } catch (...) {
      error = std::current_exception();
      task.next_part_ = task.parts_;
    }

    lock = acquire();
    if (error && !sequence->error) sequence->error = error;
    --task.runners_;
    if (task.next_part_ < task.parts_) {
      offer(sequence);  // It was not brief after all.
      --busy_;
      summon(ready_.size() + task.parts_ - task.next_part_ - 1);
      continue;
    }
    unlist(sequence);
    if (task.runners_ == 0 && task.goes_on()) {
      task.next_part_ = 0;
      task.joined_ = 0;
      offer(sequence);
    } else if (task.runners_ == 0) {
      complete(lock, sequence);
    }
    --busy_;
  }
}

void Scheduler::await_work(Lock& lock) {
  while (ready_.empty()) {
    lock.unlock();
    spin_until([this] { return has_ready_.load(std::memory_order_relaxed); });
    lock = acquire();
    if (!ready_.empty()) return;
    ++sleeping_;
    work_arrived_.wait(lock, [this] { return called_ != 0; });
    --called_;
  }
}

// The chunk's size may be a little out of date. With an exchange that can fail, many threads would keep trying again.
Chunk take_chunk(std::atomic<std::uint64_t>& next, std::uint64_t parts, std::uint64_t divisor) {
  const std::uint64_t seen = next.load();
  if (seen >= parts) return {};
  const std::uint64_t size = std::max<std::uint64_t>(1, (parts - seen) / divisor);
  const std::uint64_t first = std::min(next.fetch_add(size), parts);
  return {first, std::min(first + size, parts)};
}

void Scheduler::run_parts(Task& task, bool alone) {
  while (const Chunk chunk = take_chunk(task.next_part_, task.parts_, std::uint64_t{4} * max_threads_)) {
    task.run(chunk.first, chunk.end);
    if (alone && chunk.end < task.parts_ && Clock::now() - task.started_ > kSoloTime) return;
  }
}

void Scheduler::complete(Lock& lock, const std::shared_ptr<Sequence>& sequence) {
  // The task lets go of its buffers before any waiter is told, and outside the lock, as that may run a caller's code.
  std::unique_ptr<Task> task = std::move(sequence->tasks.front());
  lock.unlock();
  task->finished(Clock::now() - task->started_, task->joined_);
  task.reset();
  lock = acquire();

  sequence->tasks.pop_front();
  if (++sequence->completed == sequence->wake_at) {
    sequence->wake_at = 0;
    sequence->progress.notify_all();
  }
  for (const auto& parked : std::exchange(blocked_, {})) offer(parked);
  if (sequence->tasks.empty()) {
    std::erase(active_, sequence);
  } else {
    offer(sequence);
  }
}

}  // namespace metalloid::backends::cpu
