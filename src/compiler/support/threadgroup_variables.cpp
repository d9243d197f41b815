#include "compiler/support/threadgroup_variables.h"

#include "compiler/intrinsics.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/ReplaceConstant.h>

using namespace llvm;

namespace metalloid::compiler {

ThreadgroupVariables::ThreadgroupVariables(Module& module) {
  constexpr Align kCacheLine = Align::Constant<64>();
  for (GlobalVariable& variable : module.globals()) {
    if (variable.getAddressSpace() != kThreadgroupSpace || variable.use_empty()) continue;
    variable.setAlignment(std::max(variable.getAlign().valueOrOne(), Align(16)));
    size_ = alignTo(size_, std::max(variable.getAlign().valueOrOne(), kCacheLine));
    alignment_ = std::max(alignment_, variable.getAlign().valueOrOne());
    offsets_.emplace_back(&variable, size_);
    size_ += module.getDataLayout().getTypeAllocSize(variable.getValueType());
  }
  size_ = alignTo(size_, 128);
}

void ThreadgroupVariables::place_at(IRBuilderBase& builder, Value* base) const {
  for (const auto& [variable, offset] : offsets_) {
    convertUsersOfConstantsToInstructions({variable});
    variable->replaceAllUsesWith(builder.CreatePtrAdd(base, builder.getInt64(offset)));
    variable->eraseFromParent();
  }
}

}  // namespace metalloid::compiler
