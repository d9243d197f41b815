// A double of NVIDIA's driver, with three GPUs: sm_90, sm_80 and sm_70. It runs no kernel, but records each launch,
// and notes every call that a real driver would refuse or that could corrupt memory. Its GPUs are as slow as can be:
// queued work runs only when something waits for it.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace cuda_double {

inline constexpr std::size_t kMemory = std::size_t{64} << 20;
inline constexpr std::size_t kMaxSharedMemory = 227 << 10;

struct Launch {
  int device = 0;
  std::string ptx;
  std::array<unsigned, 3> grid = {};
  unsigned block = 0;
  unsigned shared_bytes = 0;
  /// Sized as the PTX declares them.
  std::vector<std::string> parameters;
  /// Whether its edge in a graph lets it start before the launch before it has ended.
  bool starts_early = false;
};

struct State {
  // A test sets these.
  int init_result = 0;
  int max_threads = 1024;
  bool refuse_ptx = false;
  bool fault_next_kernel = false;
  /// If set, it does the work of each launch, on memory that the host can reach.
  std::function<void(const Launch&)> kernel;

  /// Those that have run.
  std::vector<Launch> launches;
  std::vector<std::string> violations;
  int contexts_retained = 0;
  int context_switches = 0;
  int events_recorded = 0;
  int graphs_instantiated = 0;
  bool initialised = false;
};

State& state();
/// Whether this thread is inside a call to the driver.
bool is_inside();
/// Allocations, modules, graphs, events and streams.
std::size_t live_handles();
/// Runs all queued work.
void run_everything();

/// The device of this thread's context, or -1.
int current_device();
void set_current_device(int device);
/// Host memory that copies read when they run, not when they are queued.
void* allocate_pinned(std::size_t bytes);

}  // namespace cuda_double
