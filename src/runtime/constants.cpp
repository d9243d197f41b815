#include "runtime/constants.h"

#include "core/float_environment.h"
#include "core/float_format.h"
#include "core/near_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

namespace metalloid::runtime {
namespace {

using Number = ConstantValue::Number;
__extension__ using Wide = __int128;

/// Empty if a finite value overflows.
std::optional<std::uint64_t> encode_float(double value, FloatFormat format) {
  const std::uint64_t bits = format.encode(value);
  if (std::isfinite(value) && format.magnitude(bits) == format.infinity()) return std::nullopt;
  return bits;
}

std::optional<std::uint64_t> encode_integer(const Number& number, int bits, bool is_signed) {
  if (const auto* real = std::get_if<double>(&number)) {
    if (std::trunc(*real) != *real || std::abs(*real) > 0x1p64) return std::nullopt;
  }
  const Wide value = std::visit([](auto n) { return static_cast<Wide>(n); }, number);
  const Wide end = Wide{1} << (is_signed ? bits - 1 : bits);
  if (value >= end || value < (is_signed ? -end : 0)) return std::nullopt;
  return static_cast<std::uint64_t>(value);
}

std::optional<std::uint64_t> encode(const Number& number, DType dtype) {
  const double real = std::visit([](auto n) { return static_cast<double>(n); }, number);
  const int bits = static_cast<int>(size_of(dtype)) * 8;
  switch (dtype) {
    case DType::boolean:
      return encode_integer(number, 1, false);
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64:
      return encode_integer(number, bits, true);
    case DType::uint8:
    case DType::uint16:
    case DType::uint32:
    case DType::uint64:
      return encode_integer(number, bits, false);
    case DType::float16:
      return encode_float(real, kHalfFormat);
    case DType::bfloat16:
      return encode_float(real, kBFloatFormat);
    case DType::float32:
      return encode_float(real, kFloatFormat);
    case DType::float64:
      return std::bit_cast<std::uint64_t>(real);
    case DType::complex64:
      break;
  }
  return std::nullopt;
}

std::vector<std::byte> encode(const ConstantInfo& constant, const ConstantValue& value) {
  const TypeInfo& type = constant.type;
  if (value.components().size() != type.count) {
    throw ArgumentError(fmt::format("function constant '{}' of type {} takes {} value(s), but was given {}",
                                    constant.name, type.name, type.count, value.components().size()));
  }
  const DefaultFloatEnvironment environment;
  std::vector<std::byte> bytes;
  for (const Number& number : value.components()) {
    const auto bits = encode(number, type.dtype);
    if (!bits) {
      throw ArgumentError(fmt::format("function constant '{}' of type {} cannot hold {}", constant.name, type.name,
                                      std::visit([](auto n) { return fmt::to_string(n); }, number)));
    }
    for (std::size_t i = 0; i < size_of(type.dtype); ++i) bytes.push_back(static_cast<std::byte>(*bits >> (8 * i)));
  }
  return bytes;
}

}  // namespace

const ConstantInfo* find_constant(const std::vector<ConstantInfo>& declared, const std::string& name) {
  const auto found = std::find_if(declared.begin(), declared.end(), [&](const ConstantInfo& candidate) {
    return candidate.name == name || std::to_string(candidate.index) == name;
  });
  return found == declared.end() ? nullptr : &*found;
}

ConstantBytes encode_constants(const std::vector<ConstantInfo>& declared, const Constants& given) {
  ConstantBytes encoded;
  for (const auto& entry : given) {
    const std::string& name = entry.first;
    const ConstantInfo* constant = find_constant(declared, name);
    if (constant == nullptr) {
      throw ArgumentError(
          fmt::format("the library has no function constant '{}'; {}", name, suggest_names(name, declared)));
    }
    if (!encoded.emplace(constant->index, encode(*constant, entry.second)).second) {
      throw ArgumentError(
          fmt::format("function constant '{}' (index {}) is set twice", constant->name, constant->index));
    }
  }
  return encoded;
}

}  // namespace metalloid::runtime
