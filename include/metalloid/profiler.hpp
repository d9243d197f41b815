#pragma once

#include <metalloid/export.hpp>
#include <metalloid/size.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

namespace metalloid {

namespace detail {
struct Subscription;
struct TraceState;
}  // namespace detail

/// One finished piece of work.
struct ProfileRecord {
  enum class Kind : std::uint8_t { kernel, graph, transfer, compile };

  Kind kind = Kind::kernel;
  /// The kernel; "graph"; "write", "read", "copy" or "fill"; or a step of the compiler and its subject.
  std::string name = {};
  /// The device's id. Empty for a compile, which runs on the host.
  std::string device = {};
  /// Tells a device's streams apart (0 is the default stream), or the threads that compile.
  std::uint64_t track = 0;
  std::chrono::steady_clock::time_point start = {};
  /// Measured on the device.
  std::chrono::duration<double> duration = {};
  /// Of a kernel.
  Size3 threads = {0, 0, 0};
  Size3 threadgroup = {0, 0, 0};
  /// Of a transfer.
  std::size_t bytes = 0;
  /// Of a kernel or a transfer that is a step of an op.
  std::string op = {};
  std::string variant = {};
};

/// Reports the work that any thread queues while it exists, one record at a time.
///
/// The callback runs inside `flush`, `Stream::synchronize` and the other calls on a stream, in their caller's thread.
class METALLOID_API Profiler {
 public:
  explicit Profiler(std::function<void(const ProfileRecord&)> callback);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  /// Flushes.
  ~Profiler();

  /// Waits for the work queued so far, and reports it.
  void flush() const;

 private:
  std::shared_ptr<detail::Subscription> subscription_;
};

/// Collects the work that is queued while it exists, for Perfetto.
class METALLOID_API Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Waits for the work queued so far, and writes it in the Trace Event JSON format.
  void write(const std::filesystem::path& path) const;

 private:
  std::unique_ptr<detail::TraceState> state_;
};

}  // namespace metalloid
