// Turns the kernel into a PTX entry point with the parameters of compiler/abi.h, and lowers its positions.

#include "compiler/nvptx/passes.h"
#include "compiler/passes/passes.h"
#include "compiler/support/builtins.h"
#include "compiler/support/ir.h"
#include "compiler/support/launch_values.h"
#include "compiler/support/threadgroup_variables.h"

#include <metalloid/reflection.hpp>

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

using namespace llvm;

namespace metalloid::compiler::nvptx {
namespace {

constexpr std::size_t kMaxStaticSharedBytes = std::size_t{48} * 1024;

/// The kernel's own name, as far as PTX allows, so that NVIDIA's profilers show it.
std::string symbol_for(std::string name) {
  std::ranges::replace_if(name, [](char c) { return !isAlnum(c); }, '_');
  return "msl_" + name;
}

std::size_t value_size(const Variant& variant, std::size_t argument) {
  return variant.value_sizes.empty() ? 0 : variant.value_sizes[argument];
}

void pass_by_value(Argument& parameter, Type* type, std::size_t alignment) {
  LLVMContext& context = parameter.getContext();
  parameter.addAttr(Attribute::getWithByValType(context, type));
  parameter.addAttr(Attribute::getWithAlignment(context, Align(alignment)));
  parameter.addAttr(Attribute::get(context, "nvvm.grid_constant"));
  parameter.addAttr(Attribute::ReadOnly);
}

Function* declare_entry(Module& module, const KernelInfo& info, const Variant& variant) {
  IRBuilder<> types(module.getContext());
  SmallVector<Type*> parameters;
  for (const auto [i, argument] : enumerate(info.arguments)) {
    if (argument.space == AddressSpace::threadgroup) {
      parameters.push_back(types.getInt32Ty());
    } else {
      parameters.push_back(types.getPtrTy(value_size(variant, i) != 0 ? kThreadSpace : kDeviceSpace));
    }
  }
  parameters.push_back(types.getPtrTy());

  Function* entry = Function::Create(FunctionType::get(types.getVoidTy(), parameters, false), Function::ExternalLinkage,
                                     symbol_for(info.name), module);
  entry->setCallingConv(CallingConv::PTX_Kernel);
  entry->setConvergent();
  entry->setDoesNotThrow();
  for (std::size_t i = 0; i < info.arguments.size(); ++i) {
    if (const std::size_t size = value_size(variant, i)) {
      pass_by_value(*entry->getArg(i), ArrayType::get(types.getInt8Ty(), size), value_alignment(size));
    } else if (info.arguments[i].space != AddressSpace::threadgroup) {
      // The runtime refuses a buffer that is not aligned for its type.
      const std::size_t alignment =
          variant.aligned_buffers ? 16 : std::min<std::size_t>(info.arguments[i].type.alignment, 16);
      entry->addParamAttr(i, Attribute::getWithAlignment(module.getContext(), Align(alignment)));
    }
  }
  pass_by_value(*entry->getArg(info.arguments.size()), ArrayType::get(types.getInt32Ty(), kGeometryFields), 4);

  // The bound keeps the driver from using more registers than a block of that size can have.
  const std::uint32_t exact = group_threads(variant);
  entry->addFnAttr(exact != 0 ? "nvvm.reqntid" : "nvvm.maxntid",
                   std::to_string(alignTo(exact != 0 ? exact : info.max_threads_per_threadgroup, kSimdWidth)));
  return entry;
}

LaunchValues read_launch(IRBuilder<>& builder, Value* geometry, const Variant& variant) {
  LaunchValues launch;
  launch.set_geometry(load_geometry(builder, geometry));

  CallInst* simdgroup = call_builtin(builder, Builtin::simdgroup);
  simdgroup->addRangeRetAttr(ConstantRange(APInt(32, 0), APInt(32, max_simdgroups(variant))));
  launch.simdgroup = simdgroup;

  const auto special = [&](Intrinsic::ID id) { return builder.CreateIntrinsic(id, {}); };
  launch.group_position = {special(Intrinsic::nvvm_read_ptx_sreg_ctaid_x),
                           special(Intrinsic::nvvm_read_ptx_sreg_ctaid_y),
                           special(Intrinsic::nvvm_read_ptx_sreg_ctaid_z)};
  if (!variant.folded_grid) return launch;

  const auto wide = [&](Value* value) { return builder.CreateZExt(value, builder.getInt64Ty()); };
  Value* row = builder.CreateMul(wide(launch.group_position[1]), wide(special(Intrinsic::nvvm_read_ptx_sreg_nctaid_x)));
  Value* number = builder.CreateAdd(row, wide(launch.group_position[0]));
  for (unsigned axis = 0; axis < 3; ++axis) {
    Value* count = wide(launch.groups[axis]);
    launch.group_position[axis] = builder.CreateTrunc(builder.CreateURem(number, count), builder.getInt32Ty());
    number = builder.CreateUDiv(number, count);
  }
  launch.group_exists = builder.CreateIsNull(number);
  return launch;
}

GlobalVariable* declare_dynamic_shared(Module& module) {
  auto* memory = new GlobalVariable(module, ArrayType::get(Type::getInt8Ty(module.getContext()), 0), false,
                                    GlobalValue::ExternalLinkage, nullptr, "threadgroup_memory", nullptr,
                                    GlobalValue::NotThreadLocal, kThreadgroupSpace);
  memory->setAlignment(Align(128));
  return memory;
}

}  // namespace

Entry build_entry(Function& kernel, const KernelInfo& info, const Variant& variant) {
  Module& module = *kernel.getParent();
  Entry entry{declare_entry(module, info, variant)};
  Function& function = *entry.function;
  // The driver would hold a small block to 64 registers, for the sake of many blocks. Having all of a loop's loads in
  // flight is worth more, except where the loop waits for the tensor cores.
  const bool is_small = group_threads(variant) != 0 && group_threads(variant) <= 2 * kSimdWidth;
  if (is_small && calls_to(kernel, Builtin::matrix_multiply).empty()) function.addFnAttr("nvvm.minctasm", "1");
  IRBuilder<> builder(move_body(kernel, function));

  const ThreadgroupVariables variables(module);
  GlobalVariable* dynamic_shared = declare_dynamic_shared(module);
  if (variables.size() > kMaxStaticSharedBytes) {
    dynamic_shared->setAlignment(std::max(variables.alignment(), dynamic_shared->getAlign().valueOrOne()));
    variables.place_at(builder, dynamic_shared);
    entry.dynamic_shared_bytes = variables.size();
  }

  // By-value bytes are not in device memory. They stand behind a cast until flatten_device_pointers removes it.
  SmallVector<Value*> arguments;
  bool is_first_shared = true;
  for (const auto [i, argument] : enumerate(info.arguments)) {
    Value* value = function.getArg(i);
    if (argument.space == AddressSpace::threadgroup) {
      Value* offset = std::exchange(is_first_shared, false) ? builder.getInt32(0) : builder.CreateAnd(value, ~15U);
      offset = builder.CreateAdd(offset, builder.getInt32(entry.dynamic_shared_bytes));
      value = builder.CreatePtrAdd(dynamic_shared, offset);
    }
    arguments.push_back(builder.CreateAddrSpaceCast(value, kernel.getArg(i)->getType()));
    kernel.getArg(i)->replaceAllUsesWith(arguments.back());
  }
  kernel.eraseFromParent();

  describe_aliasing(function, info, arguments, variant);
  lower_positions(function, read_launch(builder, function.getArg(info.arguments.size()), variant), variant);
  return entry;
}

}  // namespace metalloid::compiler::nvptx
