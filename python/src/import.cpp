// Arrays of other libraries, as tensors.

#include "dlpack.h"
#include "exchange.h"
#include "loans.h"
#include "recording.h"
#include "streams.h"

#include <algorithm>

namespace metalloid::python {
namespace {

using namespace nb::literals;

template <typename Managed>
struct Borrowed final : Loan {
  explicit Borrowed(Managed* array) : managed(array) {}
  ~Borrowed() override {
    if (managed->deleter != nullptr) managed->deleter(managed);
  }

  Managed* managed;
};

Device device_of(std::int32_t type, std::int32_t ordinal) {
  if (type == dlpack::kCpu || type == dlpack::kCudaHost) return cpu_device();
  if (type == dlpack::kCuda || type == dlpack::kCudaManaged) return cuda_device(ordinal);
  fail(PyExc_BufferError, "it is on a device that Metalloid cannot reach (DLPack type " + std::to_string(type) + ")");
}

Layout layout_of(const dlpack::View& view) {
  const auto* type = std::find(dlpack::kTypes.begin(), dlpack::kTypes.end(), view.dtype);
  if (type == dlpack::kTypes.end()) fail(PyExc_BufferError, "Metalloid does not have its dtype");
  return {.shape = Shape(view.shape, view.shape + view.ndim),
          .dtype = static_cast<DType>(type - dlpack::kTypes.begin()),
          .strides = view.strides == nullptr ? Strides() : Strides(view.strides, view.strides + view.ndim)};
}

void* data_of(const dlpack::View& view) {
  std::byte* data = static_cast<std::byte*>(view.data) + view.byte_offset;
  if (reinterpret_cast<std::uintptr_t>(data) % (view.dtype.bits / 8) != 0) {
    fail(PyExc_BufferError, "its elements are not aligned");
  }
  return data;
}

template <typename Managed>
Tensor consume(nb::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  if (managed == nullptr) throw nb::python_error();
  bool read_only = false;
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) {
    if (managed->major != 1) fail(PyExc_BufferError, "it uses DLPack " + std::to_string(managed->major));
    read_only = (managed->flags & dlpack::kReadOnly) != 0;
  }
  const dlpack::View& view = managed->view;
  const Stream stream = current_stream(device_of(view.device.device_type, view.device.device_id));
  Layout layout = layout_of(view);
  void* data = data_of(view);

  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  const std::shared_ptr<Loan> loan(new Borrowed(managed), &Loan::end);
  Tensor tensor = read_only ? Tensor::wrap(static_cast<const void*>(data), std::move(layout), stream, loan)
                            : Tensor::wrap(data, std::move(layout), stream, loan);
  loan->share(tensor);
  return tensor;
}

Tensor consume(nb::handle capsule) {
  return PyCapsule_IsValid(capsule.ptr(), dlpack::Versioned::kName) != 0 ? consume<dlpack::Versioned>(capsule)
                                                                         : consume<dlpack::Unversioned>(capsule);
}

/// We use PyTorch's own stream, so we can pass over its `__dlpack__`, which costs as much as a launch.
class TorchTensors {
 public:
  /// Null until the process imports PyTorch.
  static const TorchTensors* instance() {
    static const TorchTensors* known = nullptr;
    if (known == nullptr && loaded_torch().is_valid()) known = new TorchTensors(loaded_torch());
    return known;
  }

  bool include(nb::handle value) const {
    return PyType_IsSubtype(Py_TYPE(value.ptr()), reinterpret_cast<PyTypeObject*>(type_.ptr())) != 0;
  }

  Tensor share(nb::handle array, Purpose purpose) const {
    nb::object capsule;
    dlpack::View view;
    if (describe_ == nullptr) {
      capsule = to_dlpack_(array);
      const void* managed = PyCapsule_GetPointer(capsule.ptr(), dlpack::Unversioned::kName);
      if (managed == nullptr) throw nb::python_error();
      view = static_cast<const dlpack::Unversioned*>(managed)->view;
    } else if (describe_(array.ptr(), &view) != 0) {
      throw nb::python_error();
    }
    if (is_neg_(array).is(Py_True) || (view.dtype == dlpack::kTypes.back() && is_conj_(array).is(Py_True))) {
      fail(PyExc_BufferError, "it is a conjugated or negated view");
    }
    // A recorder may keep the tensor.
    if (!purpose.passing || Recorder::is_listening() || view.device.device_type != dlpack::kCuda) {
      return consume(capsule.is_valid() ? capsule : to_dlpack_(array));
    }
    Layout layout = layout_of(view);
    return Tensor::wrap(data_of(view), std::move(layout), current_stream(cuda_device(view.device.device_id)));
  }

 private:
  explicit TorchTensors(nb::handle torch)
      : type_(torch.attr("Tensor")),
        to_dlpack_(torch.attr("utils").attr("dlpack").attr("to_dlpack")),
        is_conj_(type_.attr("is_conj")),
        is_neg_(type_.attr("is_neg")) {
    const nb::object table = nb::getattr(type_, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(table.ptr(), dlpack::Exchange::kName) == 0) return;
    const auto* exchange = static_cast<dlpack::Exchange*>(PyCapsule_GetPointer(table.ptr(), dlpack::Exchange::kName));
    if (exchange->major == 1) describe_ = exchange->describe;
  }

  nb::object type_;
  nb::object to_dlpack_;
  nb::object is_conj_;
  nb::object is_neg_;
  /// Null for a PyTorch that is too old.
  decltype(dlpack::Exchange::describe) describe_ = nullptr;
};

nb::object capsule_from_protocol(nb::handle array) {
  const nb::object place = array.attr("__dlpack_device__")();
  const Device device = device_of(static_cast<std::int32_t>(to_integer(place[0], "the device's type")),
                                  static_cast<std::int32_t>(to_integer(place[1], "the device's number")));
  nb::object stream = nb::none();
  if (is_cuda(device)) {
    const auto handle = reinterpret_cast<std::intptr_t>(current_stream(device).native_handle());
    stream = nb::int_(handle == 0 ? dlpack::kDefaultStream : handle);
  }
  try {
    return array.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return stream.is_none() ? array.attr("__dlpack__")() : array.attr("__dlpack__")("stream"_a = stream);
}

std::optional<Tensor> share(nb::handle value, Purpose purpose) {
  const TorchTensors* torch = TorchTensors::instance();
  if (torch != nullptr && torch->include(value)) return torch->share(value, purpose);
  if (!nb::hasattr(value, "__dlpack__")) return std::nullopt;
  return consume(capsule_from_protocol(value));
}

}  // namespace

std::optional<Tensor> find_tensor(nb::handle value, const Name& name, Purpose purpose) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<const Tensor&>(value);
  nb::object substitute;
  try {
    return share(value, purpose);
  } catch (const nb::python_error& error) {
    static const nb::handle recover = from_package("_arrays", "recover");
    substitute = recover(value, to_text(name.str()), error.value(), !purpose.written);
  }
  return nb::cast<const Tensor&>(substitute);
}

Tensor to_tensor(nb::handle value, const Name& name) {
  if (auto tensor = find_tensor(value, name)) return std::move(*tensor);
  wrong_type(name, "an array", value);
}

}  // namespace metalloid::python
