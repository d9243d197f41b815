#include "compiler/support/compiler_thread.h"

#include "core/threads.h"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <vector>

namespace metalloid::compiler {
namespace {

/// Clang recurses over its input. With the limits on nesting, this is enough; only what is touched costs memory.
constexpr std::size_t kStackBytes = std::size_t{256} << 20;

/// Serves one caller at a time.
class CompilerThread {
 public:
  CompilerThread() {
    start_thread("metalloid-llvm", [this] { serve(); }, kStackBytes);
  }

  void run(const std::function<void()>& job) {
    std::unique_lock lock(mutex_);
    job_ = &job;
    changed_.notify_one();
    changed_.wait(lock, [this] { return job_ == nullptr; });
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return job_ != nullptr; });
      (*job_)();
      job_ = nullptr;
      changed_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* job_ = nullptr;
};

/// The last one to rest is the first to work again, so that the freed memory of as few as possible is in use.
class IdleThreads {
 public:
  CompilerThread& take() {
    const std::scoped_lock lock(mutex_);
    if (threads_.empty()) return *new CompilerThread;
    CompilerThread& thread = *threads_.back();
    threads_.pop_back();
    return thread;
  }

  void give_back(CompilerThread& thread) {
    const std::scoped_lock lock(mutex_);
    threads_.push_back(&thread);
  }

 private:
  std::mutex mutex_;
  std::vector<CompilerThread*> threads_;
};

IdleThreads& idle_threads() {
  static IdleThreads* instance = [] {
    // A forked child has none of the threads.
    pthread_atfork(nullptr, nullptr, [] { instance = new IdleThreads; });
    return new IdleThreads;
  }();
  return *instance;
}

}  // namespace

void run_on_compiler_thread(const std::function<void()>& job) {
  CompilerThread& thread = idle_threads().take();
  thread.run(job);
  idle_threads().give_back(thread);
}

}  // namespace metalloid::compiler
