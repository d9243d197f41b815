#include "harness/guarded_buffers.h"

#include "core/arithmetic.h"
#include "harness/refuse.h"
#include "harness/values.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <utility>

namespace metalloid {
namespace {

constexpr std::size_t kGuardSize = std::size_t{64} << 20;
constexpr std::size_t kGpuMargin = std::size_t{64} << 10;
/// That of `long4`. A kernel may cast any buffer to any vector type.
constexpr std::size_t kVectorAlignment = 32;

// A signal handler has no other way to its data.
std::atomic<const GuardedBuffers*> explained_buffers;

Buffer map_between_guards(const Device& device, std::size_t size, const std::string& name) {
  const std::size_t length = size + (2 * kGuardSize);
  const auto refuse_memory = [&] {
    return OutOfMemoryError(fmt::format("out of memory: cannot allocate {} bytes for {}", size, name));
  };
  void* const mapping = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw refuse_memory();
  std::shared_ptr<void> owner(mapping, [length](void* address) { munmap(address, length); });
  void* const start = static_cast<std::byte*>(mapping) + kGuardSize;
  if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0) throw refuse_memory();
  return device.wrap_buffer(start, size, std::move(owner));
}

}  // namespace

GuardedBuffers::GuardedBuffers(Device device, std::string kernel)
    : device_(std::move(device)), kernel_(std::move(kernel)) {}

GuardedBuffers::~GuardedBuffers() { explained_buffers = nullptr; }

Buffer GuardedBuffers::allocate(const ArgumentInfo& argument, std::size_t size, std::size_t slack) {
  const Stream stream = device_.stream();
  const std::size_t aligned = round_up(size, std::max(kVectorAlignment, argument.type.alignment));
  if (device_.info().backend == "cpu") {
    // Slack aside, the buffer ends as near to the guard as its alignment allows.
    const std::size_t pages = round_up(aligned + (2 * slack) + 1, static_cast<std::size_t>(getpagesize()));
    entries_.push_back({&argument, map_between_guards(device_, pages, argument.name), pages - aligned - slack, size});
  } else {
    entries_.push_back({&argument, device_.allocate(aligned + (2 * kGpuMargin)), kGpuMargin, size});
    stream.fill(entries_.back().whole, 0);
  }
  const Entry& entry = entries_.back();
  const std::size_t end = entry.start + size;
  stream.write(entry.whole, margin(entry, 0, entry.start));
  stream.write(entry.whole.slice(end), margin(entry, end, entry.whole.size()));
  return entry.whole.slice(entry.start, size);
}

/// Margins hold signalling NaNs, different for each buffer: reading one spoils the result for all to see, and
/// neither arithmetic nor a copy from another margin writes the same bits back.
std::vector<std::byte> GuardedBuffers::margin(const Entry& entry, std::size_t from, std::size_t to) const {
  const auto low = static_cast<std::byte>(0x81 + (&entry - entries_.data()));
  const auto high = static_cast<std::byte>(innermost(entry.argument->type).dtype == DType::float16 ? 0x7c : 0x7f);
  std::vector<std::byte> bytes(to - from, high);
  for (std::size_t i = from % 2; i < bytes.size(); i += 2) bytes[i] = low;
  return bytes;
}

template <typename Output>
Output GuardedBuffers::describe(Output output, const char* access, const Entry& entry, std::ptrdiff_t offset) const {
  const ArgumentInfo& argument = *entry.argument;
  const auto element_size = static_cast<std::ptrdiff_t>(std::max<std::size_t>(argument.type.size, 1));
  const std::ptrdiff_t index = (offset < 0 ? offset - element_size + 1 : offset) / element_size;
  return fmt::format_to(output, "kernel '{}' {} out of bounds, at {}[{}]: the buffer holds {} of {} ({} bytes)",
                        kernel_, access, argument.name, index, static_cast<std::ptrdiff_t>(entry.size) / element_size,
                        argument.type.name, entry.size);
}

void GuardedBuffers::check_margins() const {
  for (const Entry& entry : entries_) {
    const auto check = [&](std::size_t from, std::size_t to) {
      const std::vector<std::byte> found = device_.stream().read<std::byte>(entry.whole.slice(from, to - from));
      const auto changed = std::ranges::mismatch(found, margin(entry, from, to)).in1;
      if (changed == found.end()) return;
      const auto offset = (changed - found.begin()) + static_cast<std::ptrdiff_t>(from - entry.start);
      std::string message;
      describe(std::back_inserter(message), "wrote", entry, offset);
      throw Error(message);
    };
    check(entry.start + entry.size, entry.whole.size());
    check(0, entry.start);
  }
}

void GuardedBuffers::explain_fault(const void* address) const {
  for (const Entry& entry : entries_) {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(entry.whole.address());
    if (offset + kGuardSize >= entry.whole.size() + (2 * kGuardSize)) continue;
    // Only the first thread to fault speaks. Its message needs no allocation unless the names are very long.
    static std::atomic_flag speaking;
    while (speaking.test_and_set()) pause();
    fmt::basic_memory_buffer<char, 2048> message;
    auto output = fmt::format_to(std::back_inserter(message), "metalloid: error: ");
    describe(output, "crashed by reading or writing", entry, static_cast<std::ptrdiff_t>(offset - entry.start));
    message.push_back('\n');
    std::ignore = write(STDERR_FILENO, message.data(), message.size());
    _exit(EXIT_FAILURE);
  }
}

void GuardedBuffers::explain_faults() const {
  if (device_.info().backend != "cpu") return;
  explained_buffers = this;
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* info, void* /*context*/) {
    if (const GuardedBuffers* buffers = explained_buffers) buffers->explain_fault(info->si_addr);
    // No buffer is near. The access is tried again, and now ends the process.
    std::ignore = std::signal(signal, SIG_DFL);
  };
  sigaction(SIGSEGV, &action, nullptr);
  sigaction(SIGBUS, &action, nullptr);  // What a guard page raises on macOS.
}

}  // namespace metalloid
