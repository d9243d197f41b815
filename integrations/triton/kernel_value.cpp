#include "kernel_value.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace metalloid::triton {
namespace {

constexpr std::size_t kLargestValue = 4096;

/// Where the numbers of a scalar, a vector, a matrix or an array of those lie.
void add_offsets(const metalloid_type_info& type, std::size_t start, std::vector<std::size_t>& offsets) {
  for (std::size_t i = 0; i < type.count; ++i) {
    if (type.member_count == 0) {
      offsets.push_back(start + i * metalloid_dtype_size(type.dtype));
    } else {
      add_offsets(*type.members[0], start + i * type.members[0]->size, offsets);
    }
  }
}

/// The nearest half or bfloat.
std::uint16_t to_short_float(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  if (std::isnan(value)) return infinity | 1 << (fraction_bits - 1);
  const int exponent = std::clamp(std::ilogb(value), 1 - bias, bias);
  const double significand = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
  // The significand's leading bit, or a carry out of it, adds to the exponent.
  const double bits = significand + ((exponent + bias - 1) << fraction_bits);
  return static_cast<int>(std::min<double>(bits, infinity)) | (std::signbit(value) ? 0x8000 : 0);
}

void store(std::byte* to, metalloid_dtype dtype, const Expression& expression, std::span<const std::int64_t> values) {
  const auto put = [&](auto value) { std::memcpy(to, &value, sizeof value); };
  const auto put_integer = [&]<typename T>(T) {
    const auto most = std::min<std::uint64_t>(std::numeric_limits<T>::max(), INT64_MAX);
    put(static_cast<T>(expression.integer(values, std::numeric_limits<T>::min(), static_cast<std::int64_t>(most))));
  };
  const double real = expression.real(values);
  switch (dtype) {
    case METALLOID_DTYPE_BOOL:
      return put_integer(bool{});
    case METALLOID_DTYPE_INT8:
      return put_integer(std::int8_t{});
    case METALLOID_DTYPE_UINT8:
      return put_integer(std::uint8_t{});
    case METALLOID_DTYPE_INT16:
      return put_integer(std::int16_t{});
    case METALLOID_DTYPE_UINT16:
      return put_integer(std::uint16_t{});
    case METALLOID_DTYPE_INT32:
      return put_integer(std::int32_t{});
    case METALLOID_DTYPE_UINT32:
      return put_integer(std::uint32_t{});
    case METALLOID_DTYPE_INT64:
      return put_integer(std::int64_t{});
    case METALLOID_DTYPE_UINT64:
      return put_integer(std::uint64_t{});
    case METALLOID_DTYPE_FLOAT16:
      return put(to_short_float(real, 10));
    case METALLOID_DTYPE_BFLOAT16:
      return put(to_short_float(real, 7));
    case METALLOID_DTYPE_FLOAT32:
      return put(static_cast<float>(real));
    case METALLOID_DTYPE_FLOAT64:
      return put(real);
    default:
      refuse("a parameter cannot give a {}", metalloid_dtype_name(dtype));
  }
}

}  // namespace

const metalloid_type_info& element_of(const metalloid_type_info* type) {
  return type->kind == METALLOID_TYPE_ARRAY ? element_of(type->members[0]) : *type;
}

KernelValue::KernelValue(const metalloid_argument_info& argument, Parameters& parameters, const KernelShapes& shapes) {
  size_ = argument.type->size;
  if (size_ <= kLargestValue) size_ = add(*argument.type, argument.name, 0, !argument.reference, parameters, shapes);
  if (size_ > kLargestValue) {
    refuse("the argument '{}' has over {} bytes, so it needs an input or a .npy file", argument.name, kLargestValue);
  }
}

std::size_t KernelValue::add(const metalloid_type_info& type, const std::string& path, std::size_t offset, bool copies,
                             Parameters& parameters, const KernelShapes& shapes) {
  const metalloid_type_info& element = element_of(&type);
  if (type.kind == METALLOID_TYPE_STRUCTURE) {
    for (const metalloid_type_info* field : std::span(type.members, type.member_count)) {
      add(*field, path + "." + field->field, offset + field->offset, false, parameters, shapes);
    }
    return type.size;
  }
  if (element.kind == METALLOID_TYPE_STRUCTURE) {
    for (std::size_t i = 0; i < type.count; ++i) {
      const metalloid_type_info& entry = *type.members[0];
      add(entry, fmt::format("{}[{}]", path, i), offset + i * entry.size, false, parameters, shapes);
    }
    return type.size;
  }

  const std::string key = "bind." + path;
  std::optional<std::string> text = parameters.text(key);
  if (const std::string name = path.substr(path.rfind('.') + 1);
      !text && std::ranges::count(shapes.names(), name) != 0) {
    text = name;
  }
  if (!text) {
    refuse("the kernel's {} '{}' has no value: add the parameter '{}'{}", type.name, path, key,
           path.find('.') == std::string::npos ? ", or an input of that name" : "");
  }
  if (element.kind == METALLOID_TYPE_OPAQUE) refuse("the parameter '{}' cannot give a {}", key, type.name);

  std::vector<Expression> list = shapes.parse_list(key, *text);
  std::vector<std::size_t> offsets;
  std::size_t size = 0;
  do {
    add_offsets(type, offset + size, offsets);
    size += type.size;
  } while (copies && type.size != 0 && offsets.size() < list.size());
  if (list.size() != offsets.size()) {
    refuse("the parameter '{}' needs {} numbers for {}, but has {}", key, offsets.size(), type.name, list.size());
  }
  for (std::size_t i = 0; i < list.size(); ++i) {
    // A number that can never fit is refused now.
    std::int64_t unused = 0;
    if (list[i].names_used().empty()) store(reinterpret_cast<std::byte*>(&unused), element.dtype, list[i], {});
    scalars_.push_back({offsets[i], element.dtype, std::move(list[i])});
  }
  return size;
}

std::vector<std::byte> KernelValue::bytes(std::span<const std::int64_t> values) const {
  std::vector<std::byte> result(size_);
  for (const auto& [offset, dtype, expression] : scalars_) store(&result[offset], dtype, expression, values);
  return result;
}

bool KernelValue::depends_on_batch(const KernelShapes& shapes) const {
  return std::ranges::any_of(scalars_, [&](const Scalar& each) { return shapes.depends_on_batch(each.expression); });
}

}  // namespace metalloid::triton
