#include "op_arguments.h"
#include "ordering.h"

#include <nanobind/stl/string.h>

#include <array>

namespace metalloid::python {
namespace {

using namespace nb::literals;

/// `f(2, 3)` and `f((2, 3))` mean the same.
std::vector<std::int64_t> spread(const nb::args& arguments, const Name& name) {
  return to_integers(arguments.size() == 1 ? nb::handle(arguments[0]) : nb::handle(arguments), name);
}

Stream place_or_cpu(nb::handle device) {
  return device.is_none() ? current_stream(cpu_device()) : to_stream(device, "device");
}

std::optional<std::int64_t> to_bound(nb::handle value) {
  if (value.is_none()) return std::nullopt;
  // As for a list, a bound that is too large is clamped.
  const Py_ssize_t bound = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (bound == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::max(bound, -PY_SSIZE_T_MAX);
}

/// NumPy's basic indexing.
Tensor index(Tensor tensor, nb::handle key) {
  const nb::tuple parts = nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  std::size_t indexed = 0;
  std::size_t ellipses = 0;
  for (const nb::handle part : parts) {
    ellipses += part.is(Py_Ellipsis) ? 1 : 0;
    indexed += part.is(Py_Ellipsis) || part.is_none() ? 0 : 1;
  }
  if (ellipses > 1) fail(PyExc_IndexError, "an index can have only one ellipsis");
  if (indexed > tensor.ndim()) {
    fail(PyExc_IndexError, "too many indices for a tensor of " + std::to_string(tensor.ndim()) + " dimensions");
  }

  const auto skipped = static_cast<std::int64_t>(tensor.ndim() - indexed);
  std::int64_t axis = 0;
  for (const nb::handle part : parts) {
    if (part.is(Py_Ellipsis)) {
      axis += skipped;
    } else if (part.is_none()) {
      tensor = tensor.unsqueeze(axis++);
    } else if (nb::isinstance<nb::slice>(part)) {
      tensor = tensor.slice(axis++, to_bound(part.attr("start")), to_bound(part.attr("stop")),
                            to_bound(part.attr("step")).value_or(1));
    } else if (PyIndex_Check(part.ptr()) && !PyBool_Check(part.ptr()) && !PySequence_Check(part.ptr())) {
      tensor = tensor.select(axis, *to_bound(part));
    } else {
      wrong_type("an index", "an int, a slice, None or ...", part);
    }
  }
  return tensor;
}

void assign(const Tensor& target, nb::handle value) {
  if (target.is_read_only()) fail(PyExc_ValueError, "the tensor is read-only");
  std::optional<Tensor> source = find_tensor(value, "the value");
  if (!source && is_list_or_tuple(value)) {
    static const nb::handle make = from_package("_arrays", "tensor");
    source = nb::cast<Tensor>(make(value, "dtype"_a = to_python(target.dtype())));
  }
  if (source) {
    run_in_order(std::array{target, *source}, [&] { target.copy_from(*source); });
  } else {
    const Scalar scalar =
        PyLong_Check(value.ptr()) ? to_element(value, target.dtype(), "the value") : to_wide_scalar(value, "the value");
    run_in_order({&target, 1}, [&] { target.fill(scalar); });
  }
}

Tensor reversed_axes(const Tensor& tensor) {
  std::vector<std::int64_t> axes;
  for (std::size_t axis = tensor.ndim(); axis-- > 0;) axes.push_back(static_cast<std::int64_t>(axis));
  return tensor.permute(axes);
}

nb::object item(const Tensor& tensor) {
  return to_python(in_order(tensor, [&] { return tensor.item(); }));
}

void bind_description(nb::class_<Tensor>& type) {
  type.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides()); }, "In elements.")
      .def_prop_ro("offset", &Tensor::offset, "Of the first element in the tensor's memory, in elements.")
      .def_prop_ro("dtype", [](const Tensor& self) { return nb::borrow(to_python(self.dtype())); })
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("ndim", &Tensor::ndim)
      .def_prop_ro("size", &Tensor::size, "The number of elements.")
      .def_prop_ro("nbytes", &Tensor::nbytes)
      .def("numel", &Tensor::size)
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("is_read_only", &Tensor::is_read_only)
      .def("data_ptr", [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.data()); })
      .def("__len__", [](const Tensor& self) {
        if (self.ndim() == 0) fail(PyExc_TypeError, "a tensor with no dimensions has no length");
        return self.shape().front();
      });
}

