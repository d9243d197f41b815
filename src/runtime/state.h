// What lies behind the public handles.
#pragma once

#include "runtime/backend.h"
#include "runtime/bad_indices.h"
#include "runtime/launch_record.h"
#include "runtime/library_part.h"
#include "runtime/pool.h"
#include "runtime/stream_log.h"

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace metalloid::detail {

struct StreamState {
  DeviceState* device = nullptr;
  std::uint64_t number = 0;
  std::unique_ptr<runtime::Queue> queue;
  /// Keeps other threads' work from between the two fences that time a piece of work.
  std::mutex timing;
  runtime::StreamLog log;
  runtime::BadIndices bad_indices;
};

/// Never destroyed, so that handles in static storage and threads that are still running stay safe at exit.
struct DeviceState {
  explicit DeviceState(std::unique_ptr<runtime::Backend> implementation)
      : backend(std::move(implementation)), info(backend->info()), pool(*backend) {}

  std::unique_ptr<runtime::Backend> backend;
  const DeviceInfo& info;
  runtime::Pool pool;
  std::atomic<std::uint64_t> streams_created = 0;
  /// Of the caller's memory, since finished work last let go of any.
  std::atomic<std::size_t> bytes_wrapped = 0;
  std::mutex mutex;
  std::shared_ptr<StreamState> default_stream;
};

struct BufferState : runtime::Resource {
  BufferState() = default;
  BufferState(const BufferState&) = delete;
  BufferState& operator=(const BufferState&) = delete;
  ~BufferState() {
    if (pooled) device->pool.give_back(std::move(block));
  }

  DeviceState* device = nullptr;
  std::shared_ptr<void> owner;
  std::unique_ptr<runtime::Block> block;
  bool pooled = false;
};

struct PipelineState {
  DeviceState* device = nullptr;
  Dialect dialect = Dialect::portable;
  std::shared_ptr<runtime::Kernel> kernel;
  /// The kernel's, less the hidden arguments.
  KernelInfo info;
  /// The arguments that the constants have removed. Binding one does nothing.
  std::vector<std::string> removed_arguments;
};

struct LibraryState {
  /// `name` lives as long as `part`.
  void add_kernel(std::string_view name, runtime::LibraryPart& part) {
    kernel_names.push_back(name);
    owners.emplace(name, &part);
  }

  DeviceState* device = nullptr;
  std::string path;
  std::deque<runtime::LibraryPart> parts;
  std::vector<std::string_view> kernel_names;
  std::unordered_map<std::string_view, runtime::LibraryPart*> owners;
  /// The distinct declarations of all the parts.
  std::vector<ConstantInfo> constants;
  std::vector<Diagnostic> warnings;
  std::mutex mutex;
  std::map<std::pair<std::string, ConstantBytes>, std::shared_ptr<PipelineState>> pipelines;
};

struct LaunchState {
  std::shared_ptr<PipelineState> pipeline;
  const PipelineInfo* info = nullptr;
  bool has_grid = false;
  runtime::PreparedLaunch launch;
  /// Whether `launch` has been validated and planned since it last changed. The mutex is for the threads that
  /// dispatch or copy one const Launch at the same time.
  std::atomic<bool> ready = false;
  std::mutex mutex;
};

struct EventState {
  DeviceState* device = nullptr;
  std::shared_ptr<runtime::Fence> fence;
  /// Null unless the stream had work with the log that no wait had seen, and then how much it had queued.
  std::shared_ptr<StreamState> stream;
  std::uint64_t logged_work = 0;
};

struct GraphState {
  DeviceState* device = nullptr;
  std::mutex mutex;
  std::size_t size = 0;
  std::unique_ptr<runtime::Recording> recording;
  runtime::LoggingLaunches logging;
  runtime::BadIndices bad_indices;
};

struct Access {
  template <typename Handle>
  static const auto& state(const Handle& handle) {
    if (!handle.state_) throw ArgumentError("a handle was used after it had been moved from");
    return handle.state_;
  }

  template <typename Handle, typename State>
  static Handle make(std::shared_ptr<State> state) {
    Handle handle;
    handle.state_ = std::move(state);
    return handle;
  }

  template <typename Handle, typename State>
  static Handle refer_to(State& state) {
    return Handle(state);
  }

  /// Counts no references, as a device lives for ever.
  static Device device(DeviceState* state) {
    return make<Device>(std::shared_ptr<DeviceState>(std::shared_ptr<void>(), state));
  }

  static Buffer buffer(std::shared_ptr<BufferState> state, std::size_t size) {
    auto buffer = make<Buffer>(std::move(state));
    buffer.size_ = size;
    return buffer;
  }
};

/// Validates and plans the launch if it has changed. Throws ArgumentError if it is not for `device`.
const runtime::PreparedLaunch& prepare(const Launch& launch, const DeviceState& device);

/// A prepared copy that later changes to the launch do not reach.
std::shared_ptr<const runtime::PreparedLaunch> snapshot(const Launch& launch, const DeviceState& device);

/// Throws ArgumentError if `bytes` is more threadgroup memory than the dialect or the device allows.
void check_threadgroup_memory(const PipelineState& pipeline, std::size_t bytes);

/// Throws ArgumentError if the kernel cannot run in groups of this size.
void check_group_size(const KernelInfo& kernel, Size3 size);

/// Throws ArgumentError, saying that `what` belongs to another device.
void check_same_device(std::string_view what, const DeviceState& owner, const DeviceState& user);

}  // namespace metalloid::detail
