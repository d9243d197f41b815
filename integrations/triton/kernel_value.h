// A kernel's argument that is passed by value, laid out by reflection from `bind.ARGUMENT[.FIELD]` parameters.
#pragma once

#include "kernel_shapes.h"

namespace metalloid::triton {

class KernelValue {
 public:
  KernelValue(const metalloid_argument_info& argument, Parameters& parameters, const KernelShapes& shapes);

  /// Throws if a number does not fit its type.
  std::vector<std::byte> bytes(std::span<const std::int64_t> values) const;
  bool depends_on_batch(const KernelShapes& shapes) const;

 private:
  struct Scalar {
    std::size_t offset;
    metalloid_dtype dtype;
    Expression expression;
  };

  /// `copies` is for a pointer, whose list may hold any number of its type. Returns the bytes that were described.
  std::size_t add(const metalloid_type_info& type, const std::string& path, std::size_t offset, bool copies,
                  Parameters& parameters, const KernelShapes& shapes);

  std::vector<Scalar> scalars_;
  std::size_t size_ = 0;
};

/// The type inside any arrays.
const metalloid_type_info& element_of(const metalloid_type_info* type);

}  // namespace metalloid::triton
