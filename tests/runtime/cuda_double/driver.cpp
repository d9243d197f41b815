#include "runtime/cuda_double/driver.h"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <utility>

namespace cuda_double {
namespace {

enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidPtx = 218,
  kNotReady = 600,
  kIllegalAddress = 700,
};

constexpr std::array kCapabilities = {9, 8, 7};
constexpr int kHost = -1;

/// A handle is a number that is never used again.
using Handle = std::uintptr_t;

struct Object {
  virtual ~Object() = default;
  int device = 0;
};

struct Stream : Object {
  std::deque<std::function<void()>> queued;
  std::size_t completed = 0;
};

struct Event : Object {
  bool timed = false;
  std::shared_ptr<Stream> stream;
  std::size_t count = 0;
  std::shared_ptr<float> time;
};

/// Also stands for its one function.
struct Module : Object {
  std::string ptx;
  std::vector<std::size_t> parameter_sizes;
  unsigned max_shared_bytes = 48 << 10;
};

struct Node {
  Handle function = 0;
  Launch launch;
  bool has_edge = false;
};

/// Executable or not. A node's handle is its position plus 1.
struct Graph : Object {
  std::vector<Node> nodes;
  Handle source = 0;
};

struct Allocation {
  int device;
  std::size_t size;
};

struct NodeParameters {
  Handle function;
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
};

struct World {
  std::recursive_mutex mutex;
  State state;
  std::map<Handle, std::shared_ptr<Object>> objects;
  Handle last_handle = 1000;
  std::vector<std::shared_ptr<Stream>> streams;
  std::map<char*, Allocation> allocations;
  std::array<bool, 3> faulted = {};
  float clock = 0;
};

World& world = *new World;
// The stack of contexts. A context's handle is its device plus 1.
thread_local std::array<Handle, 8> contexts;
thread_local std::size_t context_depth = 0;
thread_local int call_depth = 0;

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(rule);
}

template <typename Body>
int call(const Body& body) {
  const std::scoped_lock lock(world.mutex);
  ++call_depth;
  int result = kSuccess;
  try {
    require(world.state.initialised, "cuInit comes first");
    body();
  } catch (const std::logic_error& error) {
    world.state.violations.emplace_back(error.what());
    result = kInvalidValue;
  } catch (const Result& code) {
    result = code;
  }
  --call_depth;
  return result;
}

template <typename Body>
int in_context(const Body& body) {
  return call([&] {
    require(current_device() >= 0, "a context must be current");
    if (!world.faulted.at(current_device())) body();
    if (world.faulted.at(current_device())) throw Result{kIllegalAddress};
  });
}

template <typename T>
std::shared_ptr<T> create(Handle* handle) {
  auto object = std::make_shared<T>();
  object->device = current_device();
  world.objects[*handle = ++world.last_handle] = object;
  return object;
}

template <typename T>
std::shared_ptr<T> find(Handle handle, bool on_any_device = false) {
  require(world.objects.contains(handle), "a handle must be alive");
  auto object = std::dynamic_pointer_cast<T>(world.objects[handle]);
  require(object != nullptr, "a handle must be of the right kind");
  require(on_any_device || object->device == current_device(), "a handle must belong to the current context");
  return object;
}

template <typename T>
int destroy(Handle handle) {
  return in_context([&] {
    find<T>(handle);
    world.objects.erase(handle);
  });
}

const Allocation* allocation_of(const char* address, std::size_t size) {
  auto after = world.allocations.upper_bound(const_cast<char*>(address));
  if (after == world.allocations.begin()) return nullptr;
  const auto& [start, allocation] = *--after;
  return address + size <= start + allocation.size ? &allocation : nullptr;
}

char* checked(char* address, std::size_t size, int device) {
  const Allocation* allocation = allocation_of(address, size);
  require(allocation != nullptr && allocation->device == device, "work must use live memory of its own device");
  return address;
}

void run(Stream& stream, std::size_t count = SIZE_MAX) {
  while (stream.completed < count && !stream.queued.empty()) {
    const auto work = std::move(stream.queued.front());
    stream.queued.pop_front();
    work();
    ++stream.completed;
  }
}

/// Queues `work(device)`.
int enqueue(Handle stream, const std::function<void(int)>& work) {
  return in_context([&] { find<Stream>(stream)->queued.emplace_back(std::bind_front(work, current_device())); });
}

