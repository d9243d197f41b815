// Python values, laid out as a kernel's parameters declare them.
#pragma once

#include "arguments.h"

#include <metalloid/reflection.hpp>

namespace metalloid::python {

/// One `type` or a list of them. A vector, array or matrix is a list, and a struct is a dict or a list of its fields.
/// `bytes` pass as they are. Numbers for a `void` pointer become `cast`, or else int64 and float32.
std::vector<std::byte> pack(nb::handle value, const TypeInfo& type, std::optional<DType> cast, const Name& name);

/// Raises TypeError if a kernel that takes elements of the type `given` for `type` can only be mistaken.
void check_element_type(DType given, const TypeInfo& type, const Name& name);

}  // namespace metalloid::python
