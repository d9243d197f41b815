// The host's twin of kernels/tensor/convert.h.
#include "core/float_format.h"

#include <metalloid/error.hpp>
#include <metalloid/scalar.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace metalloid {
namespace {

template <typename T>
T load(std::span<const std::byte> bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

/// A double that rounds to a short format as `x` itself would: the bits that it cannot hold leave a trace.
template <typename T>
double for_rounding(T x) {
  if constexpr (std::is_integral_v<T>) {
    const bool is_long = std::abs(static_cast<double>(x)) >= 0x1p53;
    if (is_long && (x & 0xFFF) != 0) x = (x & ~T{0xFFF}) | 0x800;
  }
  return static_cast<double>(x);
}

template <typename Integer, typename T>
Integer to_integer(T x) {
  using Limits = std::numeric_limits<Integer>;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(x)) return 0;
    if (x <= static_cast<T>(Limits::min())) return Limits::min();
    if (x >= static_cast<T>(Limits::max())) return Limits::max();
  }
  return static_cast<Integer>(x);
}

/// T is int64, uint64 or double.
template <typename T>
Scalar convert(T x, DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return x != 0;
    case DType::int8:
      return to_integer<std::int8_t>(x);
    case DType::uint8:
      return to_integer<std::uint8_t>(x);
    case DType::int16:
      return to_integer<std::int16_t>(x);
    case DType::uint16:
      return to_integer<std::uint16_t>(x);
    case DType::int32:
      return to_integer<std::int32_t>(x);
    case DType::uint32:
      return to_integer<std::uint32_t>(x);
    case DType::int64:
      return to_integer<std::int64_t>(x);
    case DType::uint64:
      return to_integer<std::uint64_t>(x);
    case DType::float16:
    case DType::bfloat16: {
      const FloatFormat format = dtype == DType::float16 ? kHalfFormat : kBFloatFormat;
      return {dtype, Scalar(static_cast<std::uint16_t>(format.encode(for_rounding(x)))).bytes()};
    }
    case DType::float32:
      return static_cast<float>(x);
    case DType::float64:
      return static_cast<double>(x);
    default:
      return std::complex<float>(static_cast<float>(x));
  }
}

}  // namespace

Scalar::Scalar(DType dtype, std::span<const std::byte> bytes) : dtype_(dtype) {
  if (bytes.size() != size_of(dtype)) {
    throw ArgumentError(
        fmt::format("a {} scalar has {} bytes, but {} were given", to_string(dtype), size_of(dtype), bytes.size()));
  }
  std::ranges::copy(bytes, bytes_.begin());
  if (dtype == DType::boolean && bytes[0] != std::byte{0}) bytes_[0] = std::byte{1};
}

Scalar Scalar::astype(DType dtype) const {
  if (dtype == dtype_) return *this;
  switch (dtype_) {
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64: {
      const std::size_t unused = 64 - (8 * size_of(dtype_));
      return convert(load<std::int64_t>(bytes_) << unused >> unused, dtype);
    }
    case DType::float16:
      return convert(kHalfFormat.decode(load<std::uint16_t>(bytes_)), dtype);
    case DType::bfloat16:
      return convert(kBFloatFormat.decode(load<std::uint16_t>(bytes_)), dtype);
    case DType::float32:
      return convert<double>(load<float>(bytes_), dtype);
    case DType::float64:
      return convert(load<double>(bytes_), dtype);
    default:
      break;
  }
  if (dtype_ != DType::complex64) return convert(load<std::uint64_t>(bytes_), dtype);
  const auto [real, imag] = load<std::array<float, 2>>(bytes_);
  return dtype == DType::boolean ? Scalar(real != 0 || imag != 0) : convert<double>(real, dtype);
}

}  // namespace metalloid
