// The compiler's passes, in order.

#include "compiler/pipeline.h"

#include "compiler/check/passes.h"
#include "compiler/cpu/passes.h"
#include "compiler/nvptx/passes.h"
#include "compiler/passes/passes.h"
#include "compiler/support/builtins.h"
#include "compiler/support/ir.h"
#include "compiler/support/llvm_passes.h"

#include <metalloid/error.hpp>

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/Format.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <chrono>
#include <cstdlib>

using namespace llvm;

namespace metalloid::compiler {
namespace {

// Until masks are explicit, only those of LLVM's passes are used that keep the shape of loops and leave 32-bit
// indices alone: no jump threading, rotation, unswitching or induction variable widening.
constexpr const char* kTidy = "early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg";
constexpr const char* kUnroll = "loop(loop-unroll-full),sroa";

/// Runs passes on one module. With METALLOID_DUMP set, it checks the IR after each pass and prints the time taken,
/// and prints the IR after those whose name contains the variable's value.
class Passes {
 public:
  explicit Passes(Module& module) : module_(module) {}

  void run(const Twine& name, function_ref<void()> pass) {
    static const char* const dump = std::getenv("METALLOID_DUMP");
    const auto start = std::chrono::steady_clock::now();
    pass();
    if (!dump) return;
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    errs() << "; after " << name << format(": %.2f ms\n", time.count());
    if (StringRef(name.str()).contains(dump)) errs() << module_;
    verify();
  }

  void run_llvm(const Twine& function_passes, TargetMachine* machine = nullptr) {
    run(function_passes, [&] { run_llvm_passes(module_, ("function(" + function_passes + ")").str(), machine); });
  }

  void verify() const {
    std::string faults;
    raw_string_ostream stream(faults);
    if (verifyModule(module_, &stream)) throw InternalError("the compiler produced invalid IR: " + faults);
  }

