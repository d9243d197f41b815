// Gives a kernel the launch bounds that its inline PTX relies on. msl/metalloid/hopper.h has such PTX.

#include "compiler/nvptx/passes.h"
#include "compiler/support/ir.h"

#include <llvm/IR/InlineAsm.h>

using namespace llvm;

namespace metalloid::compiler::nvptx {

void describe_inline_ptx(Function& kernel) {
  for (CallInst* call : instructions_of<CallInst>(kernel)) {
    if (!call->isInlineAsm()) continue;
    const StringRef text = cast<InlineAsm>(call->getCalledOperand())->getAsmString();
    // The assembler ignores this instruction unless it knows how many registers each thread starts with.
    if (text.contains("setmaxnreg")) kernel.addFnAttr("nvvm.minctasm", "1");
    if (text != "// cluster of $0") continue;
    kernel.addFnAttr("nvvm.cluster_dim", std::to_string(cast<ConstantInt>(call->getArgOperand(0))->getZExtValue()));
    call->eraseFromParent();
  }
}

}  // namespace metalloid::compiler::nvptx
