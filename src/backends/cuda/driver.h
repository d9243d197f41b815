// The part of CUDA's driver API that we use. It is declared here and opened at run time, so that building needs no
// toolkit and one binary starts without a GPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace metalloid::backends::cuda {

using Result = int;
using DevicePointer = std::uint64_t;
using ContextHandle = struct OpaqueContext*;
using EventHandle = struct OpaqueEvent*;
using FunctionHandle = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using GraphExecHandle = struct OpaqueGraphExec*;
using GraphNodeHandle = struct OpaqueGraphNode*;
using ModuleHandle = struct OpaqueModule*;
using StreamHandle = struct OpaqueStream*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kErrorOutOfMemory = 2;
inline constexpr Result kErrorInvalidPtx = 218;
inline constexpr Result kErrorNotReady = 600;

inline constexpr int kDeviceMultiprocessorCount = 16;
inline constexpr int kDeviceCapabilityMajor = 75;
inline constexpr int kDeviceCapabilityMinor = 76;
inline constexpr int kDeviceMaxSharedMemoryOptIn = 97;
inline constexpr int kFunctionMaxThreads = 0;
inline constexpr int kFunctionStaticSharedBytes = 1;
inline constexpr int kFunctionMaxDynamicSharedBytes = 8;
inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerIsManaged = 8;
inline constexpr int kPointerDeviceOrdinal = 9;
inline constexpr int kJitErrorLog = 5;
inline constexpr int kJitErrorLogSize = 6;
inline constexpr unsigned kMemoryTypeDevice = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDefault = 0;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr std::uintptr_t kStreamPerThread = 2;

/// CUDA_KERNEL_NODE_PARAMS_v1, which the graph functions without a suffix take.
struct KernelParameters {
  FunctionHandle function = nullptr;
  unsigned grid_x = 1, grid_y = 1, grid_z = 1;
  unsigned block_x = 1, block_y = 1, block_z = 1;
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
};

/// CUgraphEdgeData, for an edge whose second kernel may start when the first allows it.
struct ProgrammaticEdge {
  unsigned char from_port = 1;
  unsigned char to_port = 0;
  unsigned char type = 1;
  std::array<unsigned char, 5> reserved = {};
};

// Each function's symbol and parameters. All are in drivers from CUDA 11.4 on.
#define METALLOID_CUDA_FUNCTIONS(X)                                                                                    \
  X(cuInit, unsigned)                                                                                                  \
  X(cuGetErrorName, Result, const char**)                                                                              \
  X(cuGetErrorString, Result, const char**)                                                                            \
  X(cuDeviceGetCount, int*)                                                                                            \
  X(cuDeviceGet, int*, int)                                                                                            \
  X(cuDeviceGetName, char*, int, int)                                                                                  \
  X(cuDeviceGetAttribute, int*, int, int)                                                                              \
  X(cuDeviceTotalMem_v2, std::size_t*, int)                                                                            \
  X(cuDevicePrimaryCtxRetain, ContextHandle*, int)                                                                     \
  X(cuCtxGetCurrent, ContextHandle*)                                                                                   \
  X(cuCtxSetCurrent, ContextHandle)                                                                                    \
  X(cuCtxPushCurrent_v2, ContextHandle)                                                                                \
  X(cuCtxPopCurrent_v2, ContextHandle*)                                                                                \
  X(cuMemAlloc_v2, DevicePointer*, std::size_t)                                                                        \
  X(cuMemFree_v2, DevicePointer)                                                                                       \
  X(cuPointerGetAttribute, void*, int, DevicePointer)                                                                  \
  X(cuMemcpyHtoDAsync_v2, DevicePointer, const void*, std::size_t, StreamHandle)                                       \
  X(cuMemcpyDtoHAsync_v2, void*, DevicePointer, std::size_t, StreamHandle)                                             \
  X(cuMemcpyDtoDAsync_v2, DevicePointer, DevicePointer, std::size_t, StreamHandle)                                     \
  X(cuMemsetD8Async, DevicePointer, unsigned char, std::size_t, StreamHandle)                                          \
  X(cuStreamCreate, StreamHandle*, unsigned)                                                                           \
  X(cuStreamDestroy_v2, StreamHandle)                                                                                  \
  X(cuStreamGetCtx, StreamHandle, ContextHandle*)                                                                      \
  X(cuStreamQuery, StreamHandle)                                                                                       \
  X(cuStreamSynchronize, StreamHandle)                                                                                 \
  X(cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)                                                            \
  X(cuEventCreate, EventHandle*, unsigned)                                                                             \
  X(cuEventDestroy_v2, EventHandle)                                                                                    \
  X(cuEventRecord, EventHandle, StreamHandle)                                                                          \
  X(cuEventQuery, EventHandle)                                                                                         \
  X(cuEventSynchronize, EventHandle)                                                                                   \
  X(cuEventElapsedTime, float*, EventHandle, EventHandle)                                                              \
  X(cuModuleLoadDataEx, ModuleHandle*, const void*, unsigned, int*, void**)                                            \
  X(cuModuleUnload, ModuleHandle)                                                                                      \
  X(cuModuleGetFunction, FunctionHandle*, ModuleHandle, const char*)                                                   \
  X(cuFuncGetAttribute, int*, int, FunctionHandle)                                                                     \
  X(cuFuncSetAttribute, FunctionHandle, int, int)                                                                      \
  X(cuLaunchKernel, FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,              \
    StreamHandle, void**, void**)                                                                                      \
  X(cuGraphCreate, GraphHandle*, unsigned)                                                                             \
  X(cuGraphDestroy, GraphHandle)                                                                                       \
  X(cuGraphAddKernelNode, GraphNodeHandle*, GraphHandle, const GraphNodeHandle*, std::size_t, const KernelParameters*) \
  X(cuGraphInstantiateWithFlags, GraphExecHandle*, GraphHandle, unsigned long long)                                    \
  X(cuGraphExecKernelNodeSetParams, GraphExecHandle, GraphNodeHandle, const KernelParameters*)                         \
  X(cuGraphExecDestroy, GraphExecHandle)                                                                               \
  X(cuGraphLaunch, GraphExecHandle, StreamHandle)

struct Driver {
#define METALLOID_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  METALLOID_CUDA_FUNCTIONS(METALLOID_DECLARE)
#undef METALLOID_DECLARE
  /// Null before CUDA 12.3.
  Result (*cuGraphAddDependencies_v2)(GraphHandle, const GraphNodeHandle*, const GraphNodeHandle*,
                                      const ProgrammaticEdge*, std::size_t) = nullptr;
};

}  // namespace metalloid::backends::cuda