std::vector<std::size_t> parameter_sizes(const std::string& ptx) {
  const std::size_t start = ptx.find('(', ptx.find(".entry"));
  std::istringstream declarations(ptx.substr(start, ptx.find(')', start) - start));
  std::vector<std::size_t> sizes;
  std::size_t total = 0;
  for (std::string line; std::getline(declarations, line, ',');) {
    const std::size_t array = line.find('[');
    const bool wide = line.find("64 ") != std::string::npos;
    sizes.push_back(array != std::string::npos ? std::stoul(line.substr(array + 1)) : (wide ? 8 : 4));
    total += sizes.back();
  }
  require(total <= 4096, "parameters must fit in 4 KiB");
  return sizes;
}

Node capture(const NodeParameters& call) {
  const auto module = find<Module>(call.function);
  require(call.grid[0] - 1 < 0x7FFFFFFF && call.grid[1] - 1 < 0xFFFF && call.grid[2] - 1 < 0xFFFF, "grid limits");
  require(call.block[0] - 1 < 1024 && call.block[1] == 1 && call.block[2] == 1, "a block is flat, and not empty");
  require(call.shared_bytes <= module->max_shared_bytes, "shared memory past 48 KiB must be asked for");
  Node node{call.function, {module->device, module->ptx, call.grid, call.block[0], call.shared_bytes, {}}};
  for (std::size_t i = 0; i < module->parameter_sizes.size(); ++i) {
    node.launch.parameters.emplace_back(static_cast<const char*>(call.parameters[i]), module->parameter_sizes[i]);
  }
  return node;
}

void run_kernel(const Node& node, int device) {
  require(world.objects.contains(node.function), "a module must stay loaded until its kernels have run");
  for (const std::string& parameter : node.launch.parameters) {
    char* address = nullptr;
    if (parameter.size() != sizeof(address)) continue;
    std::memcpy(static_cast<void*>(&address), parameter.data(), sizeof(address));
    checked(address, 1, device);
  }
  if (std::exchange(world.state.fault_next_kernel, false)) world.faulted.at(device) = true;
  if (world.state.kernel) world.state.kernel(node.launch);
  world.state.launches.push_back(node.launch);
}

}  // namespace

State& state() { return world.state; }
bool is_inside() { return call_depth != 0; }
std::size_t live_handles() { return world.objects.size() + world.allocations.size(); }
int current_device() { return context_depth == 0 ? -1 : static_cast<int>(contexts.at(context_depth - 1)) - 1; }

void run_everything() {
  call([] {
    for (const auto& stream : world.streams) run(*stream);
  });
}

void set_current_device(int device) {
  context_depth = std::max<std::size_t>(context_depth, 1);
  contexts.at(context_depth - 1) = device + 1;
}

void* allocate_pinned(std::size_t bytes) {
  return world.allocations.emplace(new char[bytes], Allocation{kHost, bytes}).first->first;
}

extern "C" {

int cuInit(unsigned /*flags*/) {
  world.state.initialised = true;
  return world.state.init_result;
}

int cuGetErrorName(int result, const char** name) {
  *name = result == kIllegalAddress ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_OTHER";
  return kSuccess;
}

int cuGetErrorString(int /*result*/, const char** text) {
  *text = "the double's words";
  return kSuccess;
}

int cuDeviceGetCount(int* count) {
  return call([&] { *count = kCapabilities.size(); });
}

// A device's handle is not its ordinal.
int cuDeviceGet(int* device, int ordinal) {
  return call([&] { *device = ordinal + 100; });
}

int cuDeviceGetName(char* name, int size, int device) {
  return call([&] { std::snprintf(name, size, "Double %d", device - 100); });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call([&] {
    const std::map<int, int> values = {
        {16, 132}, {75, kCapabilities.at(device - 100)}, {76, 0}, {97, kMaxSharedMemory}};
    *value = values.at(attribute);
  });
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  return call([&] { *bytes = kMemory; });
}

int cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return call([&] {
    ++world.state.contexts_retained;
    *context = device - 100 + 1;
  });
}

int cuCtxGetCurrent(Handle* context) {
  return call([&] { *context = current_device() + 1; });
}

int cuCtxSetCurrent(Handle context) {
  return call([&] {
    ++world.state.context_switches;
    set_current_device(static_cast<int>(context) - 1);
  });
}

