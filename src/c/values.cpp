#include "c/values.h"

#include "c/boundary.h"

#include <metalloid/version.hpp>

#include <fmt/format.h>

namespace metalloid::c {
namespace {

constexpr std::size_t kMaxAxes = 64;

static_assert(describe(DType::boolean) == METALLOID_DTYPE_BOOL);
static_assert(describe(DType::complex64) == METALLOID_DTYPE_COMPLEX64);

bool is_dtype(metalloid_dtype dtype) { return dtype >= METALLOID_DTYPE_BOOL && dtype <= METALLOID_DTYPE_COMPLEX64; }

/// A number in the wrong field would otherwise count as 0 in silence.
void check_field(const metalloid_value& value) {
  if (value.kind == METALLOID_VALUE_FLOAT && value.real == 0 && value.integer != 0) {
    refuse("a METALLOID_VALUE_FLOAT", "must be in `real`, not in `integer`");
  }
  if (is_number(value) && value.kind != METALLOID_VALUE_FLOAT && value.integer == 0 && value.real != 0) {
    refuse("an integer or a bool", "must be in `integer`, not in `real`");
  }
}

/// Calls `use` with the number that the value holds, in its own type.
template <typename Result, typename Use>
Result visit_number(const metalloid_value& value, Use use) {
  check_field(value);
  if (value.kind == METALLOID_VALUE_BOOL) return use(value.integer != 0);
  if (value.kind == METALLOID_VALUE_INT) return use(value.integer);
  if (value.kind == METALLOID_VALUE_UINT) return use(static_cast<std::uint64_t>(value.integer));
  return use(value.real);
}

template <typename To, typename From>
std::vector<To> to_vector(const From* first, std::size_t count, std::string_view name) {
  const std::span items = array(first, count, name);
  return {items.begin(), items.end()};
}

Attribute to_attribute(const metalloid_value& value) {
  check_field(value);
  switch (value.kind) {
    case METALLOID_VALUE_BOOL:
      return value.integer != 0;
    case METALLOID_VALUE_UINT:
      if (value.integer < 0) refuse(fmt::format("the attribute '{}'", value.name), "is over INT64_MAX");
      return value.integer;
    case METALLOID_VALUE_INT:
      return value.integer;
    case METALLOID_VALUE_FLOAT:
      return value.real;
    case METALLOID_VALUE_TEXT:
      return std::string(need_text(value.text, "an attribute's text"));
    case METALLOID_VALUE_DTYPE:
      return to_dtype(value.dtype);
    case METALLOID_VALUE_INTS:
      return to_vector<std::int64_t>(value.integers, value.count, "an attribute's list");
    default:
      refuse_kind(value, "the attribute", "a number, a text, a dtype or a list of integers");
  }
}

std::int64_t to_setting(const metalloid_value& value) {
  if (value.kind != METALLOID_VALUE_INT) refuse_kind(value, "the setting", "METALLOID_VALUE_INT");
  return value.integer;
}

ConstantValue to_constant(const metalloid_value& value) {
  using Number = ConstantValue::Number;
  if (is_number(value)) return visit_number<ConstantValue>(value, [](auto number) { return ConstantValue(number); });
  if (value.kind == METALLOID_VALUE_INTS) {
    return ConstantValue(to_vector<Number>(value.integers, value.count, "a constant's list"));
  }
  if (value.kind != METALLOID_VALUE_FLOATS) refuse_kind(value, "the constant", "a number or a list");
  return ConstantValue(to_vector<Number>(value.reals, value.count, "a constant's list"));
}

template <typename Map, typename Convert>
Map by_name(const metalloid_value* values, std::size_t count, std::string_view list, Convert convert) {
  Map named;
  for (const metalloid_value& value : array(values, count, list)) {
    if (value.name == nullptr) refuse(list, "has a value with no name");
    if (!named.emplace(value.name, convert(value)).second) refuse(list, fmt::format("has '{}' twice", value.name));
  }
  return named;
}

}  // namespace

DType to_dtype(metalloid_dtype dtype) {
  if (!is_dtype(dtype)) refuse_value("a dtype", dtype);
  return static_cast<DType>(dtype - 1);
}

Shape to_extents(const std::int64_t* extents, std::size_t ndim, std::string_view name) {
  if (ndim > kMaxAxes) refuse(name, fmt::format("has {} axes, over the limit of {}", ndim, kMaxAxes));
  return to_vector<std::int64_t>(extents, ndim, name);
}

Layout to_layout(const metalloid_layout* layout) {
  const metalloid_layout& given = need(layout, "the layout");
  return {to_extents(given.shape, given.ndim, "the shape"), to_dtype(given.dtype),
          given.strides == nullptr ? Strides() : to_extents(given.strides, given.ndim, "the strides")};
}

metalloid_layout describe(const Layout& layout) {
  return {describe(layout.dtype), layout.shape.size(), layout.shape.data(), layout.strides.data()};
}

std::vector<std::string> to_strings(const char* const* texts, std::size_t count, std::string_view name) {
  std::vector<std::string> strings;
  for (const char* text : array(texts, count, name)) {
    if (text == nullptr) refuse(name, "has a text that is NULL");
    strings.emplace_back(text);
  }
  return strings;
}

CompileOptions to_compile_options(const metalloid_compile_options* options) {
  if (options == nullptr) return {};
  const metalloid_compile_options& given = read_struct(options, "metalloid_compile_options");
  CompileOptions result{.math = enum_of(given.math, MathMode::fast, "the math mode"),
                        .dialect = enum_of(given.dialect, Dialect::native, "the dialect"),
                        .tf32 = given.tf32,
                        .debug = given.debug};
  for (const std::string& folder : to_strings(given.include_dirs, given.include_dir_count, "include_dirs")) {
    result.include_dirs.emplace_back(folder);
  }
  for (const std::string& define : to_strings(given.defines, given.define_count, "defines")) {
    const std::size_t equals = define.find('=');
    result.defines[define.substr(0, equals)] = equals == std::string::npos ? "1" : define.substr(equals + 1);
  }
  return result;
}

void refuse_kind(const metalloid_value& value, std::string_view role, std::string_view expected) {
  refuse(value.name == nullptr ? std::string(role) : fmt::format("{} '{}'", role, value.name),
         fmt::format("must be {}, but its kind is {}", expected, value.kind));
}

bool is_number(const metalloid_value& value) {
  return value.kind >= METALLOID_VALUE_BOOL && value.kind <= METALLOID_VALUE_FLOAT;
}

Scalar to_number(const metalloid_value& value, std::string_view role) {
  if (!is_number(value)) refuse_kind(value, role, "a number");
  const auto number = visit_number<Scalar>(value, [](auto held) { return Scalar(held); });
  return value.dtype == METALLOID_DTYPE_NONE ? number : number.astype(to_dtype(value.dtype));
}

Attributes to_attributes(const metalloid_value* values, std::size_t count) {
  return by_name<Attributes>(values, count, "attributes", to_attribute);
}

Settings to_settings(const metalloid_value* values, std::size_t count) {
  return by_name<Settings>(values, count, "settings", to_setting);
}

Constants to_constants(const metalloid_value* values, std::size_t count) {
  return by_name<Constants>(values, count, "constants", to_constant);
}

}  // namespace metalloid::c

using namespace metalloid;
using namespace metalloid::c;

// The version and the names of types are views of whole literals, so they end in a zero byte.
// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage)
const char* metalloid_version() { return version().data(); }

const char* metalloid_dtype_name(metalloid_dtype dtype) {
  return is_dtype(dtype) ? to_string(to_dtype(dtype)).data() : "";
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

size_t metalloid_dtype_size(metalloid_dtype dtype) { return is_dtype(dtype) ? size_of(to_dtype(dtype)) : 0; }
