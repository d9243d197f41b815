#include "backends/cuda/context.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace metalloid::backends::cuda {
namespace {

using Clock = std::chrono::steady_clock;

/// The results after which CUDA fails every call in the process.
bool is_fault(Result result) {
  static constexpr std::array kFaults = {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721};
  return std::find(kFaults.begin(), kFaults.end(), result) != kFaults.end();
}

template <typename Function>
void resolve(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw DeviceError(fmt::format("the NVIDIA driver is too old: it lacks {}", name));
}

}  // namespace

Driver open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw DeviceError(fmt::format("no NVIDIA driver was found ({})", dlerror()));
  }
  Driver driver;
#define METALLOID_RESOLVE(name, ...) resolve(library, #name, driver.name);
  METALLOID_CUDA_FUNCTIONS(METALLOID_RESOLVE)
#undef METALLOID_RESOLVE
  if (const Result result = driver.cuInit(0); result != kSuccess) {
    throw DeviceError("the NVIDIA driver did not start: " + describe(driver, result));
  }
  driver.cuGraphAddDependencies_v2 =
      reinterpret_cast<decltype(driver.cuGraphAddDependencies_v2)>(dlsym(library, "cuGraphAddDependencies_v2"));
  return driver;
}

std::string describe(const Driver& driver, Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (driver.cuGetErrorName(result, &name) != kSuccess || driver.cuGetErrorString(result, &text) != kSuccess) {
    return fmt::format("CUDA error {}", result);
  }
  return fmt::format("{} ({})", text, name);
}

Context::Scope::Scope(Context& context) {
  if (context.is_lost()) throw DeviceError(context.lost_message_);
  const Driver& driver = context.driver;
  ContextHandle ours = context.handle();
  ContextHandle current = nullptr;
  context.check(driver.cuCtxGetCurrent(&current), "finding the current context");
  if (current == ours) return;
  if (current == nullptr && context.ordinal == 0) {
    // CUDA's own runtime would pick this one too, so it can stay. Any other would change the thread's current device.
    context.check(driver.cuCtxSetCurrent(ours), "entering the context");
  } else {
    context.check(driver.cuCtxPushCurrent_v2(ours), "entering the context");
    pushed_ = &driver;
  }
}

Context::Scope::~Scope() {
  ContextHandle popped = nullptr;
  if (pushed_ != nullptr) pushed_->cuCtxPopCurrent_v2(&popped);
}

ContextHandle Context::handle() {
  ContextHandle retained = handle_.load(std::memory_order_acquire);
  if (retained == nullptr) {
    // Threads that race here get the same context.
    check(driver.cuDevicePrimaryCtxRetain(&retained, device_), "creating the context");
    handle_.store(retained, std::memory_order_release);
  }
  return retained;
}

void Context::fail(Result result, std::string_view action) {
  if (is_fault(result)) {
    std::call_once(lost_once_, [&] {
      lost_message_ = fmt::format("{} is lost, because a kernel faulted: {}. Only a new process can use it again",
                                  info.id, describe(driver, result));
      lost_.store(true, std::memory_order_release);
    });
    throw DeviceError(lost_message_);
  }
  const std::string message = fmt::format("{}: {} failed: {}", info.id, action, describe(driver, result));
  if (result == kErrorOutOfMemory) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

std::shared_ptr<OpaqueStream> Context::create_stream() {
  StreamHandle stream = nullptr;
  check(driver.cuStreamCreate(&stream, kStreamNonBlocking), "creating a stream");
  return own(stream, driver.cuStreamDestroy_v2);
}

std::shared_ptr<OpaqueEvent> Context::record_event(StreamHandle stream, unsigned flags) {
  EventHandle created = nullptr;
  check(driver.cuEventCreate(&created, flags), "creating an event");
  auto event = own(created, driver.cuEventDestroy_v2);
  check(driver.cuEventRecord(created, stream), "recording an event");
  return event;
}

StreamHandle Context::service_stream() {
  const std::scoped_lock lock(mutex_);
  if (!service_stream_) service_stream_ = create_stream();
  return service_stream_.get();
}

Clock::time_point Context::host_time(EventHandle event) {
  const std::scoped_lock lock(mutex_);
  // Elapsed times are floats, and the clocks drift, so an old anchor is a poor one.
  if (!anchor_ || Clock::now() - anchor_time_ > std::chrono::seconds(1)) {
    auto anchor = record_event(service_stream(), kEventDefault);
    check(driver.cuEventSynchronize(anchor.get()), "waiting for an event");
    anchor_time_ = Clock::now();
    anchor_ = std::move(anchor);
  }
  float milliseconds = 0;
  check(driver.cuEventElapsedTime(&milliseconds, anchor_.get(), event), "reading an event's time");
  return anchor_time_ + std::chrono::round<Clock::duration>(std::chrono::duration<double, std::milli>(milliseconds));
}

}  // namespace metalloid::backends::cuda
