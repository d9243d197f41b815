#pragma once

#include <metalloid/buffer.hpp>
#include <metalloid/export.hpp>
#include <metalloid/library.hpp>
#include <metalloid/source.hpp>
#include <metalloid/stream.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace metalloid {

namespace detail {
struct Access;
struct DeviceState;
}  // namespace detail

struct DeviceInfo {
  /// What `Device::open` takes: "cpu", "cuda:0", "metal:0".
  std::string id;
  /// "cpu", "cuda" or "metal".
  std::string backend;
  std::string name;
  /// "avx2", "sm_90", "applegpu_g14g".
  std::string architecture;
  /// Cores, or multiprocessors. Metal does not tell: 0.
  std::uint32_t compute_units = 0;
  std::size_t memory = 0;
  /// The limit of the native dialect. The portable dialect stops at 32 KiB.
  std::size_t max_threadgroup_memory = 0;
};

struct PoolUsage {
  std::size_t in_use = 0;
  std::size_t peak_in_use = 0;
  /// Freed, and kept for reuse.
  std::size_t cached = 0;
  /// The most that is kept for reuse.
  std::size_t cap = 0;
};

/// A GPU or the CPU. This and every other handle may be copied, and used from any thread.
class METALLOID_API Device {
 public:
  /// The devices present, best first. The CPU is last, and is absent only from a build without LLVM.
  static std::vector<Device> all();
  static Device best();
  /// "cpu", "cuda", "cuda:N", "metal" or "metal:N".
  static Device open(std::string_view id);

  const DeviceInfo& info() const;

  /// Memory from the device's pool. Its contents are undefined.
  Buffer allocate(std::size_t bytes) const;
  /// Wraps the caller's memory. `owner` is released when the buffer and its work are gone.
  Buffer wrap_buffer(void* address, std::size_t bytes, std::shared_ptr<void> owner = {}) const;
  PoolUsage pool_usage() const;
  /// Frees what is cached beyond the new cap.
  void set_pool_cap(std::size_t bytes) const;

  /// The device's default stream.
  Stream stream() const;
  Stream create_stream() const;
  /// For a caller that waits after each piece of work. On the CPU, it may run brief work on the caller's thread.
  Stream create_eager_stream() const;
  /// Wraps the caller's `CUstream`, which must outlive the result, or `MTLCommandQueue`. See also metal.hpp.
  Stream wrap_stream(void* native_handle) const;

  Library compile(const Source& source, const CompileOptions& options = {}) const;
  /// The same, on a background thread.
  std::future<Library> compile_async(Source source, CompileOptions options = {}) const;
  /// Opens a file that a `LibraryBuilder` wrote, or on Metal a `.metallib`. A damaged one is an ArgumentError.
  Library load(const std::filesystem::path& library_file) const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend struct detail::Access;
  Device() = default;

  std::shared_ptr<detail::DeviceState> state_;
};

}  // namespace metalloid
