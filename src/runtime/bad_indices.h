// Indices are data, so only a kernel can find one out of range. It leaves a note, which the next wait throws.
#pragma once

#include <metalloid/buffer.hpp>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

namespace metalloid::detail {
struct StreamState;
}  // namespace metalloid::detail

namespace metalloid::runtime {

/// The number by which a note names the op.
std::uint32_t index_site(std::string_view op);

/// Each stream and each graph has one. It holds nothing until a kernel needs it.
class BadIndices {
 public:
  /// The `BadIndex` of kernels/ops/bad_index.h, for the owner's launches.
  Buffer note(const Device& device);
  std::optional<Buffer> note_if_any();

  /// Follows work that may have written `note`.
  void watch(const Buffer& note);
  /// Follows a wait. Clears the notes, and throws IndexError if one was written.
  void check(detail::StreamState& stream) {
    if (is_watching_.load(std::memory_order_acquire)) check_notes(stream);
  }

 private:
  void check_notes(detail::StreamState& stream);

  std::atomic<bool> is_watching_ = false;
  std::mutex mutex_;
  std::optional<Buffer> note_;
  std::vector<Buffer> watched_;
};

}  // namespace metalloid::runtime
