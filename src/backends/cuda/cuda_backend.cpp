#include "backends/cuda/cuda_backend.h"

#include "backends/cuda/cuda_graph.h"
#include "backends/cuda/cuda_kernel.h"
#include "backends/cuda/cuda_queue.h"
#include "runtime/state.h"

#include <fmt/format.h>

#include <array>

namespace metalloid::backends::cuda {
namespace {

using Scope = Context::Scope;

constexpr int kOldestCapability = 75;

struct DeviceBlock final : runtime::Block {
  DeviceBlock(Context& owner, DevicePointer start, std::size_t bytes)
      : Block(reinterpret_cast<std::byte*>(start), bytes), context(owner) {}
  DeviceBlock(const DeviceBlock&) = delete;
  DeviceBlock& operator=(const DeviceBlock&) = delete;
  ~DeviceBlock() override {
    context.quietly([this] { context.driver.cuMemFree_v2(device_pointer(address)); });
  }

  Context& context;
};

class Backend final : public runtime::Backend {
 public:
  Backend(const Driver& driver, int ordinal, int device, DeviceInfo info)
      : context_(driver, ordinal, device, std::move(info)) {}

  const DeviceInfo& info() const override { return context_.info; }
  Context& context() { return context_; }

  std::unique_ptr<runtime::Block> allocate(std::size_t bytes) override {
    const Scope scope(context_);
    DevicePointer address = 0;
    const Result result = context_.driver.cuMemAlloc_v2(&address, bytes);
    if (result == kErrorOutOfMemory) return nullptr;
    context_.check(result, "allocating memory");
    return std::make_unique<DeviceBlock>(context_, address, bytes);
  }

  std::unique_ptr<runtime::Block> wrap(std::byte* address, std::size_t bytes) override {
    if (bytes != 0) check_reachable(address);
    return std::make_unique<runtime::Block>(address, bytes);
  }

  void release_finished() override { for_each_stream(&InFlight::release_finished); }
  void finish() override { for_each_stream(&InFlight::finish); }

  std::unique_ptr<runtime::Queue> create_queue() override {
    const Scope scope(context_);
    return add_queue(context_.create_stream());
  }

  std::unique_ptr<runtime::Queue> wrap_queue(void* native_handle) override {
    if (reinterpret_cast<std::uintptr_t>(native_handle) == kStreamPerThread) {
      throw ArgumentError("cannot wrap CU_STREAM_PER_THREAD, which is a different stream in each thread");
    }
    const Scope scope(context_);
    auto* stream = static_cast<StreamHandle>(native_handle);
    ContextHandle owner = nullptr;
    context_.check(context_.driver.cuStreamGetCtx(stream, &owner), "wrapping a stream");
    if (owner != context_.handle()) {
      throw ArgumentError(fmt::format("cannot wrap a stream that is not in the primary context of {}", info().id));
    }
    return add_queue(std::shared_ptr<OpaqueStream>(std::shared_ptr<void>(), stream));
  }

  std::unique_ptr<runtime::Recording> create_recording() override { return std::make_unique<Recording>(context_); }

  std::unique_ptr<runtime::Module> compile(const Source& source, const CompileOptions& options) override {
    return compile_module(source, options, kernel_factory());
  }

  std::unique_ptr<runtime::Module> load(std::shared_ptr<runtime::LibraryFile> file,
                                        const runtime::StoredSource& source) override {
    return load_module(std::move(file), source, kernel_factory());
  }

 private:
  KernelFactory kernel_factory() {
    return [this](KernelCode code) { return make_kernel(context_, std::move(code)); };
  }

