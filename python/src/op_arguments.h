// The registry's values, to and from Python.
#pragma once

#include "arguments.h"

#include <metalloid/op.hpp>

namespace metalloid::python {

/// An array, a number or None.
OpInput to_op_input(nb::handle value, const Name& name);
/// The same, or an `ops.Layout`.
OpInputLayout to_input_layout(nb::handle value, const Name& name);
nb::object to_python(const OpInputLayout& input);
nb::object to_python(const Layout& layout);

/// A dict or None. Entries that are None are left out.
Attributes to_attributes(nb::handle value, const Name& name);
Attribute to_attribute(nb::handle value, const Name& name);
nb::dict to_python(const Attributes& attributes);

/// What `ops.options` has in force, less its stream.
OpOptions to_op_options(nb::handle value);

nb::tuple to_tuple(const std::vector<std::int64_t>& numbers);

}  // namespace metalloid::python
