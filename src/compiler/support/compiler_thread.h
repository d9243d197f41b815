// Clang and LLVM run on threads of our own, never on a caller's. They need a large stack and the default floating-point
// environment, and glibc would keep the megabytes that they free in the arena of every thread that had run them.
#pragma once

#include <functional>
#include <future>

namespace metalloid::compiler {

/// Waits while a compiler thread runs `job`, which must not throw. There are as many threads as there have been jobs at
/// once, and they last as long as the process.
void run_on_compiler_thread(const std::function<void()>& job);

/// Gives what `function` returns or throws there.
template <typename Function>
auto on_compiler_thread(const Function& function) {
  std::packaged_task<decltype(function())()> task(std::cref(function));
  run_on_compiler_thread(std::ref(task));
  return task.get_future().get();
}

}  // namespace metalloid::compiler
