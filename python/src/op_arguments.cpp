#include "op_arguments.h"

#include "exchange.h"

namespace metalloid::python {
namespace {

nb::handle layout_type() {
  static const nb::handle type = from_package("_layout", "Layout");
  return type;
}

bool is_python_number(nb::handle value) {
  return PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) || PyComplex_Check(value.ptr());
}

bool is_numpy_number(nb::handle value) {
  static const nb::handle generic = nb::getattr(nb::module_::import_("numpy"), "generic").release();
  return nb::isinstance(value, generic);
}

}  // namespace

OpInput to_op_input(nb::handle value, const Name& name) {
  if (value.is_none()) return {};
  if (nb::isinstance<Tensor>(value)) return nb::cast<const Tensor&>(value);
  if (is_python_number(value) || is_numpy_number(value)) return to_wide_scalar(value, name);
  if (auto tensor = find_tensor(value, name)) return std::move(*tensor);
  wrong_type(name, "an array or a number", value);
}

OpInputLayout to_input_layout(nb::handle value, const Name& name) {
  if (nb::isinstance(value, layout_type())) {
    const nb::object strides = value.attr("strides");
    return Layout{to_shape(value.attr("shape"), name), to_dtype(value.attr("dtype"), name),
                  strides.is_none() ? Strides() : to_integers(strides, name)};
  }
  const OpInput input = to_op_input(value, name);
  if (input.array() != nullptr) return input.array()->layout();
  return input.number() != nullptr ? OpInputLayout(*input.number()) : OpInputLayout();
}

nb::object to_python(const Layout& layout) {
  return layout_type()(to_tuple(layout.shape), to_python(layout.dtype), to_tuple(layout.strides));
}

nb::object to_python(const OpInputLayout& input) {
  if (input.array() != nullptr) return to_python(*input.array());
  return input.number() != nullptr ? to_python(*input.number()) : nb::none();
}

Attribute to_attribute(nb::handle value, const Name& name) {
  if (is_python_number(value) || is_numpy_number(value)) {
    const Scalar number = to_wide_scalar(value, name);
    if (number.dtype() == DType::boolean) return number.as<bool>();
    if (number.dtype() == DType::float64) return number.as<double>();
    return to_integer(value, name);
  }
  if (is_list_or_tuple(value) || PyObject_TypeCheck(value.ptr(), &PyRange_Type)) return to_integers(value, name);
  if (PyUnicode_CheckExact(value.ptr())) return to_str(value, name);
  if (const auto dtype = find_dtype(value)) return *dtype;
  wrong_type(name, "a bool, a number, a str, a dtype or a list of ints", value);
}

Attributes to_attributes(nb::handle value, const Name& name) {
  Attributes attributes;
  if (value.is_none()) return attributes;
  if (!nb::isinstance<nb::dict>(value)) wrong_type("attributes", "a dict", value);
  for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
    if (item.is_none()) continue;
    const std::string field = to_str(key, "an attribute's name");
    // A type may be given by its name, where the attribute is called so.
    const bool names_type = field.ends_with("dtype");
    attributes.emplace(field, names_type ? to_dtype(item, name.field(field)) : to_attribute(item, name.field(field)));
  }
  return attributes;
}

nb::dict to_python(const Attributes& attributes) {
  nb::dict result;
  for (const auto& [name, attribute] : attributes) {
    result[to_text(name)] = std::visit(
        []<typename T>(const T& value) -> nb::object {
          if constexpr (std::is_same_v<T, std::string>) {
            return to_text(value);
          } else if constexpr (std::is_same_v<T, DType>) {
            return nb::borrow(to_python(value));
          } else if constexpr (std::is_arithmetic_v<T>) {
            return nb::cast(value);
          } else {
            return to_tuple(value);
          }
        },
        attribute);
  }
  return result;
}

OpOptions to_op_options(nb::handle value) {
  OpOptions options;
  if (value.is_none()) return options;
  if (const nb::object variant = value.attr("variant"); !variant.is_none())
    options.variant = to_str(variant, "variant");
  const Name settings = "settings";
  for (const auto [key, item] : nb::cast<nb::dict>(value.attr("settings"))) {
    const std::string name = to_str(key, "a setting's name");
    options.settings.emplace(name, to_integer(item, settings.field(name)));
  }
  options.half_precision = to_flag(value.attr("half_precision"), "half_precision");
  options.software_float64 = to_flag(value.attr("software_float64"), "software_float64");
  return options;
}

nb::tuple to_tuple(const std::vector<std::int64_t>& numbers) {
  nb::tuple tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(numbers.size())));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), PyLong_FromLongLong(numbers[i]));
  }
  return tuple;
}

}  // namespace metalloid::python
