// Tensors, as arrays of other libraries.

#include "dlpack.h"
#include "exchange.h"
#include "loans.h"
#include "streams.h"

#include <algorithm>

namespace metalloid::python {
namespace {

template <typename Managed>
struct Lent final : Loan {
  explicit Lent(Tensor lent) : tensor(std::move(lent)), layout(tensor.layout()) {}

  Tensor tensor;
  Layout layout;
  Managed managed;
};

/// Metal's memory is the host's.
nb::dlpack::device place_of(const Device& device) {
  return is_cuda(device) ? nb::dlpack::device{dlpack::kCuda, cuda_ordinal(device)}
                         : nb::dlpack::device{dlpack::kCpu, 0};
}

template <typename Managed>
nb::object lend(const Tensor& tensor, std::optional<Stream> user, std::uint64_t flags) {
  auto* loan = new Lent<Managed>(tensor);
  loan->user = std::move(user);
  loan->share(tensor);
  Managed& managed = loan->managed;
  managed.view = {.data = tensor.data(),
                  .device = place_of(tensor.device()),
                  .ndim = static_cast<std::int32_t>(tensor.ndim()),
                  .dtype = dlpack::kTypes.at(static_cast<std::size_t>(tensor.dtype())),
                  .shape = loan->layout.shape.data(),
                  .strides = loan->layout.strides.data()};
  managed.context = static_cast<Loan*>(loan);
  managed.deleter = [](Managed* self) { Loan::end(static_cast<Loan*>(self->context)); };
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) managed.flags = flags;

  PyObject* capsule = PyCapsule_New(&managed, Managed::kName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Managed::kName) == 0) return;  // A consumer has renamed it, and owns it.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::kName));
    unused->deleter(unused);
  });
  if (capsule == nullptr) {
    Loan::end(loan);
    throw nb::python_error();
  }
  return nb::steal(capsule);
}

/// Makes the consumer's stream wait for the tensor. Returns the stream on which to expect the consumer's work.
Stream hand_over(const Tensor& tensor, nb::handle stream) {
  const Device device = tensor.device();
  Stream current = current_stream(device);
  const std::int64_t number = stream.is_none() ? dlpack::kDefaultStream : to_integer(stream, "stream", -1);
  if (number == dlpack::kNoOrdering) return current;
  if (number == dlpack::kPerThreadStream) {
    without_gil([&] { tensor.synchronize(); });
    return current;
  }
  void* handle = number == dlpack::kDefaultStream ? nullptr : reinterpret_cast<void*>(number);
  const std::optional<Stream> known = known_stream(device, handle);
  order_after(known ? *known : device.wrap_stream(handle), tensor.stream());
  // An unknown stream may be gone by the time that the memory comes back.
  return known.value_or(current);
}

/// PyTorch has no negative strides, and ends the process when DLPack hands it one. Only the caller tells who is asking.
bool would_crash_consumer(const Tensor& tensor) {
  if (std::ranges::none_of(tensor.strides(), [](std::int64_t stride) { return stride < 0; })) return false;
  PyObject* globals = PyEval_GetGlobals();
  const nb::handle module = globals == nullptr ? nullptr : PyDict_GetItemString(globals, "__name__");
  return module.is_valid() && std::string_view(nb::str(module).c_str()).starts_with("torch.");
}

}  // namespace

nb::tuple export_device(const Tensor& tensor) {
  const nb::dlpack::device place = place_of(tensor.device());
  return nb::make_tuple(place.device_type, place.device_id);
}

nb::object export_tensor(Tensor tensor, nb::handle stream, nb::handle max_version, nb::handle device, nb::handle copy) {
  release_returned();
  const bool versioned = !max_version.is_none() && to_integers(max_version, "max_version").at(0) >= 1;
  const bool moves = !device.is_none() && !to_items(device, "dl_device").equal(export_device(tensor));
  if (moves && to_integers(device, "dl_device").at(0) != dlpack::kCpu) {
    fail(PyExc_BufferError, "dl_device must be the tensor's own device or the CPU");
  }
  if (moves && copy.is(Py_False)) fail(PyExc_BufferError, "copy is False, but the tensor is not on the CPU");
  const bool copies = moves || copy.is(Py_True) || would_crash_consumer(tensor);
  if (copies && copy.is(Py_False)) fail(PyExc_BufferError, "copy is False, but PyTorch has no negative strides");
  if (copies) {
    const Stream where = current_stream(moves ? cpu_device() : tensor.device());
    tensor = without_gil([&] { return moves ? tensor.to(where) : tensor.clone(where); });
  }
  if (tensor.is_read_only() && !versioned) {
    fail(PyExc_BufferError, "the tensor is read-only, which this consumer of DLPack cannot be told; clone() it first");
  }

  // In a fused call this queues work, which the consumer must wait for too.
  without_gil([&] { return tensor.data(); });
  std::optional<Stream> user;
  if (is_cuda(tensor.device())) {
    user = hand_over(tensor, stream);
  } else {
    current_stream(tensor.device());  // Refuses a forked child.
    without_gil([&] { tensor.synchronize(); });
  }
  const std::uint64_t flags = (tensor.is_read_only() ? dlpack::kReadOnly : 0) | (copies ? dlpack::kCopied : 0);
  return versioned ? lend<dlpack::Versioned>(tensor, user, flags) : lend<dlpack::Unversioned>(tensor, user, flags);
}

}  // namespace metalloid::python
