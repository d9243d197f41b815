#include "values.h"

#include <algorithm>

namespace metalloid::python {
namespace {

using Kind = TypeInfo::Kind;

void store_number(nb::handle value, DType dtype, std::byte* to, const Name& name) {
  const Scalar element = to_element(value, dtype, name);
  std::ranges::copy(element.bytes(), to);
}

nb::tuple exactly(std::size_t count, nb::handle value, const TypeInfo& type, const Name& name) {
  nb::tuple items = to_items(value, name);
  if (items.size() != count) {
    fail(PyExc_ValueError, name.str() + " has " + std::to_string(items.size()) + " values, but its " + type.name +
                               " takes " + std::to_string(count));
  }
  return items;
}

void store(nb::handle value, const TypeInfo& type, std::byte* to, const Name& name);

void store_fields(const nb::dict& fields, const TypeInfo& type, std::byte* to, const Name& name) {
  for (const auto [key, unused] : fields) {
    const std::string field = to_str(nb::str(key), name);
    if (std::ranges::find(type.members, field, &TypeInfo::field) == type.members.end()) {
      fail(PyExc_ValueError, name.str() + ": " + type.name + " has no field '" + field + "'");
    }
  }
  for (const TypeInfo& member : type.members) {
    const nb::str key = to_text(member.field);
    if (!fields.contains(key)) fail(PyExc_ValueError, name.str() + " lacks the field '" + member.field + "'");
    store(fields[key], member, to + member.offset, name.field(member.field));
  }
}

void store(nb::handle value, const TypeInfo& type, std::byte* to, const Name& name) {
  if (type.kind == Kind::scalar) return store_number(value, type.dtype, to, name);
  if (type.kind == Kind::opaque) fail(PyExc_TypeError, name.str() + ": a " + type.name + " cannot be given by value");
  const bool is_struct = type.kind == Kind::structure;
  if (is_struct && nb::isinstance<nb::dict>(value)) return store_fields(nb::borrow<nb::dict>(value), type, to, name);

  const nb::tuple items = exactly(is_struct ? type.members.size() : type.count, value, type, name);
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (type.kind == Kind::vector) {
      store_number(items[i], type.dtype, to + (i * size_of(type.dtype)), name.item(i));
    } else {
      const TypeInfo& member = type.members[is_struct ? i : 0];
      store(items[i], member, to + (is_struct ? member.offset : i * member.size), name.item(i));
    }
  }
}

/// Whether the value stands for one `type`, and not for a list of them.
bool is_single(nb::handle value, const TypeInfo& type) {
  if (!is_list_or_tuple(value)) return true;
  if (type.kind == Kind::scalar) return false;
  if (nb::len(value) == 0) return true;
  const nb::object first = value[0];
  if (type.kind == Kind::vector) return !is_list_or_tuple(first);
  return type.kind != Kind::structure || !nb::isinstance<nb::dict>(first);
}

}  // namespace

std::vector<std::byte> pack(nb::handle value, const TypeInfo& type, std::optional<DType> cast, const Name& name) {
  if (nb::isinstance<nb::bytes>(value)) {
    const auto raw = nb::borrow<nb::bytes>(value);
    const auto* start = static_cast<const std::byte*>(raw.data());
    return {start, start + raw.size()};
  }
  if (is_list_or_tuple(value) && nb::len(value) == 0) fail(PyExc_ValueError, name.str() + " is an empty list");
  if (type.kind == Kind::opaque) {
    const nb::object first = is_list_or_tuple(value) ? value[0] : nb::borrow(value);
    TypeInfo number;
    number.kind = Kind::scalar;
    number.dtype = cast.value_or(PyIndex_Check(first.ptr()) ? DType::int64 : DType::float32);
    number.size = size_of(number.dtype);
    return pack(value, number, cast, name);
  }

  if (is_single(value, type)) {
    std::vector<std::byte> bytes(type.size);
    store(value, type, bytes.data(), name);
    return bytes;
  }
  const nb::tuple items = to_items(value, name);
  std::vector<std::byte> bytes(type.size * items.size());
  for (std::size_t i = 0; i < items.size(); ++i) store(items[i], type, &bytes[i * type.size], name.item(i));
  return bytes;
}

void check_element_type(DType given, const TypeInfo& type, const Name& name) {
  if (type.kind == Kind::array) return check_element_type(given, type.members[0], name);
  if (type.kind == Kind::opaque || type.kind == Kind::structure) return;
  const DType declared = type.dtype;
  if (given == declared || size_of(declared) == 1 || given == DType::uint8) return;
  if (given == DType::complex64 && declared == DType::float32) return;
  // Kernels read packed elements as wider integers, and the bits of any type as unsigned ones.
  const bool is_unsigned = declared == DType::uint16 || declared == DType::uint32 || declared == DType::uint64;
  if (!is_inexact(declared) && size_of(given) <= size_of(declared)) {
    if (is_unsigned || (!is_inexact(given) && (size_of(given) == size_of(declared) || type.kind == Kind::vector)))
      return;
  }
  fail(PyExc_TypeError, name.str() + " is a " + std::string(to_string(given)) + " array, but the kernel takes " +
                            type.name + "; convert it, or view it as " + std::string(to_string(declared)));
}

}  // namespace metalloid::python
