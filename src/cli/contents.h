#pragma once

#include "harness/values.h"
#include "tensor/npy.h"

#include <metalloid/reflection.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace metalloid::cli {

/// What a buffer holds: its bytes as the kernel sees them, and the array that they are to the user.
struct Contents {
  npy::ElementType type;
  npy::Shape shape;
  /// Of the buffer.
  std::size_t size = 0;
  /// Empty while the buffer is all zeros.
  std::vector<std::byte> bytes = {};
  /// The shape ends in 3, and the buffer has a fourth number after every three, as `float3` does.
  bool padded = false;
  /// Set if each element of the array is one of these structs.
  const TypeInfo* structure = nullptr;
};

/// Each of these refuses what does not suit the argument. `origin` is the file's name.
Contents contents_of_array(const ArgumentInfo& argument, npy::Array array, const std::string& origin);
Contents contents_of_values(const ArgumentInfo& argument, std::vector<std::byte> bytes);
Contents contents_of_zeros(const ArgumentInfo& argument, const npy::Shape& shape, std::optional<DType> dtype);

/// The type of an element, as messages and reports name it.
std::string type_name(const Contents& contents);

npy::Array to_array(Contents contents);
/// Nested lists.
Json to_json(Contents contents);

}  // namespace metalloid::cli
