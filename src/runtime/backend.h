// What a back end implements. The runtime validates every argument before it calls anything here, and may call from
// any thread. MSL text is enough for any back end, as that is all that Apple's compiler takes.
#pragma once

#include "source/library_info.h"

#include <metalloid/device.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace metalloid::runtime {

class LibraryFile;
struct LaunchRecord;
struct PreparedLaunch;
struct StoredSource;

/// Something that must outlive the queued work that uses it.
struct Resource {
  /// For a queue's own use: marks what it already holds, so that using a thing again costs one comparison.
  mutable std::atomic<std::uint64_t> held_by = 0;
};

/// Device memory, which a subclass frees.
struct Block {
  Block(std::byte* start, std::size_t bytes) : address(start), size(bytes) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  virtual ~Block() = default;

  std::byte* address;
  std::size_t size;
};

/// A launch in the form that its back end queues.
class Plan {
 public:
  virtual ~Plan() = default;

  /// Follows a change to the launch, generating code if need be. The grid is not empty. The plan may point into
  /// `launch`, which stays as it is until the next update.
  virtual void update(const LaunchRecord& launch) = 0;
};

/// A kernel with its function constants set.
class Kernel : public Resource {
 public:
  virtual ~Kernel() = default;

  virtual const PipelineInfo& info() const = 0;
  /// The plan does not outlive the kernel.
  virtual std::unique_ptr<Plan> create_plan() = 0;
  /// For a compiler that cannot list the arguments that constants have removed: whether this could be one.
  virtual bool may_have_dropped(std::string_view /*argument*/) const { return false; }
};

/// Compiled source.
class Module {
 public:
  virtual ~Module() = default;

  virtual const LibraryInfo& info() const = 0;
  /// One of the kernels of `info`, with its arguments. Apple's compiler tells those only of a built pipeline.
  virtual const KernelInfo& describe(const KernelInfo& listed) { return listed; }  // NOLINT(bugprone-*)
  /// For a compiler that lists only the constants that some kernel reads: whether this could be another.
  virtual bool may_have_dropped(std::string_view /*constant*/) const { return false; }
  virtual std::shared_ptr<Kernel> kernel(const std::string& name, const ConstantBytes& constants) = 0;
  virtual std::string emit(const std::string& name, const ConstantBytes& constants, const EmitOptions& options) = 0;
};

/// A point in a queue's work.
class Fence {
 public:
  virtual ~Fence() = default;

  virtual bool done() = 0;
  virtual void wait() = 0;
  /// Both are done, and belong to one device.
  virtual std::chrono::duration<double> since(Fence& start) = 0;
  /// When the device passed it, on the host's clock.
  virtual std::chrono::steady_clock::time_point time() = 0;
};

/// The launches of a graph. Calls on one recording never overlap, replays included.
class Recording {
 public:
  virtual ~Recording() = default;

  /// Replaces a launch, or appends one if `position` is the end. One with an empty grid has no plan.
  virtual void set(std::size_t position, std::shared_ptr<const PreparedLaunch> launch) = 0;
};

/// Runs work in order, and keeps what that work uses alive, even after the queue itself is destroyed.
/// No launch or transfer is empty. The runtime has checked that the other side of a transfer is large enough.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void dispatch(const PreparedLaunch& launch) = 0;
  virtual void replay(Recording& recording) = 0;

  virtual void write(const Buffer& to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, const Buffer& from) = 0;
  virtual void copy(const Buffer& to, const Buffer& from) = 0;
  virtual void fill(const Buffer& to, std::uint8_t byte) = 0;

  /// Without them, `record` throws, and the queue's work is not profiled.
  virtual bool has_fences() const { return true; }
  virtual std::shared_ptr<Fence> record() = 0;
  /// The fence belongs to a device of the same back end.
  virtual void wait(const std::shared_ptr<Fence>& fence) = 0;
  virtual void synchronize() = 0;
  virtual void* native_handle() = 0;
};

/// One device. It is never destroyed, and starts nothing until it is used.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;

  /// Null if there is no room.
  virtual std::unique_ptr<Block> allocate(std::size_t bytes) = 0;
  /// Throws ArgumentError if the device cannot reach the address.
  virtual std::unique_ptr<Block> wrap(std::byte* address, std::size_t bytes) = 0;
  /// Lets go of what only finished work was holding.
  virtual void release_finished() = 0;
  /// Waits for the work queued so far, and lets go of what it was holding.
  virtual void finish() = 0;

  virtual std::unique_ptr<Queue> create_queue() = 0;
  /// One that may run brief work on the thread that queues it.
  virtual std::unique_ptr<Queue> create_eager_queue() { return create_queue(); }
  virtual std::unique_ptr<Queue> wrap_queue(void* native_handle) = 0;
  virtual std::unique_ptr<Recording> create_recording() = 0;

  virtual std::unique_ptr<Module> compile(const Source& source, const CompileOptions& options) = 0;
  /// Takes what this build's compiler stored of one source of `file`. A back end with another compiler returns null,
  /// and is handed the stored text to compile.
  virtual std::unique_ptr<Module> load(std::shared_ptr<LibraryFile> file, const StoredSource& source) = 0;
  /// Opens a `.metallib`, as modules that each have one set of constants. A device that cannot returns none.
  virtual std::vector<std::unique_ptr<Module>> load_metallib(const std::filesystem::path& /*path*/) { return {}; }
};

}  // namespace metalloid::runtime
