#include "compiler/compiler.h"

#include "compiler/analysis/address_factors.h"
#include "compiler/check/program.h"
#include "compiler/frontend/translation_unit.h"
#include "compiler/intrinsics.h"
#include "compiler/pipeline.h"
#include "compiler/specialize/specialize.h"
#include "compiler/support/compiler_thread.h"
#include "compiler/support/ir.h"

#include <metalloid/error.hpp>

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace metalloid::compiler {
namespace {

/// Collects the errors that LLVM would otherwise print before it ends the process, and silences its remarks.
class Context : public LLVMContext {
 public:
  Context() {
    setDiagnosticHandlerCallBack(
        [](const DiagnosticInfo* info, void* self) {
          if (info->getSeverity() != DS_Error) return;
          raw_string_ostream stream(static_cast<Context*>(self)->errors_.emplace_back().message);
          DiagnosticPrinterRawOStream printer(stream);
          info->print(printer);
        },
        this);
  }

  void throw_errors() const {
    if (!errors_.empty()) throw CompileError(errors_);
  }

 private:
  std::vector<Diagnostic> errors_;
};

std::string write_bitcode(const Module& module) {
  std::string bitcode;
  raw_string_ostream stream(bitcode);
  WriteBitcodeToFile(module, stream);
  return bitcode;
}

std::unique_ptr<Module> read_bitcode(const std::string& bitcode, Context& context) {
  Expected<std::unique_ptr<Module>> parsed = parseBitcodeFile(MemoryBufferRef(bitcode, "kernel"), context);
  if (!parsed) throw InternalError("cannot read a kernel's bitcode: " + toString(parsed.takeError()));
  return std::move(*parsed);
}

KernelModule finish(Module& module, const Outline& outline, const ConstantBytes& constants, Purpose purpose,
                    const Context& context) {
  PipelineInfo info = specialize(module, outline, constants);
  (purpose == Purpose::checker ? instrument : prepare)(module, info.kernel);
  connect_log(module, info);
  context.throw_errors();
  std::vector<Field> factors;
  if (purpose == Purpose::machine_code)
    factors = find_address_factors(*module.getFunction(kKernelFunction), info.kernel);
  return {.info = std::move(info), .bitcode = write_bitcode(module), .address_factors = std::move(factors)};
}

}  // namespace

Program::Program(std::shared_ptr<SourceFiles> files, const CompileOptions& options)
    : unit_(on_compiler_thread([&] { return TranslationUnit::parse(std::move(files), options); })) {}

Program::~Program() = default;

const LibraryInfo& Program::info() const { return unit_->info(); }

KernelModule Program::kernel(std::string_view name, const ConstantBytes& constants, Purpose purpose) {
  return on_compiler_thread([&] {
    Context context;
    Outline outline;
    const std::unique_ptr<Module> module = unit_->generate(name, context, outline);
    return finish(*module, outline, constants, purpose, context);
  });
}

OpenKernel Program::open_kernel(std::string_view name) {
  return on_compiler_thread([&] {
    OpenKernel kernel;
    Context context;
    const std::unique_ptr<Module> module = unit_->generate(name, context, kernel.outline);
    kernel.bitcode = write_bitcode(*module);
    // Where no constant could change them, the next step's faults are reported now.
    if (kernel.outline.function_constants.empty()) specialize(*module, kernel.outline, {});
    context.throw_errors();
    return kernel;
  });
}

KernelModule set_constants(const OpenKernel& kernel, const ConstantBytes& constants) {
  return on_compiler_thread([&] {
    Context context;
    return finish(*read_bitcode(kernel.bitcode, context), kernel.outline, constants, Purpose::machine_code, context);
  });
}

Code generate(const KernelModule& kernel, std::string_view target_name, const Variant& variant, Output output) {
  return on_compiler_thread([&] {
    Target target = Target::named(target_name);
    Context context;
    const std::unique_ptr<Module> parsed = read_bitcode(kernel.bitcode, context);
    Module& module = *parsed;
    // Inline PTX may use the instructions that only Hopper has, and that no later GPU can run.
    const auto is_inline_ptx = [](const CallInst* call) { return call->isInlineAsm(); };
    if (target_name == "sm_90" &&
        any_of(instructions_of<CallInst>(*module.getFunction(kKernelFunction)), is_inline_ptx)) {
      target.processor = "sm_90a";
      target.features = "+ptx80";
    }

    const std::unique_ptr<TargetMachine> machine = adopt_module(target, module);
    Code code = lower(module, kernel.info.kernel, target, *machine, variant);
    const bool assembly = output == Output::assembly || target.architecture == Architecture::nvptx;
    code.bytes = output == Output::llvm ? print(module) : emit_code(*machine, module, assembly);
    context.throw_errors();
    return code;
  });
}

check::Program generate_for_checker(const KernelModule& kernel) {
  return on_compiler_thread([&] {
    Context context;
    return lower_for_checker(*read_bitcode(kernel.bitcode, context), kernel.info.kernel);
  });
}

}  // namespace metalloid::compiler
