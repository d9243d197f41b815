// A small user of the library, for tests of what happens across processes and at their start and end.
// Usage: metalloid_runtime_probe DEVICE (run COUNT | abandon | overrun | fork | info)
#include <metalloid/metalloid.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <string>

using namespace metalloid;

namespace {

Source source(int number) {
  return {"kernel void k(device int* out, uint i [[thread_position_in_grid]]) { out[i] = " + std::to_string(number) +
          "; }"};
}

Launch launch_of(const Device& device, int number, const Buffer& out) {
  return Launch(device.compile(source(number)).pipeline("k")).buffer(0, out).threads({64});
}

/// Runs `count` different kernels, and prints how often the compiler ran.
int run(const Device& device, int count) {
  const Buffer out = device.allocate(64 * sizeof(int));
  for (int number = 0; number < count; ++number) {
    device.stream().dispatch(launch_of(device, number, out));
    if (device.stream().read<int>(out) != std::vector(64, number)) return 1;
  }
  const CacheStatistics counts = cache_statistics();
  std::cout << "compiled " << counts.libraries.misses + counts.kernels.misses + counts.code.misses << '\n';
  return 0;
}

/// Writes past the end of a slice, but inside its buffer.
int overrun(const Device& device) {
  device.stream().dispatch(launch_of(device, 0, device.allocate(64 * sizeof(int)).slice(0, sizeof(int))));
  device.stream().synchronize();
  return 0;
}

/// Exits with handles in static storage, kernels queued and compiles under way.
int abandon(const Device& device) {
  static const Stream stream = device.create_stream();
  static const Launch launch = launch_of(device, 0, device.allocate(64 * sizeof(int)));
  static Graph graph(device);
  graph.add(launch);
  for (int number = 1; number < 20; ++number) device.compile_async(source(number));
  for (int i = 0; i < 500; ++i) stream.replay(graph);
  return 0;
}

/// Builds a library before a fork, and in the child, which has none of the compiler's threads.
int build_after_fork() {
  LibraryBuilder().add(source(1));
  if (fork() == 0) {
    alarm(120);
    LibraryBuilder().add(source(2));
    _exit(0);
  }
  int status = 0;
  wait(&status);
  return status == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.at(2) == "fork") return build_after_fork();
  const Device device = Device::open(words.at(1));
  if (words.at(2) == "run") return run(device, std::stoi(words.at(3)));
  if (words.at(2) == "overrun") return overrun(device);
  if (words.at(2) == "abandon") return abandon(device);
  std::cout << "units " << device.info().compute_units << "\ncache " << cache_settings().directory.string() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
