// What Linux and macOS do differently. The build picks linux.cpp or macos.cpp; the rest of the library keeps to POSIX.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace metalloid::os {

/// The number of cores that this process may run on.
unsigned core_count();

/// Names the calling thread, and lets it run on all of those cores.
void set_up_thread(const char* name);

/// The core that runs the calling thread, or -1 where the system does not tell.
int current_core();
/// Moves the calling thread to another of the process's cores, if it is on this one. It stays free to move again.
void leave_core(int core);

/// The number that debuggers and profilers show for the calling thread.
std::uint64_t thread_id();
bool is_main_thread();

std::string processor_name();

/// Physical memory, or the container's limit if that is lower.
std::size_t memory_capacity();

/// A hint about a mapping.
void prefer_huge_pages(void* start, std::size_t bytes);

/// The linker's hash of this library.
std::string linker_id();

}  // namespace metalloid::os
