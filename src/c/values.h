// Between the plain values of the C API and those of the C++ one. Each `name` is for messages.
#pragma once

#include <metalloid/metalloid.h>
#include <metalloid/library.hpp>
#include <metalloid/op.hpp>
#include <metalloid/source.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace metalloid::c {

DType to_dtype(metalloid_dtype dtype);
/// The C values start at 1, to leave 0 for none.
constexpr metalloid_dtype describe(DType dtype) { return static_cast<metalloid_dtype>(dtype) + 1; }

inline Size3 to_size(metalloid_size3 size) { return {size.x, size.y, size.z}; }
inline metalloid_size3 describe(Size3 size) { return {size.x, size.y, size.z}; }

/// A shape, strides or axes.
Shape to_extents(const std::int64_t* extents, std::size_t ndim, std::string_view name);
Layout to_layout(const metalloid_layout* layout);
/// Borrows the shape and the strides.
metalloid_layout describe(const Layout& layout);

std::vector<std::string> to_strings(const char* const* texts, std::size_t count, std::string_view name);
/// NULL gives the defaults.
CompileOptions to_compile_options(const metalloid_compile_options* options);

/// Refuses a value whose kind is none of those in `expected`.
[[noreturn]] void refuse_kind(const metalloid_value& value, std::string_view role, std::string_view expected);
bool is_number(const metalloid_value& value);
Scalar to_number(const metalloid_value& value, std::string_view role);

// These refuse a name that is missing or repeated.

Attributes to_attributes(const metalloid_value* values, std::size_t count);
Settings to_settings(const metalloid_value* values, std::size_t count);
Constants to_constants(const metalloid_value* values, std::size_t count);

}  // namespace metalloid::c
