// The handles that more than one file of the C API uses. Each holds a C++ handle as `value`, and any `info` borrows
// from that.
#pragma once

#include "c/boundary.h"

#include <metalloid/device.hpp>
#include <metalloid/tensor.hpp>

#include <deque>
#include <memory>
#include <vector>

struct metalloid_device {
  explicit metalloid_device(metalloid::Device device);

  metalloid::Device value;
  metalloid_device_info info;
};

struct metalloid_buffer {
  explicit metalloid_buffer(metalloid::Buffer buffer)
      : value(std::move(buffer)), info{.address = value.address(), .size = value.size()} {}

  metalloid::Buffer value;
  metalloid_buffer_info info;
};

struct metalloid_stream {
  explicit metalloid_stream(metalloid::Stream stream) : value(std::move(stream)) {}

  metalloid::Stream value;
};

struct metalloid_tensor {
  explicit metalloid_tensor(metalloid::Tensor tensor);

  metalloid::Tensor value;
  metalloid_tensor_info info;
};

namespace metalloid::c {

inline const Device& get(const metalloid_device* device) { return need(device, "the device").value; }
inline const Buffer& get(const metalloid_buffer* buffer) { return need(buffer, "the buffer").value; }
inline const Stream& get(const metalloid_stream* stream) { return need(stream, "the stream").value; }
inline const Tensor& get(const metalloid_tensor* tensor) { return need(tensor, "the tensor").value; }

inline StreamOrDevice where(const metalloid_stream* stream) {
  return stream == nullptr ? StreamOrDevice() : stream->value;
}

/// Makes the handle of wrapped memory. `wrap` is given its owner, which calls `release` only if all has gone well.
template <typename Handle, typename Wrap>
Handle* wrap_memory(metalloid_release_callback release, void* context, Wrap wrap) {
  struct Owner {
    ~Owner() {
      if (release != nullptr) release(context);
    }

    metalloid_release_callback release = nullptr;
    void* context = nullptr;
  };
  if (release == nullptr) return new Handle(wrap(nullptr));
  const auto owner = std::make_shared<Owner>();
  auto* handle = new Handle(wrap(owner));
  owner->context = context;
  owner->release = release;
  return handle;
}

/// Structs that are lent as an array of pointers, so that they can grow.
template <typename T>
class PointerArray {
 public:
  PointerArray() = default;
  PointerArray(const PointerArray&) = delete;
  PointerArray& operator=(const PointerArray&) = delete;
  ~PointerArray() = default;

  void add(const T& item) { pointers_.push_back(&items_.emplace_back(item)); }
  const T* const* data() const { return pointers_.data(); }
  std::size_t size() const { return pointers_.size(); }

 private:
  std::deque<T> items_;
  std::vector<const T*> pointers_;
};

}  // namespace metalloid::c
