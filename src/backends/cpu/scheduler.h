// Runs the CPU's streams on one pool of threads.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

namespace metalloid::backends::cpu {

struct Sequence;

/// The moment at which a sequence has finished its first `count` tasks.
struct Point {
  std::shared_ptr<Sequence> sequence;
  std::uint64_t count = 0;
};

/// Work in parts that may run side by side. The parts are started in increasing order.
class Task {
 public:
  explicit Task(std::uint64_t parts) : parts_(parts) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  virtual void run(std::uint64_t first, std::uint64_t end) = 0;
  /// Whether it is likely to be over before a second thread could be woken.
  virtual bool is_brief() const { return false; }
  /// Whether it is brief, and needs so little stack that any thread could run it.
  virtual bool suits_any_thread() const { return false; }
  /// Called once, with the time from its start to its end.
  virtual void finished(std::chrono::nanoseconds /*elapsed*/, unsigned /*threads*/) {}

  /// Asked when all the parts have ended. If it says so, they are all run again before the sequence goes on.
  virtual bool goes_on() { return false; }

  std::uint64_t parts() const { return parts_; }

  /// If set, the task starts only after this point of another sequence.
  Point after;

 private:
  friend class Scheduler;

  std::uint64_t parts_;
  std::atomic<std::uint64_t> next_part_ = 0;
  unsigned runners_ = 0;
  unsigned joined_ = 0;
  std::chrono::steady_clock::time_point started_;
  /// That of the thread which began it.
  int core_ = -1;
};

struct Chunk {
  explicit operator bool() const { return first != end; }

  std::uint64_t first = 0;
  std::uint64_t end = 0;
};

/// Takes `1 / divisor` of the parts that are left, and at least one if there is one. So few chunks are handed out, and
/// the threads finish together. `next` may end up past `parts`.
Chunk take_chunk(std::atomic<std::uint64_t>& next, std::uint64_t parts, std::uint64_t divisor);

/// Tasks that run one after another. Only the scheduler touches it.
struct Sequence {
  std::deque<std::unique_ptr<Task>> tasks;
  std::uint64_t submitted = 0;
  std::atomic<std::uint64_t> completed = 0;
  /// Whether the first task is in the scheduler's ready list.
  bool listed = false;
  /// The least `completed` that a sleeping caller waits for, or 0.
  std::uint64_t wake_at = 0;
  std::condition_variable progress;
  /// The first failure that `synchronize` has yet to raise.
  std::exception_ptr error;
};

class Scheduler {
 public:
  /// Threads start when there is work for them, and never stop: a scheduler must not be destroyed.
  explicit Scheduler(unsigned threads) : max_threads_(threads) {}

  unsigned max_threads() const { return max_threads_; }

  /// Returns the point after the task. Waits if the sequence is very far ahead of the workers.
  Point submit(const std::shared_ptr<Sequence>& sequence, std::unique_ptr<Task> task);
  /// The same, but if the sequence is idle and the task suits any thread, the caller runs it first, until it ends or
  /// proves long. No other thread may submit to the sequence meanwhile.
  Point submit_eagerly(const std::shared_ptr<Sequence>& sequence, std::unique_ptr<Task> task);
  /// The point after everything that has been submitted.
  Point end_of(const std::shared_ptr<Sequence>& sequence);

  static bool reached(const Point& point) { return point.sequence->completed.load() >= point.count; }
  /// Rethrows what a task of that sequence threw.
  void wait(const Point& point);
  /// Waits for the whole sequence, and forgets the error that it rethrows.
  void synchronize(const std::shared_ptr<Sequence>& sequence);
  /// Waits for what every sequence has been given so far.
  void wait_for_all();

 private:
  using Lock = std::unique_lock<std::mutex>;

  Lock acquire();
  Lock arrive(const Point& point);
  void sleep_until(Lock& lock, const Point& point);
  void offer(const std::shared_ptr<Sequence>& sequence);
  void unlist(const std::shared_ptr<Sequence>& sequence);
  void summon(std::uint64_t wanted);
  void work();
  void await_work(Lock& lock);
  void run_parts(Task& task, bool alone);
  void complete(Lock& lock, const std::shared_ptr<Sequence>& sequence);

  const unsigned max_threads_;
  std::mutex mutex_;
  /// The sequences that have tasks; those that wait for another; and those whose first task has parts to hand out.
  std::vector<std::shared_ptr<Sequence>> active_;
  std::vector<std::shared_ptr<Sequence>> blocked_;
  std::deque<std::shared_ptr<Sequence>> ready_;
  /// What spinning workers watch.
  std::atomic<bool> has_ready_ = false;
  std::condition_variable work_arrived_;
  unsigned threads_ = 0;
  unsigned sleeping_ = 0;
  /// Sleepers that have been called and have yet to wake.
  unsigned called_ = 0;
  std::atomic<unsigned> busy_ = 0;
};

}  // namespace metalloid::backends::cpu
