#pragma once

#include <metalloid/device.hpp>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace metalloid {

/// Buffers that a kernel cannot overrun unnoticed. Each lies between margins of known bytes, and on the CPU between
/// inaccessible pages too, which catch reads as well.
class GuardedBuffers {
 public:
  GuardedBuffers(Device device, std::string kernel);
  GuardedBuffers(const GuardedBuffers&) = delete;
  GuardedBuffers& operator=(const GuardedBuffers&) = delete;
  ~GuardedBuffers();

  /// A zero-filled buffer for `argument`. On the CPU, the margins are `slack` bytes wider: a multiple of the page size.
  Buffer allocate(const ArgumentInfo& argument, std::size_t size, std::size_t slack = 0);

  /// Names another kernel in later messages.
  void set_kernel(std::string kernel) { kernel_ = std::move(kernel); }

  /// From now on, touching a guard page prints which buffer was overrun and ends the process with status 1.
  void explain_faults() const;
  /// Waits for the device, and throws if anything wrote to a margin.
  void check_margins() const;

 private:
  struct Entry {
    const ArgumentInfo* argument;
    /// The buffer with its margins.
    Buffer whole;
    std::size_t start;
    std::size_t size;
  };

  std::vector<std::byte> margin(const Entry& entry, std::size_t from, std::size_t to) const;
  template <typename Output>
  Output describe(Output output, const char* access, const Entry& entry, std::ptrdiff_t offset) const;
  void explain_fault(const void* address) const;

  Device device_;
  std::string kernel_;
  std::vector<Entry> entries_;
};

}  // namespace metalloid