void bind_views(nb::class_<Tensor>& type) {
  type.def("__getitem__", &index, "index"_a.none())
      .def_prop_ro("T", &reversed_axes)
      .def("reshape",
           [](const Tensor& self, const nb::args& arguments) {
             const Shape shape = spread(arguments, "shape");
             return self.is_contiguous() ? self.reshape(shape) : in_order(self, [&] { return self.reshape(shape); });
           })
      .def("permute", [](const Tensor& self, const nb::args& axes) { return self.permute(spread(axes, "axes")); })
      .def("transpose", &Tensor::transpose, "axis"_a, "other_axis"_a)
      .def("flip", &Tensor::flip, "axis"_a)
      .def("squeeze", &Tensor::squeeze, "axis"_a)
      .def("unsqueeze", &Tensor::unsqueeze, "axis"_a)
      .def(
          "broadcast_to",
          [](const Tensor& self, nb::handle shape) { return self.broadcast_to(to_shape(shape, "shape")); }, "shape"_a)
      .def(
          "as_strided",
          [](const Tensor& self, nb::handle shape, nb::handle strides, nb::handle offset) {
            return self.as_strided(to_shape(shape, "shape"), to_integers(strides, "strides"),
                                   offset.is_none() ? self.offset() : to_integer(offset, "offset"));
          },
          "shape"_a, "strides"_a, "offset"_a = nb::none())
      .def("view", [](const Tensor& self, nb::handle dtype) { return self.view(to_dtype(dtype, "dtype")); }, "dtype"_a);
}

void bind_copies(nb::class_<Tensor>& type) {
  type.def("clone", [](const Tensor& self) { return in_order(self, [&] { return self.clone(); }); })
      .def("contiguous", [](const Tensor& self) { return in_order(self, [&] { return self.contiguous(); }); })
      .def(
          "astype",
          [](const Tensor& self, nb::handle dtype) {
            const DType target = to_dtype(dtype, "dtype");
            return in_order(self, [&] { return self.astype(target); });
          },
          "dtype"_a)
      .def(
          "to",
          [](const Tensor& self, nb::handle device) {
            const Stream where = to_stream(device, "device");
            return in_order(self, [&] { return self.to(where); });
          },
          "device"_a)
      .def(
          "__setitem__", [](const Tensor& self, nb::handle key, nb::handle value) { assign(index(self, key), value); },
          "index"_a.none(), "value"_a.none())
      .def("synchronize", [](const Tensor& self) { run_in_order({&self, 1}, [&] { self.synchronize(); }); });
}

void bind_conversions(nb::class_<Tensor>& type) {
  type.def("item", &item)
      .def("__bool__", [](const Tensor& self) { return nb::bool_(item(self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(item(self)); })
      .def("__float__", [](const Tensor& self) { return nb::float_(item(self)); })
      .def("__dlpack__", &export_tensor, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", &export_device);
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor", nb::is_weak_referenceable(), "An array on a device.");
  bind_description(type);
  bind_views(type);
  bind_copies(type);
  bind_conversions(type);

  module.def(
      "from_dlpack", [](nb::handle array) { return to_tensor(array, "array"); }, "array"_a.none(),
      "A tensor that shares the array's memory.");
  module.def(
      "empty",
      [](nb::handle shape, nb::handle dtype, nb::handle device) {
        const Layout layout{to_shape(shape, "shape"), dtype.is_none() ? DType::float32 : to_dtype(dtype, "dtype")};
        const Stream where = place_or_cpu(device);
        release_returned();
        return without_gil([&] { return Tensor::empty(layout.shape, layout.dtype, where); });
      },
      "shape"_a, "dtype"_a = nb::none(), "device"_a = nb::none(), "A tensor whose elements are undefined.");
}

}  // namespace metalloid::python
