#include "core/threads.h"

#include "core/os/os.h"

#include <metalloid/error.hpp>

#include <pthread.h>

#include <cfenv>
#include <memory>
#include <system_error>
#include <tuple>

namespace metalloid {
namespace {

void* run_thread(void* argument) {
  const std::unique_ptr<std::function<void()>> body(static_cast<std::function<void()>*>(argument));
  (*body)();
  return nullptr;
}

}  // namespace

void start_thread(const char* name, std::function<void()> body, std::size_t stack_bytes) {
  auto task = std::make_unique<std::function<void()>>([name, body = std::move(body)] {
    os::set_up_thread(name);
    std::fesetenv(FE_DFL_ENV);
    body();
  });

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run_thread, task.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) throw DeviceError("cannot start a thread: " + std::generic_category().message(error));
  std::ignore = task.release();
}

}  // namespace metalloid
