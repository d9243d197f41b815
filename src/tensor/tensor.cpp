// Making tensors, copying them and reading them. The views are in views.cpp.
#include "tensor/copy.h"
#include "tensor/deferral.h"
#include "tensor/layout.h"
#include "tensor/recording.h"
#include "tensor/storage.h"

#include <fmt/format.h>

#include <algorithm>

namespace metalloid {

using tensor::Operation;
using tensor::state_of;
using tensor::Storage;

namespace {

constexpr std::size_t kStagingBytes = std::size_t{64} << 20;

bool is_cpu(const Device& device) { return device.info().backend == "cpu"; }

const Stream& stream_for(const Tensor& tensor, const StreamOrDevice& where) {
  const std::optional<Stream>& stream = where.stream();
  return stream ? *stream : tensor.stream();
}

void check_alignment(std::string_view op, const void* address, DType dtype) {
  if (reinterpret_cast<std::uintptr_t>(address) % size_of(dtype) != 0) {
    throw ArgumentError(fmt::format("{}: the address {} is not aligned to the {} bytes of a {}", op, address,
                                    size_of(dtype), to_string(dtype)));
  }
}

Tensor wrap_memory(const void* data, Layout layout, const StreamOrDevice& where, std::shared_ptr<void> owner,
                   Storage::Kind kind) {
  const bool is_empty = tensor::check_layout("wrap", layout) == 0;
  if (!is_empty) check_alignment("wrap", data, layout.dtype);
  if (!is_empty && data == nullptr) throw ArgumentError("wrap: the address is null");
  const auto [lowest, highest] = is_empty ? tensor::Reach{0, -1} : tensor::reach_of(layout);
  const auto element = static_cast<std::int64_t>(size_of(layout.dtype));
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): `kind` says whether it may be written
  auto* start = const_cast<std::byte*>(static_cast<const std::byte*>(data)) + (lowest * element);
  const Stream stream = tensor::stream_or_best(where);
  Buffer buffer = stream.device().wrap_buffer(start, (highest - lowest + 1) * element, std::move(owner));
  return tensor::make_tensor(std::make_shared<Storage>(std::move(buffer), stream, kind), std::move(layout), -lowest);
}

/// Takes a contiguous tensor to another device, through the host.
Tensor transfer(const Tensor& from, const Stream& stream) {
  Tensor to = Tensor::empty(from.shape(), from.dtype(), stream);
  const Buffer source = tensor::memory_of(from);
  const Buffer target = tensor::memory_of(to);
  if (is_cpu(to.device())) {
    from.read({static_cast<std::byte*>(target.address()), target.size()});
  } else if (is_cpu(from.device())) {
    from.synchronize();
    stream.write(target, std::span(static_cast<const std::byte*>(source.address()), source.size()));
  } else {
    std::vector<std::byte> staging;
    for (std::size_t done = 0; done < source.size(); done += staging.size()) {
      staging.resize(std::min(kStagingBytes, source.size() - done));
      from.stream().read(staging, source.slice(done));
      stream.write(target.slice(done), staging);
    }
  }
  return to;
}

Tensor dense(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : tensor::dense_copy(tensor, tensor.dtype(), tensor.stream());
}

/// A new row-major tensor on any stream of any device.
Tensor copy_to(const Tensor& from, DType dtype, const Stream& stream) {
  if (stream.device() == from.device()) return tensor::dense_copy(from, dtype, stream);
  Tensor moved = transfer(dense(from), stream);
  return dtype == from.dtype() ? moved : tensor::dense_copy(moved, dtype, stream);
}

Tensor recorded_copy(std::string_view op, const Tensor& from, DType dtype, const StreamOrDevice& where) {
  tensor::checked_size(op, from.shape(), dtype);
  const Stream& stream = stream_for(from, where);
  tensor::Deferrer* deferrer = tensor::Deferrer::current();
  const std::optional<Tensor> deferred = deferrer != nullptr ? deferrer->take_copy(from, dtype, stream) : std::nullopt;
  return tensor::recorded(Operation::Kind::copy, op, from, deferred ? *deferred : copy_to(from, dtype, stream));
}

void check_writable(std::string_view op, const Tensor& tensor) {
  if (tensor.is_read_only()) throw ArgumentError(fmt::format("{}: the tensor is read-only", op));
}

void overwrite(const Tensor& to, const Tensor& source) {
  const bool is_direct =
      source.device() == to.device() && !tensor::overlap(tensor::memory_of(source), tensor::memory_of(to));
  const Tensor from = is_direct ? source : copy_to(source, source.dtype(), to.stream());
  state_of(from).storage->before_read(to.stream());
  state_of(to).storage->before_write();
  tensor::copy_elements(to, from, tensor::broadcast_strides("copy_from", from.layout(), to.shape()));
}

}  // namespace

Tensor Tensor::empty(Shape shape, DType dtype, const StreamOrDevice& where) {
  Layout layout{std::move(shape), dtype};
  const std::size_t bytes = tensor::check_layout("empty", layout) * size_of(dtype);
  const Stream stream = tensor::stream_or_best(where);
  return tensor::make_tensor(
      std::make_shared<Storage>(stream.device().allocate(bytes), stream, Storage::Kind::allocated), std::move(layout),
      0);
}