 private:
  Module& module_;
};

Code lower_for_nvidia(Passes& passes, Function& neutral, const KernelInfo& info, const Target& target,
                      TargetMachine& machine, const Variant& variant) {
  nvptx::Entry entry;
  passes.run("build_entry", [&] { entry = nvptx::build_entry(neutral, info, variant); });
  Function& kernel = *entry.function;
  passes.run("describe_inline_ptx", [&] { nvptx::describe_inline_ptx(kernel); });
  passes.run("scope_atomics", [&] { nvptx::scope_atomics(kernel); });
  passes.run("flatten_device_pointers", [&] { nvptx::flatten_device_pointers(kernel); });
  passes.run_llvm(Twine(kTidy) + "," + kUnroll + "," + kTidy);
  passes.run("canonicalize_control_flow", [&] { canonicalize_control_flow(kernel); });
  passes.run("factor_inductions", [&] { factor_inductions(kernel); });
  passes.run("drop_idle_barriers", [&] { nvptx::drop_idle_barriers(kernel); });
  nvptx::LaneMap lane_map{};
  passes.run("lower_matrices", [&] { lane_map = nvptx::lower_matrices(kernel, target.capability); });
  passes.run_llvm("infer-spaces,instsimplify,adce");
  passes.run("combine_neighbours", [&] { nvptx::combine_neighbours(kernel); });
  passes.run("load_bytes_as_words", [&] { nvptx::load_bytes_as_words(kernel); });
  passes.run_llvm("dce");
  passes.run("hoist_loads", [&] { nvptx::hoist_loads(kernel); });
  passes.run("align_accesses", [&] { nvptx::align_accesses(kernel, variant); });
  passes.run("canonicalize_control_flow", [&] { canonicalize_control_flow(kernel); });
  passes.run("deal_out_copies", [&] { nvptx::deal_out_copies(kernel, lane_map); });
  passes.run("reconverge", [&] { nvptx::reconverge(kernel); });
  passes.run("prefetch_for_later_groups", [&] { nvptx::prefetch_for_later_groups(kernel, variant); });
  passes.run("lower_builtins", [&] { nvptx::lower_builtins(kernel, target.capability, lane_map); });
  passes.run("lower_conversions", [&] { nvptx::lower_conversions(kernel); });
  passes.run("swizzle_threadgroup_memory", [&] { nvptx::swizzle_threadgroup_memory(kernel); });
  passes.run("optimize", [&] { run_llvm_passes(*kernel.getParent(), "default<O3>", &machine); });
  return {{}, kernel.getName().str(), entry.dynamic_shared_bytes};
}

Code lower_for_cpu(Passes& passes, Function& neutral, const KernelInfo& info, const Target& target,
                   TargetMachine& machine, const Variant& variant) {
  // One thread's code, in scalars.
  cpu::SimdProgram program;
  passes.run("build_simd_program", [&] { program = cpu::build_simd_program(neutral, info, variant); });
  Function& kernel = *program.function;
  passes.run_llvm(Twine(kTidy) + "," + kUnroll + ",loop-mssa(licm)," + kTidy + ",scalarizer");
  passes.run("split_aggregates", [&] { cpu::split_aggregates(kernel); });
  passes.run("expand_floating_point", [&] { cpu::expand_floating_point(kernel); });
  passes.run("place_variables", [&] { cpu::place_variables(program); });
  passes.run("canonicalize_control_flow", [&] { canonicalize_control_flow(kernel); });
  passes.run("factor_inductions", [&] { factor_inductions(kernel); });
  passes.run_llvm("instsimplify,adce");
  passes.run("combine_components", [&] { cpu::combine_components(kernel); });

  // From one thread to a SIMD group.
  passes.run("canonicalize_control_flow", [&] { canonicalize_control_flow(kernel); });
  passes.run("linearize", [&] { linearize(kernel); });
  passes.run("expand_reductions", [&] {
    expand_reductions(kernel, [](const CallInst& call) { return Reduction(call).width == kSimdWidth; });
  });
  passes.run("index_shuffles", [&] { index_shuffles(kernel); });
  passes.run("widen", [&] { cpu::widen(kernel, target.architecture); });
  passes.run_llvm("instsimplify,adce,simplifycfg", &machine);

  // From a SIMD group to threadgroups.
  passes.run("split_at_barriers", [&] { cpu::split_at_barriers(program, variant); });
  std::size_t scratch_bytes = 0;
  passes.run("build_entry", [&] { scratch_bytes = cpu::build_entry(program, variant); });
  passes.run("inline", [&] { run_llvm_passes(*kernel.getParent(), "always-inline,globaldce", &machine); });
  passes.run_llvm(Twine("sroa,") + kTidy + ",loop-mssa(loop-rotate,licm),simplifycfg", &machine);
  return {{}, kEntryName, scratch_bytes};
}

}  // namespace

void prepare(Module& module, const KernelInfo& kernel) {
  Passes passes(module);
  passes.run("strip_line_tables", [&] { StripDebugInfo(module); });
  passes.run("reset_attributes", [&] { reset_attributes(module); });
  passes.run("anchor_loops", [&] { anchor_loops(module); });
  passes.run("define_arithmetic", [&] { define_arithmetic(module); });
  passes.run("inline_calls", [&] { inline_calls(module, kernel); });
  Function& function = *module.getFunction(kKernelFunction);
  passes.run("stop_failed_threads", [&] { stop_failed_threads(function); });
  passes.run_llvm("infer-spaces");
  passes.run("hoist_parameters", [&] { hoist_parameters(function, kernel); });
  passes.run("merge_conditions", [&] { merge_conditions(function); });
  passes.run_llvm(Twine(kTidy) + "," + kUnroll + ",sccp,simplifycfg,loop-simplify");
  passes.run("request_unrolling", [&] { request_unrolling(function); });
  passes.run_llvm(Twine(kUnroll) + ",infer-spaces," + kTidy + ",adce");
  passes.run("globaldce", [&] { run_llvm_passes(module, "globaldce"); });
  refuse_unset_constants(module, kernel);
}

void instrument(Module& module, const KernelInfo& kernel) {
  // Which unset constants are an error depends on what code proves dead, and these passes find less of it.
  const auto is_unset = [](const GlobalVariable& global) { return global.getName().starts_with(kUnsetConstantPrefix); };
  if (any_of(module.globals(), is_unset)) prepare(*CloneModule(module), kernel);

  Passes passes(module);
  passes.run("reset_attributes", [&] { reset_attributes(module); });
  passes.run("mark_early_returns", [&] { check::mark_early_returns(module); });
  passes.run("guard_branches", [&] { check::guard_branches(module); });
  passes.run("anchor_loops", [&] { anchor_loops(module); });
  passes.run("define_arithmetic", [&] { define_arithmetic(module); });
  passes.run("guard_accesses", [&] { check::guard_accesses(module); });
  passes.run("mark_undefined", [&] { check::mark_undefined(module); });
  for (Function& function : module) {
    replace_calls(function, Builtin::has_approximations,
                  [](IRBuilder<>& builder, CallInst&) { return builder.getInt32(0); });
  }
  const auto promote = [&] {
    while (check::remove_idle_hooks(module)) passes.run_llvm("sroa,instsimplify,simplifycfg");
  };
  passes.run("inline_calls", [&] { inline_calls(module, kernel, promote); });
  passes.run("stop_failed_threads", [&] { stop_failed_threads(*module.getFunction(kKernelFunction)); });
  passes.run_llvm("early-cse,adce");
  promote();
}

check::Program lower_for_checker(Module& module, const KernelInfo& info) {
  Passes passes(module);
  Function& kernel = *module.getFunction(kKernelFunction);
  passes.run_llvm("scalarizer");
  passes.run("split_aggregates", [&] { cpu::split_aggregates(kernel); });
  passes.run("expand_floating_point", [&] { cpu::expand_floating_point(kernel); });
  passes.run("promote_halves", [&] { check::promote_halves(kernel); });
  passes.run_llvm("instsimplify,adce");
  passes.run("canonicalize_control_flow", [&] { canonicalize_control_flow(kernel); });
  check::Program program;
  passes.run("encode", [&] { program = check::encode(kernel, info.name); });
  passes.run("allocate_registers", [&] { check::allocate_registers(program); });
  return program;
}

void connect_log(Module& module, PipelineInfo& info) {
  Passes(module).run("lower_logging", [&] { lower_logging(module, info); });
}

Code lower(Module& module, const KernelInfo& kernel, const Target& target, TargetMachine& machine,
           const Variant& variant) {
  Passes passes(module);
  Function& function = *module.getFunction(kKernelFunction);
  const bool nvidia = target.architecture == Architecture::nvptx;
  replace_calls(function, Builtin::has_approximations,
                [&](IRBuilder<>& builder, CallInst&) { return builder.getInt32(nvidia ? 1 : 0); });
  passes.run("expand_memory_intrinsics", [&] { expand_memory_intrinsics(function); });
  Code code = (nvidia ? lower_for_nvidia : lower_for_cpu)(passes, function, kernel, target, machine, variant);
  passes.verify();
  return code;
}

}  // namespace metalloid::compiler
