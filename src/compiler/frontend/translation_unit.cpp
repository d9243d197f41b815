#include "compiler/frontend/translation_unit.h"

#include "compiler/frontend/dialect.h"
#include "compiler/frontend/lowering.h"
#include "compiler/frontend/parsed_file.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include <mutex>
#include <unordered_map>

namespace metalloid::compiler {
namespace {

class Unit final : public TranslationUnit {
 public:
  Unit(std::shared_ptr<SourceFiles> files, CompileOptions options)
      : files_(std::move(files)), options_(std::move(options)) {
    parse();
    info_.warnings = file_->diagnostics().take_warnings();
    for (const Kernel& kernel : interface_.kernels) {
      positions_.emplace(kernel.name, info_.kernels.size());
      info_.kernels.push_back(describe(kernel));
    }
    for (const FunctionConstant& constant : interface_.constants) info_.constants.push_back(constant.info);
  }

  const LibraryInfo& info() const override { return info_; }

  std::unique_ptr<llvm::Module> generate(std::string_view kernel, llvm::LLVMContext& context,
                                         Outline& outline) override {
    const auto position = positions_.find(std::string(kernel));
    if (position == positions_.end()) throw ArgumentError(fmt::format("there is no kernel named '{}'", kernel));
    const std::scoped_lock lock(mutex_);
    // Clang reports a template's fault once, and would let the next kernel that uses it through.
    if (file_ == nullptr || file_->diagnostics().getNumErrors() > 0) parse();
    return lower(interface_.kernels[position->second], context, outline);
  }

 private:
  void parse() {
    file_.reset();
    file_ = std::make_unique<ParsedFile>(files_, options_);
    check_dialect(*file_);
    file_->diagnostics().check();
    interface_ = read_interface(*file_);
    file_->diagnostics().check();
  }

  std::unique_ptr<llvm::Module> lower(const Kernel& kernel, llvm::LLVMContext& context, Outline& outline) {
    Diagnostics& diagnostics = file_->diagnostics();
    Emitted emitted = emit(*file_, kernel, context);
    tidy(*emitted.module);
    check_definitions(emitted, interface_.constants, diagnostics);
    diagnostics.check();
    apply_operator_flags(emitted);
    outline = make_outline(emitted, kernel, interface_.constants, options_.dialect, diagnostics);
    diagnostics.take_warnings();
    return std::move(emitted.module);
  }

  const std::shared_ptr<SourceFiles> files_;
  const CompileOptions options_;
  LibraryInfo info_;
  /// Of each kernel in `info_` and in `interface_`.
  std::unordered_map<std::string, std::size_t> positions_;

  std::mutex mutex_;
  std::unique_ptr<ParsedFile> file_;
  Interface interface_;
};

}  // namespace

std::unique_ptr<TranslationUnit> TranslationUnit::parse(std::shared_ptr<SourceFiles> files,
                                                        const CompileOptions& options) {
  return std::make_unique<Unit>(std::move(files), options);
}

}  // namespace metalloid::compiler
