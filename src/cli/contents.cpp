#include "cli/contents.h"

#include "cli/errors.h"
#include "harness/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>
#include <utility>

namespace metalloid::cli {
namespace {

using Kind = TypeInfo::Kind;

bool holds_numbers(const TypeInfo& type) {
  return innermost(type).kind == Kind::scalar || innermost(type).kind == Kind::vector;
}

bool takes_any_bytes(const ArgumentInfo& argument) {
  const TypeInfo& type = argument.type;
  return !holds_numbers(type) || (!argument.reference && type.kind == Kind::scalar && type.dtype == DType::int8);
}

bool has_padding(const TypeInfo& type) {
  const TypeInfo& vector = innermost(type);
  return vector.kind == Kind::vector && vector.size != vector.count * size_of(vector.dtype);
}

/// Copies `from`, in which each vector takes `from_size` bytes, so that each takes `to_size`.
std::vector<std::byte> respace(std::span<const std::byte> from, std::size_t from_size, std::size_t to_size) {
  std::vector<std::byte> to(from.size() / from_size * to_size);
  for (std::size_t i = 0; i < from.size() / from_size; ++i) {
    std::copy_n(&from[i * from_size], std::min(from_size, to_size), &to[i * to_size]);
  }
  return to;
}

/// NumPy has no bfloat16, so its bits may also travel as uint16.
bool dtype_suits(const ArgumentInfo& argument, std::optional<DType> dtype) {
  const DType wanted = innermost(argument.type).dtype;
  return takes_any_bytes(argument) || dtype == wanted || (wanted == DType::bfloat16 && dtype == DType::uint16);
}

std::string how_to_convert(DType wanted) {
  if (wanted != DType::bfloat16) return fmt::format("array.astype('{}')", to_string(wanted));
  return "array.astype(ml_dtypes.bfloat16), or as uint16 bits: (array.astype('f4').view('u4') >> 16).astype('u2')";
}

/// Sets `size` and `padded`, and refuses a shape that is no whole number of the argument's elements.
void fit(const ArgumentInfo& argument, Contents& contents, const std::string& origin) {
  const TypeInfo& type = argument.type;
  const std::string shape = fmt::format("{}", fmt::join(contents.shape, "x"));
  const std::optional<std::size_t> size = npy::byte_size(contents.type.size, contents.shape);
  if (!size) fail("out of memory: no device could hold {} with shape {}", argument.name, shape);
  contents.size = *size;

  if (has_padding(type) && *size != 0) {
    const std::size_t last = contents.shape.empty() ? 1 : contents.shape.back();
    if (last != 3 && last != 4) {
      refuse("{} is of type {}, so the shape of {} must end in 3, or in 4 with the padding; it is ({})", argument.name,
             type.name, origin, shape);
    }
    contents.padded = last == 3;
    if (contents.padded) contents.size = *size / 3 * 4;
  }
  if (holds_numbers(type) && contents.size % type.size != 0) {
    refuse("{} has {}, but each {} of {} takes {}; a shape counts numbers, so write it as Nx{}", origin,
           count_of(*size / contents.type.size, "number"), type.name, argument.name, count_numbers(type),
           count_numbers(type));
  }
  if (contents.size < type.size && (argument.reference || contents.size != 0)) {
    refuse("{} has {}, but {} needs {} for one {}", origin, count_of(contents.size, "byte"), argument.name, type.size,
           type.name);
  }
}

/// The element type that the signature implies.
Contents typed_by(const ArgumentInfo& argument, npy::Shape shape) {
  const TypeInfo& type = innermost(argument.type);
  if (type.kind == Kind::structure) return {.type = {{}, type.size, {}}, .shape = std::move(shape), .structure = &type};
  return {.type = npy::element_type(holds_numbers(type) ? type.dtype : DType::uint8), .shape = std::move(shape)};
}

void remove_padding(Contents& contents) {
  if (contents.padded) contents.bytes = respace(contents.bytes, 4 * contents.type.size, 3 * contents.type.size);
}

Json nest(const Contents& contents, std::size_t axis, const std::byte*& next) {
  if (axis == contents.shape.size()) {
    const std::byte* element = std::exchange(next, next + contents.type.size);
    if (contents.structure != nullptr) return load_value(*contents.structure, element);
    if (contents.type.dtype) return load_value(*contents.type.dtype, element);
    return std::vector<unsigned char>(reinterpret_cast<const unsigned char*>(element),
                                      reinterpret_cast<const unsigned char*>(next));
  }
  Json list = Json::array();
  for (std::size_t i = 0; i < contents.shape[axis]; ++i) list.push_back(nest(contents, axis + 1, next));
  return list;
}

}  // namespace

Contents contents_of_array(const ArgumentInfo& argument, npy::Array array, const std::string& origin) {
  // No argument has a complex type, so such an array is only bytes here.
  if (array.type.dtype == DType::complex64) array.type.dtype.reset();
  Contents contents = {.type = array.type, .shape = array.shape, .bytes = std::move(array.data)};
  const TypeInfo& type = innermost(argument.type);
  if (!dtype_suits(argument, array.type.dtype)) {
    refuse("{} holds {}, but {} is of type {} and takes {}; save it with {}", origin, type_name(contents),
           argument.name, argument.type.name, to_string(type.dtype), how_to_convert(type.dtype));
  }
  fit(argument, contents, origin);
  if (contents.padded) contents.bytes = respace(contents.bytes, 3 * array.type.size, 4 * array.type.size);
  if (type.kind == Kind::structure && !array.type.dtype && array.type.size == type.size) contents.structure = &type;
  return contents;
}

Contents contents_of_values(const ArgumentInfo& argument, std::vector<std::byte> bytes) {
  npy::Shape shape;
  if (!argument.reference) shape.push_back(bytes.size() / argument.type.size);
  const TypeInfo* type = &argument.type;
  for (; type != &innermost(*type); type = &type->members.at(0)) shape.push_back(type->count);
  if (type->kind == Kind::vector) shape.push_back(type->count);

  Contents contents = typed_by(argument, std::move(shape));
  fit(argument, contents, "the value");
  contents.bytes = std::move(bytes);
  return contents;
}

Contents contents_of_zeros(const ArgumentInfo& argument, const npy::Shape& shape, std::optional<DType> dtype) {
  if (dtype && !dtype_suits(argument, dtype)) {
    refuse("--out {} asks for {}, but it is of type {} and gives {}; leave the dtype out", argument.name,
           to_string(*dtype), argument.type.name, to_string(innermost(argument.type).dtype));
  }
  Contents contents = dtype ? Contents{.type = npy::element_type(*dtype), .shape = shape} : typed_by(argument, shape);
  fit(argument, contents, "--out " + argument.name);
  return contents;
}

std::string type_name(const Contents& contents) {
  if (contents.structure != nullptr) return contents.structure->name;
  return contents.type.dtype ? std::string(to_string(*contents.type.dtype)) : contents.type.descr;
}

npy::Array to_array(Contents contents) {
  remove_padding(contents);
  if (contents.type.descr.empty()) {
    contents.shape.push_back(contents.type.size);
    contents.type = npy::element_type(DType::uint8);
  }
  return {std::move(contents.type), std::move(contents.shape), std::move(contents.bytes)};
}

Json to_json(Contents contents) {
  // An empty array can have a huge outer extent.
  if (contents.size == 0) return Json::array();
  remove_padding(contents);
  const std::byte* next = contents.bytes.data();
  return nest(contents, 0, next);
}

}  // namespace metalloid::cli
