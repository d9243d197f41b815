// Turns a merged load of two or four bytes into that of a word. As shifts, the steps that take the bytes out of it
// merge with the masks and shifts that follow.

#include "compiler/nvptx/passes.h"
#include "compiler/support/ir.h"
#include "compiler/support/pieces.h"

using namespace llvm;

namespace metalloid::compiler::nvptx {
namespace {

void load_as_word(LoadInst& load) {
  const auto* type = dyn_cast<FixedVectorType>(load.getType());
  if (!type || !type->getElementType()->isIntegerTy(8) || !all_of(load.users(), IsaPred<ExtractElementInst>)) return;
  const unsigned count = type->getNumElements();
  if (!isPowerOf2_32(count) || count > 4) return;
  Pieces pieces(load);
  IRBuilder<>& builder = pieces.builder;
  Value* word = builder.CreateZExt(pieces.load(builder.getIntNTy(8 * count), 0), builder.getInt32Ty());
  for (User* user : make_early_inc_range(load.users())) {
    Value* shift = builder.CreateShl(builder.CreateZExtOrTrunc(user->getOperand(1), builder.getInt32Ty()), 3);
    replace_and_erase(*cast<Instruction>(user),
                      builder.CreateTrunc(builder.CreateLShr(word, shift), builder.getInt8Ty()));
  }
  load.eraseFromParent();
}

}  // namespace

void load_bytes_as_words(Function& kernel) {
  for (LoadInst* load : instructions_of<LoadInst>(kernel)) load_as_word(*load);
}

}  // namespace metalloid::compiler::nvptx
