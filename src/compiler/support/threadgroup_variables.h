#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

namespace metalloid::compiler {

/// The `threadgroup` variables that a module still uses, laid out one after another.
class ThreadgroupVariables {
 public:
  /// Raises each variable's alignment to 16 bytes, as kernels cast them to vector types.
  explicit ThreadgroupVariables(llvm::Module& module);

  /// A multiple of 128 bytes.
  std::size_t size() const { return size_; }

  /// The greatest that any of them asks for.
  llvm::Align alignment() const { return alignment_; }

  /// Replaces the variables by offsets from `base`, a threadgroup pointer that is aligned to 128 bytes.
  void place_at(llvm::IRBuilderBase& builder, llvm::Value* base) const;

 private:
  std::vector<std::pair<llvm::GlobalVariable*, std::size_t>> offsets_;
  std::size_t size_ = 0;
  llvm::Align alignment_;
};

}  // namespace metalloid::compiler
