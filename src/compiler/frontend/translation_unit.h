#pragma once

#include "compiler/outline.h"
#include "source/library_info.h"
#include "source/source_files.h"

#include <metalloid/source.hpp>

#include <memory>
#include <string_view>

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace metalloid::compiler {

/// A source file that Clang has parsed and still holds. Safe to use from several compiler threads.
class TranslationUnit {
 public:
  /// Throws CompileError.
  static std::unique_ptr<TranslationUnit> parse(std::shared_ptr<SourceFiles> files, const CompileOptions& options);

  TranslationUnit() = default;
  TranslationUnit(const TranslationUnit&) = delete;
  TranslationUnit& operator=(const TranslationUnit&) = delete;
  virtual ~TranslationUnit() = default;

  virtual const LibraryInfo& info() const = 0;

  /// The IR of one of `info().kernels`, with its function constants open. Throws CompileError.
  virtual std::unique_ptr<llvm::Module> generate(std::string_view kernel, llvm::LLVMContext& context,
                                                 Outline& outline) = 0;
};

}  // namespace metalloid::compiler
