#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/checker.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/cpu_queue.h"
#include "backends/cpu/host_memory.h"
#include "core/environment.h"
#include "core/os/os.h"

namespace metalloid::backends::cpu {
namespace {

// More than any GPU has, so that a native kernel for one also runs here.
constexpr std::size_t kMaxThreadgroupMemory = std::size_t{256} << 10;
constexpr std::uint64_t kMaxThreads = 4096;

class Backend final : public runtime::Backend {
 public:
  explicit Backend(unsigned threads)
      : scheduler_(threads),
        info_{.id = "cpu",
              .backend = "cpu",
              .name = os::processor_name(),
              .architecture = compiler::host_architecture(),
              .compute_units = threads,
              .memory = memory_.capacity(),
              .max_threadgroup_memory = kMaxThreadgroupMemory} {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<runtime::Block> allocate(std::size_t bytes) override { return memory_.allocate(bytes); }

  std::unique_ptr<runtime::Block> wrap(std::byte* address, std::size_t bytes) override {
    return std::make_unique<runtime::Block>(address, bytes);
  }

  // Each task lets go of its buffers as it ends.
  void release_finished() override {}
  void finish() override { scheduler_.wait_for_all(); }

  std::unique_ptr<runtime::Queue> create_queue() override { return make_queue(scheduler_); }
  std::unique_ptr<runtime::Queue> create_eager_queue() override { return make_eager_queue(scheduler_); }

  std::unique_ptr<runtime::Queue> wrap_queue(void* /*native_handle*/) override {
    throw ArgumentError("the CPU has no native streams to wrap");
  }

  std::unique_ptr<runtime::Recording> create_recording() override { return make_recording(); }

  std::unique_ptr<runtime::Module> compile(const Source& source, const CompileOptions& options) override {
    return compile_module(source, options, make_kernel);
  }

  std::unique_ptr<runtime::Module> load(std::shared_ptr<runtime::LibraryFile> file,
                                        const runtime::StoredSource& source) override {
    return load_module(std::move(file), source, make_kernel);
  }

 private:
  HostMemory memory_;
  Scheduler scheduler_;
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend() {
  const auto threads = environment_number("METALLOID_CPU_THREADS", 1, kMaxThreads).value_or(os::core_count());
  return std::make_unique<Backend>(static_cast<unsigned>(threads));
}

Discovery discover() {
  Discovery found;
  found.devices.push_back(checks_everything() ? make_checker_from_environment() : make_backend());
  return found;
}

}  // namespace metalloid::backends::cpu
