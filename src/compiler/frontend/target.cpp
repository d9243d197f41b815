#include "compiler/frontend/target.h"

#include "compiler/intrinsics.h"

#include <clang/Basic/Builtins.h>
#include <clang/Basic/TargetInfo.h>
#include <llvm/ADT/APFloat.h>

namespace metalloid::compiler {
namespace {

using clang::LangAS;

// `thread` is Clang's default address space; `device`, `threadgroup` and `constant` are OpenCL's.
class NeutralTarget final : public clang::TargetInfo {
 public:
  explicit NeutralTarget(const TargetInfo& model) : TargetInfo(model) {
    spaces_[static_cast<unsigned>(LangAS::opencl_global)] = kDeviceSpace;
    spaces_[static_cast<unsigned>(LangAS::opencl_local)] = kThreadgroupSpace;
    spaces_[static_cast<unsigned>(LangAS::opencl_constant)] = kConstantSpace;
    AddrSpaceMap = &spaces_;
    UseAddrSpaceMapMangling = false;

    IntMaxType = Int64Type = SignedLong;
    BFloat16Width = BFloat16Align = 16;
    BFloat16Format = &llvm::APFloat::BFloat();
    HasFloat16 = HasFastHalfType = HalfArgsAndReturns = HasBFloat16 = HasFullBFloat16 = true;
    HasStrictFP = true;    // Without it Clang ignores `#pragma float_control`.
    NoAsmVariants = true;  // Braces in inline PTX are its own.
    MaxAtomicPromoteWidth = MaxAtomicInlineWidth = 64;
    resetDataLayout(kNeutralDataLayout);
  }

  bool isAddressSpaceSupersetOf(LangAS outer, LangAS inner) const override {
    return outer == inner || outer == LangAS::opencl_generic;
  }

  // The operand constraints of inline PTX.
  bool validateAsmConstraint(const char*& name, ConstraintInfo& info) const override {
    if (!llvm::StringRef("chrlqfd").contains(*name)) return false;
    info.setAllowsRegister();
    return true;
  }

  bool hasInt128Type() const override { return false; }
  bool useFP16ConversionIntrinsics() const override { return false; }
  bool isCLZForZeroUndef() const override { return false; }
  void getTargetDefines(const clang::LangOptions& /*options*/, clang::MacroBuilder& /*macros*/) const override {}
  llvm::SmallVector<clang::Builtin::InfosShard> getTargetBuiltins() const override { return {}; }
  BuiltinVaListKind getBuiltinVaListKind() const override { return VoidPtrBuiltinVaList; }
  std::string_view getClobbers() const override { return ""; }
  llvm::ArrayRef<const char*> getGCCRegNames() const override { return {}; }
  llvm::ArrayRef<GCCRegAlias> getGCCRegAliases() const override { return {}; }

 private:
  clang::LangASMap spaces_ = {};
};

}  // namespace

clang::TargetInfo* make_target(clang::DiagnosticsEngine& engine, clang::TargetOptions& options) {
  // Only a stock target can be given its options. This one has MSL's sizes, and passes no scalar in another type.
  options.Triple = "nvptx64-unknown-unknown";
  const llvm::IntrusiveRefCntPtr<clang::TargetInfo> model(clang::TargetInfo::CreateTargetInfo(engine, options));
  return new NeutralTarget(*model);
}

}  // namespace metalloid::compiler
