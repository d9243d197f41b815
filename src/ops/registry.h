#pragma once

#include <metalloid/op_definition.hpp>

#include <atomic>
#include <memory>
#include <mutex>

namespace metalloid::detail {

/// Never destroyed: an op stays registered.
struct OpState {
  using Variants = std::shared_ptr<const std::vector<OpVariant>>;

  /// Less its variants.
  OpDefinition definition;
  /// These are the last of the variants, and cannot be replaced.
  std::size_t builtin_variants = 0;

  Variants variants() const {
    const std::scoped_lock lock(mutex_);
    return variants_;
  }
  void add_variant(OpVariant variant);

 private:
  mutable std::mutex mutex_;
  Variants variants_ = std::make_shared<std::vector<OpVariant>>();
};

}  // namespace metalloid::detail

namespace metalloid::ops {

/// Changes whenever a variant is added.
std::uint64_t registry_generation();

}  // namespace metalloid::ops
