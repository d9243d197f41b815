// Moves bytes between the server's memory, wherever it is, and an instance's device.
#pragma once

#include "support.h"

#include <filesystem>
#include <span>

namespace metalloid::triton {

constexpr std::int64_t kHost = -1;

/// A run of the server's memory.
struct Piece {
  /// Null for an output that the client did not ask for.
  std::byte* address = nullptr;
  std::size_t size = 0;
  std::int64_t gpu = kHost;

  bool overlaps(const Piece& other) const;
};

// Both wait for the copy.
void read_piece(void* to, const Piece& from);
void write_piece(const Piece& to, const void* from);

/// A row-major array from a .npy file.
struct Weights {
  metalloid_dtype dtype = METALLOID_DTYPE_NONE;
  Shape shape;
  Buffer buffer;
};

/// A device, and a stream of its own on it.
class Worker {
 public:
  /// Null is the best device.
  explicit Worker(const char* device_id);

  const metalloid_device* device() const { return device_.get(); }
  const metalloid_stream* stream() const { return stream_.get(); }
  /// The device's number, or kHost.
  std::int64_t gpu() const { return gpu_; }

  Buffer allocate(std::size_t size) const;
  /// Whether kernels can use the piece where it lies.
  bool can_share(const Piece& piece, std::size_t alignment) const;
  Buffer share(const Piece& piece) const;
  Weights load(const std::filesystem::path& file) const;

  // On the CPU the next three work at once, so the stream must have nothing queued that uses the buffer.

  /// A new buffer with the pieces one after another.
  Buffer gather(std::span<const Piece> pieces) const;
  /// The reverse. The pieces are complete after `synchronize`.
  void scatter(std::span<const Piece> pieces, const metalloid_buffer* from) const;
  void clear(const metalloid_buffer* buffer) const;

  void synchronize() const;

 private:
  Owner<metalloid_device, metalloid_device_release> device_;
  Owner<metalloid_stream, metalloid_stream_release> stream_;
  std::int64_t gpu_ = kHost;
};

}  // namespace metalloid::triton
