// The passes of the NVIDIA target. Each has a file of its name; compiler/pipeline.cpp puts them in order.
#pragma once

#include "compiler/abi.h"
#include "compiler/nvptx/lane_map.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace metalloid {
struct KernelInfo;
}

namespace metalloid::compiler::nvptx {

struct Entry {
  llvm::Function* function = nullptr;
  /// Dynamic shared memory that holds the kernel's own threadgroup variables.
  std::size_t dynamic_shared_bytes = 0;
};

Entry build_entry(llvm::Function& kernel, const KernelInfo& info, const Variant& variant);
void describe_inline_ptx(llvm::Function& kernel);
void flatten_device_pointers(llvm::Function& kernel);
void drop_idle_barriers(llvm::Function& kernel);
LaneMap lower_matrices(llvm::Function& kernel, unsigned capability);
void combine_neighbours(llvm::Function& kernel);
void load_bytes_as_words(llvm::Function& kernel);
void hoist_loads(llvm::Function& kernel);
void align_accesses(llvm::Function& kernel, const Variant& variant);
void deal_out_copies(llvm::Function& kernel, LaneMap map);
void prefetch_for_later_groups(llvm::Function& kernel, const Variant& variant);
void reconverge(llvm::Function& kernel);
void lower_builtins(llvm::Function& kernel, unsigned capability, LaneMap map);
void scope_atomics(llvm::Function& kernel);
void lower_conversions(llvm::Function& kernel);
void swizzle_threadgroup_memory(llvm::Function& kernel);

}  // namespace metalloid::compiler::nvptx