  // A kernel that used such an address would cost the process its device.
  void check_reachable(const std::byte* address) {
    const Scope scope(context_);
    const auto query = [&](int attribute, void* value) {
      return context_.driver.cuPointerGetAttribute(value, attribute, device_pointer(address)) == kSuccess;
    };
    unsigned type = 0;
    unsigned managed = 0;
    int ordinal = context_.ordinal;
    if (!query(kPointerMemoryType, &type)) {
      throw ArgumentError(fmt::format("cannot wrap {} on {}: it is not CUDA memory", fmt::ptr(address), info().id));
    }
    query(kPointerIsManaged, &managed);
    if (type == kMemoryTypeDevice && managed == 0) query(kPointerDeviceOrdinal, &ordinal);
    if (ordinal != context_.ordinal) {
      throw ArgumentError(fmt::format("cannot wrap {} on {}: it is on cuda:{}", fmt::ptr(address), info().id, ordinal));
    }
  }

  std::unique_ptr<runtime::Queue> add_queue(std::shared_ptr<OpaqueStream> stream) {
    auto in_flight = std::make_shared<InFlight>(context_, stream.get());
    std::unique_lock lock(mutex_);
    // Streams that come and go, with no allocation between them, must not pile up.
    if (streams_.size() >= sweep_at_) {
      lock.unlock();
      release_finished();
      lock.lock();
      sweep_at_ = (2 * streams_.size()) + kLeastSweep;
    }
    streams_.push_back(in_flight);
    return make_queue(context_, std::move(stream), std::move(in_flight));
  }

  void for_each_stream(void (InFlight::*action)()) {
    std::unique_lock lock(mutex_);
    const std::vector<std::shared_ptr<InFlight>> streams = streams_;
    lock.unlock();
    if (streams.empty()) return;

    const Scope scope(context_);
    for (const auto& stream : streams) (*stream.*action)();
    lock.lock();
    std::erase_if(streams_, [](const auto& stream) { return stream->is_spent(); });
  }

  static constexpr std::size_t kLeastSweep = 16;

  Context context_;
  std::mutex mutex_;
  /// Includes streams that were dropped with work queued.
  std::vector<std::shared_ptr<InFlight>> streams_;
  std::size_t sweep_at_ = kLeastSweep;
};

void check(const Driver& driver, Result result) {
  if (result != kSuccess) throw DeviceError("the NVIDIA driver failed: " + describe(driver, result));
}

std::unique_ptr<Backend> open_device(const Driver& driver, int ordinal, const std::string& id) {
  int device = 0;
  check(driver, driver.cuDeviceGet(&device, ordinal));
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver, driver.cuDeviceGetAttribute(&value, which, device));
    return value;
  };
  std::array<char, 256> name = {};
  check(driver, driver.cuDeviceGetName(name.data(), name.size() - 1, device));
  const int capability = (attribute(kDeviceCapabilityMajor) * 10) + attribute(kDeviceCapabilityMinor);
  if (capability < kOldestCapability) {
    throw DeviceError(
        fmt::format("{} is sm_{}, and Metalloid needs sm_{} or later", name.data(), capability, kOldestCapability));
  }

  DeviceInfo info{.id = id,
                  .backend = "cuda",
                  .name = name.data(),
                  .architecture = fmt::format("sm_{}", capability),
                  .compute_units = static_cast<std::uint32_t>(attribute(kDeviceMultiprocessorCount)),
                  .max_threadgroup_memory = static_cast<std::size_t>(attribute(kDeviceMaxSharedMemoryOptIn))};
  check(driver, driver.cuDeviceTotalMem_v2(&info.memory, device));
  return std::make_unique<Backend>(driver, ordinal, device, std::move(info));
}

}  // namespace

Context& context_of(const Device& device) {
  return static_cast<Backend&>(*detail::Access::state(device)->backend).context();
}

Discovery discover() {
  Discovery found;
  Driver driver;
  int count = 0;
  try {
    driver = open_driver();
    check(driver, driver.cuDeviceGetCount(&count));
    if (count == 0) throw DeviceError("the NVIDIA driver found no GPU");
  } catch (const DeviceError& error) {
    found.missing.emplace("cuda", error.what());
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const std::string id = fmt::format("cuda:{}", ordinal);
    try {
      found.devices.push_back(open_device(driver, ordinal, id));
    } catch (const DeviceError& error) {
      found.missing.emplace(id, error.what());
    }
  }
  return found;
}

}  // namespace metalloid::backends::cuda
