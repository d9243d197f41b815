#include "harness/timing.h"
#include "tensor/builtin_kernels.h"
#include "tune/report.h"

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>

namespace metalloid::tune {
namespace {

constexpr std::size_t kRounds = 16;
// These three are the kernels' own.
constexpr std::uint32_t kLoads = 16;
constexpr std::uint32_t kChains = 4;
constexpr std::uint32_t kSteps = 2048;

}  // namespace

Json measure_roofs(const Device& device) {
  const bool on_cpu = device.info().backend == "cpu";
  const Stream stream = device.stream();
  const std::array<std::string_view, 1> paths = {"tune/roofs.metal"};
  const std::uint32_t pack = on_cpu ? 1 : 4;
  const Library library =
      device.compile({tensor::builtin_text(paths), paths[0]}, {.defines = {{"PACK", on_cpu ? "float" : "float4"}}});
  const auto fastest = [&](const std::function<Launch(std::size_t round)>& make) {
    double seconds = HUGE_VAL;
    for (std::size_t round = 0; round < kRounds; ++round) {
      const Launch launch = make(round);
      const auto run = [&] { stream.dispatch(launch); };
      const double taken = device_seconds(stream, [&] { on_cpu ? void() : run(); }, run);
      // The first round compiles the kernel.
      if (round > 0) seconds = std::min(seconds, taken);
    }
    return seconds;
  };
  // On the CPU one SIMD group reads straight through its memory.
  const Size3 threadgroup = {on_cpu ? 32U : 256U};
  const Buffer sink = device.allocate(sizeof(float));

  // A CPU is shared with other programs, so it gets short runs, each on memory that it has not just read.
  const Buffer memory = device.allocate(std::size_t{on_cpu ? 512U : 1024U} << 20);
  const std::size_t bytes = on_cpu ? memory.size() / kRounds : memory.size();
  stream.fill(memory, 1);
  const auto readers = static_cast<std::uint32_t>(bytes / (kLoads * pack * sizeof(float)));
  Launch read(library.pipeline("read_all"));
  read.buffer(0, sink).threads({readers}, threadgroup);
  const double reading =
      fastest([&](std::size_t round) { return read.buffer(1, memory.slice(round * bytes % memory.size(), bytes)); });

  const std::uint32_t threads = on_cpu ? device.info().compute_units * 4096 : 1U << 22;
  Launch compute(library.pipeline("multiply_add"));
  compute.buffer(0, sink).value(1, 0.5F).threads({threads}, threadgroup);
  const double computing = fastest([&](std::size_t /*round*/) { return compute; });
  return {{"gb_per_s", static_cast<double>(bytes) / reading / 1e9},
          {"gflop_per_s", 2.0 * kChains * kSteps * threads / computing / 1e9}};
}

}  // namespace metalloid::tune
