// Tells LLVM which accesses cannot overlap: those to different address spaces, and, when the launch has disjoint
// inputs, loads from an argument that nothing writes.

#include "compiler/intrinsics.h"
#include "compiler/passes/passes.h"
#include "compiler/support/ir.h"
#include "compiler/support/regions.h"

#include <metalloid/reflection.hpp>

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>

using namespace llvm;

namespace metalloid::compiler {
namespace {

SmallVector<const Value*> objects_behind(const Value* address) {
  SmallVector<const Value*> objects;
  getUnderlyingObjects(address, objects, nullptr, /*MaxLookup=*/0);
  return objects;
}

/// `const` can be cast away, so the declaration alone proves nothing.
bool may_be_written(const Value* argument) {
  SmallVector<const Value*> pending{argument};
  SmallPtrSet<const Value*, 16> seen;
  while (!pending.empty()) {
    for (const Use& use : pending.pop_back_val()->uses()) {
      const User* user = use.getUser();
      if (isa<GetElementPtrInst, PHINode, SelectInst, AddrSpaceCastInst, FreezeInst>(user)) {
        if (seen.insert(user).second) pending.push_back(user);
      } else if (!isa<LoadInst, ICmpInst>(user) && !(isa<MemTransferInst>(user) && use.getOperandNo() == 1)) {
        return true;
      }
    }
  }
  return false;
}

/// Such a kernel can start while another still writes its inputs.
bool waits_for_earlier_kernels(const Function& kernel) {
  return any_of(instructions(kernel), [](const Instruction& instruction) {
    const auto* call = dyn_cast<CallInst>(&instruction);
    const auto* assembly = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
    return assembly && StringRef(assembly->getAsmString()).contains("griddepcontrol.wait");
  });
}

}  // namespace

void describe_aliasing(Function& kernel, const KernelInfo& info, ArrayRef<Value*> arguments, const Variant& variant) {
  SmallPtrSet<const Value*, 8> inputs;
  if (variant.disjoint_inputs && !waits_for_earlier_kernels(kernel)) {
    for (const auto& [argument, value] : zip_equal(info.arguments, arguments)) {
      if (!argument.writable && argument.space != AddressSpace::threadgroup) inputs.insert(value);
    }
    // Inputs may overlap each other, so a write to one spoils them all.
    if (any_of(inputs, may_be_written)) inputs.clear();
  }

  for (Instruction& instruction : instructions(kernel)) {
    const Value* address = address_of(instruction);
    if (!address) continue;
    const unsigned space = address->getType()->getPointerAddressSpace();
    if (space == kThreadgroupSpace) {
      set_region(instruction, Region::threadgroup);
    } else if (space == kDeviceSpace) {
      set_region(instruction, Region::device);
      auto* load = dyn_cast<LoadInst>(&instruction);
      if (load && load->isSimple() && all_of(objects_behind(address), [&](const Value* object) {
            return inputs.contains(object) || isa<ConstantPointerNull>(object);
          })) {
        load->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(kernel.getContext(), {}));
      }
    } else if (all_of(objects_behind(address), IsaPred<AllocaInst>)) {
      // A `thread` pointer of unknown origin may have been converted from another space.
      set_region(instruction, Region::thread);
    }
  }
}

}  // namespace metalloid::compiler
