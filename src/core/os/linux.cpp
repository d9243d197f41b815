#include "core/arithmetic.h"
#include "core/os/os.h"

#include <metalloid/error.hpp>

#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <span>

// The linker defines it as this library's own ELF header.
// NOLINTNEXTLINE(clang-diagnostic-reserved-*)
extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

namespace metalloid::os {
namespace {

/// Room for the 8,192 cores that Linux can be built for.
struct CoreSet {
  CoreSet() { sched_getaffinity(getpid(), sizeof(sets), sets.data()); }
  std::array<cpu_set_t, 8> sets = {};
};

const CoreSet& process_cores() {
  static const CoreSet cores;
  return cores;
}

}  // namespace

unsigned core_count() {
  const CoreSet& cores = process_cores();
  return std::max(1, CPU_COUNT_S(sizeof(cores.sets), cores.sets.data()));
}

void set_up_thread(const char* name) {
  pthread_setname_np(pthread_self(), name);
  sched_setaffinity(0, sizeof(CoreSet::sets), process_cores().sets.data());
}

int current_core() { return sched_getcpu(); }

void leave_core(int core) {
  if (core < 0 || core != current_core()) return;
  CoreSet others = process_cores();
  CPU_CLR_S(core, sizeof(others.sets), others.sets.data());
  sched_setaffinity(0, sizeof(others.sets), others.sets.data());
  sched_setaffinity(0, sizeof(others.sets), process_cores().sets.data());
}

std::uint64_t thread_id() { return static_cast<std::uint64_t>(syscall(SYS_gettid)); }

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

std::size_t memory_capacity() {
  const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  std::size_t limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(physical, limit) : physical;
}

void prefer_huge_pages(void* start, std::size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

std::string linker_id() {
  const char* base = reinterpret_cast<const char*>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(base + __ehdr_start.e_phoff), __ehdr_start.e_phnum);
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const std::string_view notes(base + segment.p_vaddr, segment.p_memsz);
    const std::size_t alignment = segment.p_align == 8 ? 8 : 4;
    for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes.size();) {
      ElfW(Nhdr) note;
      std::memcpy(&note, &notes[at], sizeof(note));
      const std::size_t contents = round_up(at + sizeof(note) + note.n_namesz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID && notes.substr(at + sizeof(note), 3) == "GNU") {
        return std::string(notes.substr(contents, note.n_descsz));
      }
      at = round_up(contents + note.n_descsz, alignment);
    }
  }
  throw InternalError("libmetalloid was linked without --build-id, which its cache needs");
}

}  // namespace metalloid::os
