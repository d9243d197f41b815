#include "core/os/os.h"

#include <metalloid/error.hpp>

#include <mach-o/ldsyms.h>
#include <mach-o/loader.h>
#include <pthread.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <array>

namespace metalloid::os {

unsigned core_count() {
  static const auto count = static_cast<unsigned>(sysconf(_SC_NPROCESSORS_ONLN));
  return count;
}

void set_up_thread(const char* name) { pthread_setname_np(name); }

int current_core() { return -1; }

void leave_core(int /*core*/) {}

std::uint64_t thread_id() {
  std::uint64_t id = 0;
  pthread_threadid_np(nullptr, &id);
  return id;
}

bool is_main_thread() { return pthread_main_np() != 0; }

std::string processor_name() {
  std::array<char, 256> name = {};
  std::size_t size = name.size() - 1;
  return sysctlbyname("machdep.cpu.brand_string", name.data(), &size, nullptr, 0) == 0 ? name.data() : "CPU";
}

std::size_t memory_capacity() { return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); }

// Apple silicon has pages of one size.
void prefer_huge_pages(void* /*start*/, std::size_t /*bytes*/) {}

std::string linker_id() {
  const char* next = reinterpret_cast<const char*>(&_mh_dylib_header + 1);
  for (std::uint32_t i = 0; i < _mh_dylib_header.ncmds; ++i) {
    const auto* command = reinterpret_cast<const load_command*>(next);
    if (command->cmd == LC_UUID) {
      const auto& uuid = reinterpret_cast<const uuid_command*>(command)->uuid;
      return {std::begin(uuid), std::end(uuid)};
    }
    next += command->cmdsize;
  }
  throw InternalError("libmetalloid was linked without a UUID, which its cache needs");
}

}  // namespace metalloid::os