int cuCtxPushCurrent_v2(Handle context) {
  return call([&] {
    ++world.state.context_switches;
    contexts.at(context_depth++) = context;
  });
}

int cuCtxPopCurrent_v2(Handle* context) {
  return call([&] { *context = contexts.at(--context_depth); });
}

// Freed memory is never handed out again, so that a late use of it shows.
int cuMemAlloc_v2(char** address, std::size_t bytes) {
  return in_context([&] {
    require(bytes != 0, "an allocation is not empty");
    std::size_t used = 0;
    for (const auto& [start, other] : world.allocations) used += other.device == current_device() ? other.size : 0;
    if (used + bytes > kMemory) throw Result{kOutOfMemory};
    *address = static_cast<char*>(std::aligned_alloc(256, bytes));
    world.allocations[*address] = {current_device(), bytes};
  });
}

int cuMemFree_v2(char* address) {
  return in_context(
      [&] { require(world.allocations.erase(checked(address, 1, current_device())) == 1, "a bad free"); });
}

int cuPointerGetAttribute(int* value, int attribute, char* address) {
  return in_context([&] {
    const Allocation* allocation = allocation_of(address, 1);
    if (allocation == nullptr) throw Result{kInvalidValue};
    *value =
        std::map<int, int>{{2, allocation->device == kHost ? 1 : 2}, {8, 0}, {9, allocation->device}}.at(attribute);
  });
}

int cuMemcpyHtoDAsync_v2(char* to, const char* from, std::size_t bytes, Handle stream) {
  const std::scoped_lock lock(world.mutex);
  const bool pinned = allocation_of(from, bytes) != nullptr;
  return enqueue(stream, [=, staged = std::string(from, bytes)](int device) {
    std::memcpy(checked(to, bytes, device), pinned ? from : staged.data(), bytes);
  });
}

int cuMemcpyDtoHAsync_v2(char* to, char* from, std::size_t bytes, Handle stream) {
  return enqueue(stream, [=](int device) { std::memcpy(to, checked(from, bytes, device), bytes); });
}

int cuMemcpyDtoDAsync_v2(char* to, char* from, std::size_t bytes, Handle stream) {
  return enqueue(stream,
                 [=](int device) { std::memcpy(checked(to, bytes, device), checked(from, bytes, device), bytes); });
}

int cuMemsetD8Async(char* to, unsigned char byte, std::size_t bytes, Handle stream) {
  return enqueue(stream, [=](int device) { std::memset(checked(to, bytes, device), byte, bytes); });
}

int cuStreamCreate(Handle* stream, unsigned /*flags*/) {
  return in_context([&] { world.streams.push_back(create<Stream>(stream)); });
}

int cuStreamDestroy_v2(Handle stream) { return destroy<Stream>(stream); }

int cuStreamGetCtx(Handle stream, Handle* context) {
  return call([&] { *context = find<Stream>(stream, true)->device + 1; });
}

int cuStreamQuery(Handle stream) {
  return in_context([&] {
    if (!find<Stream>(stream)->queued.empty()) throw Result{kNotReady};
  });
}

int cuStreamSynchronize(Handle stream) {
  return in_context([&] { run(*find<Stream>(stream)); });
}

int cuStreamWaitEvent(Handle stream, Handle handle, unsigned /*flags*/) {
  return in_context(
      [&] { enqueue(stream, [event = *find<Event>(handle, true)](int) { run(*event.stream, event.count); }); });
}

int cuEventCreate(Handle* event, unsigned flags) {
  return in_context([&] { create<Event>(event)->timed = (flags & 2) == 0; });
}

int cuEventDestroy_v2(Handle event) { return destroy<Event>(event); }

// Each event happens a millisecond after the one before.
int cuEventRecord(Handle handle, Handle stream) {
  return in_context([&] {
    ++world.state.events_recorded;
    const auto event = find<Event>(handle);
    event->stream = find<Stream>(stream);
    event->time = std::make_shared<float>();
    enqueue(stream, [time = event->time](int) { *time = ++world.clock; });
    event->count = event->stream->completed + event->stream->queued.size();
  });
}

int cuEventQuery(Handle event) {
  return in_context([&] {
    if (*find<Event>(event)->time == 0) throw Result{kNotReady};
  });
}

int cuEventSynchronize(Handle event) {
  return in_context([&] { run(*find<Event>(event)->stream, find<Event>(event)->count); });
}

int cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return in_context([&] {
    for (const Handle event : {start, end}) {
      require(find<Event>(event)->timed && *find<Event>(event)->time != 0, "only a finished, timed event has a time");
    }
    *milliseconds = *find<Event>(end)->time - *find<Event>(start)->time;
  });
}

int cuModuleLoadDataEx(Handle* handle, const char* ptx, unsigned count, const int* options, void** values) {
  return in_context([&] {
    require(count == 2 && options[0] == 5 && options[1] == 6, "the options are an error log and its size");
    if (world.state.refuse_ptx) {
      std::snprintf(static_cast<char*>(values[0]), reinterpret_cast<std::size_t>(values[1]), "the assembler's log");
      throw Result{kInvalidPtx};
    }
    const auto module = create<Module>(handle);
    module->ptx = ptx;
    module->parameter_sizes = parameter_sizes(ptx);
  });
}

int cuModuleUnload(Handle module) { return destroy<Module>(module); }

int cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return in_context([&] {
    require(find<Module>(module)->ptx.find(std::string(".entry ") + name + "(") != std::string::npos, "no such entry");
    *function = module;
  });
}

int cuFuncGetAttribute(int* value, int attribute, Handle function) {
  return in_context([&] {
    find<Module>(function);
    *value = std::map<int, int>{{0, world.state.max_threads}, {1, 0}}.at(attribute);
  });
}

int cuFuncSetAttribute(Handle function, int attribute, int value) {
  return in_context([&] {
    require(attribute == 8 && std::cmp_less_equal(value, kMaxSharedMemory), "the device's shared memory");
    find<Module>(function)->max_shared_bytes = value;
  });
}

int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream, void** parameters,
                   void** extra) {
  return in_context([&] {
    const NodeParameters call{function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters,
                              extra};
    enqueue(stream, std::bind_front(run_kernel, capture(call)));
  });
}

int cuGraphCreate(Handle* graph, unsigned /*flags*/) {
  return in_context([&] { create<Graph>(graph); });
}

int cuGraphDestroy(Handle graph) { return destroy<Graph>(graph); }

int cuGraphAddKernelNode(Handle* node, Handle graph, const Handle* after, std::size_t count,
                         const NodeParameters* call) {
  return in_context([&] {
    std::vector<Node>& nodes = find<Graph>(graph)->nodes;
    require(count == 0 || (count == 1 && *after == nodes.size()), "a node follows the one before it");
    nodes.push_back(capture(*call));
    nodes.back().has_edge = count == 1 || nodes.size() == 1;
    *node = nodes.size();
  });
}

int cuGraphAddDependencies_v2(Handle graph, const Handle* from, const Handle* to, const void* edge, std::size_t count) {
  return in_context([&] {
    Node& node = find<Graph>(graph)->nodes.at(*to - 1);
    require(count == 1 && *from + 1 == *to && !std::exchange(node.has_edge, true), "a node follows the one before it");
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, edge, sizeof(bytes));
    require(bytes == 0x010001, "an edge of the programmatic type leaves from the programmatic port");
    node.launch.starts_early = true;
  });
}

int cuGraphInstantiateWithFlags(Handle* handle, Handle graph, unsigned long long /*flags*/) {
  return in_context([&] {
    ++world.state.graphs_instantiated;
    const auto executable = create<Graph>(handle);
    executable->nodes = find<Graph>(graph)->nodes;
    executable->source = graph;
    for (const Node& node : executable->nodes) require(node.has_edge, "a node follows the one before it");
  });
}

int cuGraphExecKernelNodeSetParams(Handle executable, Handle node, const NodeParameters* call) {
  return in_context([&] {
    find<Module>(find<Graph>(find<Graph>(executable)->source)->nodes.at(node - 1).function);
    Node& held = find<Graph>(executable)->nodes.at(node - 1);
    const bool starts_early = held.launch.starts_early;
    held = capture(*call);
    held.launch.starts_early = starts_early;
  });
}

int cuGraphExecDestroy(Handle executable) { return destroy<Graph>(executable); }

int cuGraphLaunch(Handle executable, Handle stream) {
  return in_context([&] {
    for (const Node& node : find<Graph>(executable)->nodes) enqueue(stream, std::bind_front(run_kernel, node));
  });
}

}  // extern "C"
}  // namespace cuda_double
