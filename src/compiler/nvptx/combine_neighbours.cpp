// Merges a thread's accesses to neighbouring elements, up to 16 bytes, where the result is likely to be aligned.

#include "compiler/nvptx/low_zeros.h"
#include "compiler/nvptx/passes.h"
#include "compiler/passes/passes.h"
#include "compiler/support/ir.h"

using namespace llvm;

namespace metalloid::compiler::nvptx {

void combine_neighbours(Function& kernel) {
  const LowZeros likely = LowZeros::likely(kernel);
  combine_accesses(kernel, [&](Instruction& access) -> std::int64_t {
    const Value* address = getLoadStorePointerOperand(&access);
    if (isa<AllocaInst>(getUnderlyingObject(address))) return 0;
    return std::int64_t{1} << std::min(std::max(likely.of(address), Log2(getLoadStoreAlignment(&access))), kWidestBits);
  });
}

}  // namespace metalloid::compiler::nvptx
