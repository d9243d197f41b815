// What lies behind a Tensor.
#pragma once

#include "runtime/state.h"

#include <metalloid/tensor.hpp>

#include <atomic>
#include <mutex>
#include <optional>
#include <string_view>

namespace metalloid::tensor {

/// deferral.h defines it.
class Pending;

/// The memory that a tensor shares with its views. Its own stream does all the writing; any may read.
class Storage {
 public:
  enum class Kind : std::uint8_t { allocated, foreign, read_only };

  Storage(Buffer buffer, Stream stream, Kind kind);
  /// It has no memory until that is needed.
  Storage(std::shared_ptr<Pending> work, Stream stream);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  /// Memory that only work on `stream` may touch first, as earlier work there may still be using it.
  static Buffer allocate_in_order(const Stream& stream, std::size_t bytes);

  /// Computes a pending storage, as do the calls below that lead to its memory.
  const Buffer& buffer();
  /// For a caller who may write to the memory unseen.
  const Buffer& expose();
  /// For a caller who may keep the buffer, or use it on any stream.
  const Buffer& share();
  const Stream& stream() const { return stream_; }
  bool is_read_only() const { return kind_ == Kind::read_only; }
  /// Whether it has an owner who can write to it unseen.
  bool is_foreign() const { return kind_ != Kind::allocated; }

  /// Makes `reader` wait for the writes so far.
  void before_read(const Stream& reader);
  /// Makes the storage's stream wait for the other streams' reads so far.
  void before_write();

  /// Whether anything but the library's own calls can write to it.
  bool is_exposed() const { return kind_ != Kind::allocated || exposed_; }
  /// Null once it has memory.
  std::shared_ptr<Pending> pending();
  /// These are for a pending storage. One replaces its work, and the other gives it the memory of a new storage.
  void wait_for(std::shared_ptr<Pending> work);
  void adopt(Storage& donor);

 private:
  void wait_for_readers();

  std::optional<Buffer> buffer_;
  Stream stream_;
  Kind kind_;
  /// Whether anything but the storage's own stream has had the buffer.
  std::atomic<bool> shared_ = false;
  std::atomic<bool> exposed_ = false;
  std::atomic<bool> is_pending_ = false;
  std::mutex mutex_;
  std::shared_ptr<Pending> pending_;
  std::vector<Stream> readers_;
};

}  // namespace metalloid::tensor

namespace metalloid::detail {

/// It never changes, and its address is the tensor's identity.
struct TensorState {
  std::shared_ptr<tensor::Storage> storage;
  Layout layout;
  std::int64_t offset = 0;
  std::int64_t size = 0;
  bool contiguous = true;
};

}  // namespace metalloid::detail

namespace metalloid::tensor {

inline const detail::TensorState& state_of(const Tensor& tensor) { return *detail::Access::state(tensor); }

/// The layout has been checked, and lies within the storage.
Tensor make_tensor(std::shared_ptr<Storage> storage, Layout layout, std::int64_t offset);

/// The same elements, as what a recorder takes for another tensor.
inline Tensor with_new_identity(const Tensor& tensor) {
  return make_tensor(state_of(tensor).storage, tensor.layout(), tensor.offset());
}

/// A row-major tensor for work on `stream` to fill in. The shape has been checked.
Tensor make_output(const Stream& stream, Shape shape, DType dtype);

/// The part of its buffer from the tensor's lowest element to its highest.
Buffer memory_of(const Tensor& tensor);

/// The stream that `where` names, or else the best device's.
Stream stream_or_best(const StreamOrDevice& where);

}  // namespace metalloid::tensor
