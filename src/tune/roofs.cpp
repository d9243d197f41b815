#include "harness/timing.h"
#include "tensor/builtin_kernels.h"
#include "tune/report.h"

#include <nlohmann/json.hpp>

#include <array>

namespace metalloid::tune {
namespace {

constexpr int kRounds = 5;
constexpr std::uint32_t kThreadgroup = 256;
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
  const auto fastest = [&](const Launch& launch) {
    const auto run = [&] { stream.dispatch(launch); };
    double seconds = device_seconds(stream, run, run);
    for (int round = 1; round < kRounds; ++round) seconds = std::min(seconds, device_seconds(stream, run, run));
    return seconds;
  };

  const Buffer sink = device.allocate(sizeof(float));
  const Buffer memory = device.allocate(std::size_t{on_cpu ? 256U : 1024U} << 20);
  stream.fill(memory, 1);
  const auto readers = static_cast<std::uint32_t>(memory.size() / (kLoads * pack * sizeof(float)));
  const double reading = fastest(
      Launch(library.pipeline("read_all")).buffer(0, sink).buffer(1, memory).threads({readers}, Size3{kThreadgroup}));

  const std::uint32_t threads = on_cpu ? device.info().compute_units * 8192 : 1U << 22;
  const double computing = fastest(
      Launch(library.pipeline("multiply_add")).buffer(0, sink).value(1, 0.5F).threads({threads}, Size3{kThreadgroup}));
  return {{"gb_per_s", static_cast<double>(memory.size()) / reading / 1e9},
          {"gflop_per_s", 2.0 * kChains * kSteps * threads / computing / 1e9}};
}

}  // namespace metalloid::tune