Tensor Tensor::full(Shape shape, Scalar value, DType dtype, const StreamOrDevice& where) {
  tensor::checked_size("full", shape, dtype);
  Tensor result = tensor::make_output(tensor::stream_or_best(where), std::move(shape), dtype);
  tensor::fill_elements(result, value);
  return result;
}

Tensor Tensor::from_bytes(std::span<const std::byte> bytes, Shape shape, DType dtype, const StreamOrDevice& where) {
  const std::size_t needed = tensor::checked_size("tensor", shape, dtype) * size_of(dtype);
  if (bytes.size() != needed) {
    throw ArgumentError(fmt::format("tensor: the shape {} of {} needs {} bytes, but {} were given",
                                    tensor::tuple_text(shape), to_string(dtype), needed, bytes.size()));
  }
  Tensor result = tensor::make_output(tensor::stream_or_best(where), std::move(shape), dtype);
  result.stream().write(tensor::memory_of(result), bytes);
  return result;
}

Tensor Tensor::from_buffer(const Buffer& buffer, Layout layout, std::int64_t offset, const StreamOrDevice& where) {
  const Stream stream = where.stream().value_or(buffer.device().stream());
  if (stream.device() != buffer.device()) {
    throw ArgumentError(fmt::format("from_buffer: the buffer is on {}, but the stream is on {}",
                                    buffer.device().info().id, stream.device().info().id));
  }
  if (buffer.size() != 0) check_alignment("from_buffer", buffer.address(), layout.dtype);
  tensor::check_within("from_buffer", layout, offset, buffer.size());
  return tensor::make_tensor(std::make_shared<Storage>(buffer, stream, Storage::Kind::foreign), std::move(layout),
                             offset);
}

Tensor Tensor::wrap(void* data, Layout layout, const StreamOrDevice& where, std::shared_ptr<void> owner) {
  return wrap_memory(data, std::move(layout), where, std::move(owner), Storage::Kind::foreign);
}

Tensor Tensor::wrap(const void* data, Layout layout, const StreamOrDevice& where, std::shared_ptr<void> owner) {
  return wrap_memory(data, std::move(layout), where, std::move(owner), Storage::Kind::read_only);
}

const Layout& Tensor::layout() const { return state_of(*this).layout; }

std::int64_t Tensor::size() const { return state_of(*this).size; }

bool Tensor::is_contiguous() const { return state_of(*this).contiguous; }

bool Tensor::is_read_only() const { return state_of(*this).storage->is_read_only(); }

Device Tensor::device() const { return stream().device(); }

const Stream& Tensor::stream() const { return state_of(*this).storage->stream(); }

const Buffer& Tensor::buffer() const { return state_of(*this).storage->share(); }

std::int64_t Tensor::offset() const { return state_of(*this).offset; }

void* Tensor::data() const {
  return static_cast<std::byte*>(state_of(*this).storage->expose().address()) + (offset() * size_of(dtype()));
}

Tensor Tensor::clone(const StreamOrDevice& where) const { return recorded_copy("clone", *this, dtype(), where); }

Tensor Tensor::contiguous(const StreamOrDevice& where) const {
  if (is_contiguous() && stream_for(*this, where).device() == device()) return *this;
  return recorded_copy("contiguous", *this, dtype(), where);
}

Tensor Tensor::astype(DType dtype, const StreamOrDevice& where) const {
  if (dtype == this->dtype() && stream_for(*this, where).device() == device()) return *this;
  return recorded_copy("astype", *this, dtype, where);
}

Tensor Tensor::to(const StreamOrDevice& where) const {
  if (stream_for(*this, where).device() == device()) return *this;
  return recorded_copy("to", *this, dtype(), where);
}

void Tensor::copy_from(const Tensor& source) const {
  check_writable("copy_from", *this);
  tensor::broadcast_strides("copy_from", source.layout(), shape());
  for (std::size_t axis = 0; axis < ndim(); ++axis) {
    if (size() != 0 && strides()[axis] == 0 && shape()[axis] > 1) {
      throw ArgumentError(
          fmt::format("copy_from: the tensor has stride 0 along axis {}, so its elements share memory", axis));
    }
  }
  tensor::recorded(Operation::Kind::assignment, "copy_from", source, *this);
  tensor::Deferrer* deferrer = tensor::Deferrer::current();
  if (deferrer == nullptr || !deferrer->take_assignment(*this, source)) overwrite(*this, source);
}

void Tensor::fill(Scalar value) const {
  check_writable("fill", *this);
  tensor::Recorder::report({.kind = Operation::Kind::assignment, .name = "fill", .inputs = {}, .outputs = {this, 1}});
  state_of(*this).storage->before_write();
  tensor::fill_elements(*this, value);
}

void Tensor::synchronize() const {
  state_of(*this).storage->before_read(stream());
  stream().synchronize();
}

void Tensor::read(std::span<std::byte> to) const {
  if (to.size() != nbytes()) {
    throw ArgumentError(fmt::format("read: the tensor has {} bytes, but there is room for {}", nbytes(), to.size()));
  }
  const Tensor rows = dense(*this);
  stream().read(to, tensor::memory_of(rows));
}

Scalar Tensor::item() const {
  if (size() != 1) {
    throw ArgumentError(fmt::format("item: expected one element, but the shape is {}", tensor::tuple_text(shape())));
  }
  std::array<std::byte, 8> room = {};
  const std::span bytes(room.data(), nbytes());
  read(bytes);
  return {dtype(), bytes};
}

}  // namespace metalloid
