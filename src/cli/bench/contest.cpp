#include "cli/bench/contest.h"

#include "cli/bench/sources.h"

#include <algorithm>
#include <cstdint>
#include <memory>

namespace metalloid::bench {
namespace {

constexpr int kGpuRounds = 15;
constexpr int kCpuRounds = 9;

/// NaN as a float or a half, and an impossible count.
constexpr std::uint8_t kPoison = 0xff;
/// Poisoned bytes after the output, which must stay so.
constexpr std::size_t kGuardBytes = 256;

Arrays allocate(const Problem& problem, const Device& device) {
  Arrays arrays;
  for (const auto& input : problem.inputs) arrays.push_back(device.allocate(input.size()));
  arrays.push_back(device.allocate(problem.output_bytes() + kGuardBytes));
  if (problem.scratch_bytes != 0) arrays.push_back(device.allocate(problem.scratch_bytes));
  return arrays;
}

void poison(const Problem& problem, const Stream& stream, const Arrays& arrays) {
  for (std::size_t i = problem.inputs.size(); i < arrays.size(); ++i) stream.fill(arrays[i], kPoison);
}

std::vector<Arrays> rotating_copies(const Problem& problem, const Stream& stream) {
  const std::size_t count = copies_to_rotate(problem.input_bytes());
  std::vector<Arrays> copies{upload(problem, stream)};
  while (copies.size() < count) {
    const Arrays arrays = allocate(problem, stream.device());
    for (std::size_t i = 0; i < arrays.size(); ++i) stream.copy(arrays[i], copies.front()[i]);
    copies.push_back(arrays);
  }
  return copies;
}

/// Checks the very work that will be timed, by the last copy that it writes.
void verify(const Problem& problem, const Contender& contender, const Stream& stream, const Run& run,
            const Arrays& last) {
  poison(problem, stream, last);
  stream.synchronize();
  run();
  check_arrays(problem, contender, stream, last);
}

/// A sample is one graph replay over all the copies, between two events.
std::function<double()> gpu_sampler(const Problem& problem, const Contender& contender, const Stream& stream,
                                    std::span<const Arrays> copies) {
  const Run run = contender.record(problem, stream, copies);
  verify(problem, contender, stream, run, copies.back());
  return [run, stream, count = static_cast<double>(copies.size())] { return device_seconds(stream, run, run) / count; };
}

/// A sample is one solution, on the copy that `turn`, which all contenders share, has left alone for longest.
std::function<double()> cpu_sampler(const Problem& problem, const Contender& contender, const Stream& stream,
                                    std::span<const Arrays> copies, std::size_t& turn) {
  std::vector<Run> runs;
  for (const Arrays& arrays : copies) runs.push_back(contender.record(problem, stream, {&arrays, 1}));
  verify(problem, contender, stream, runs.back(), copies.back());
  return [runs, stream, &turn] {
    return wall_seconds([&] {
      runs[turn++ % runs.size()]();
      stream.synchronize();
    });
  };
}

}  // namespace

Contender metalloid_contender() {
  return {"Metalloid", [](const Problem& problem, const Stream& stream, std::span<const Arrays> copies) -> Run {
            const Library library = compile_kernels(stream.device(), problem.file);
            auto graph = std::make_shared<Graph>(stream.device());
            for (const Arrays& arrays : copies) {
              for (const Step& step : problem.steps) graph->add(make_launch(library, step, arrays));
            }
            return [stream, graph] { stream.replay(*graph); };
          }};
}

Library compile_kernels(const Device& device, const std::string& file) {
  return device.compile({.text = source_text(file), .path = file});
}

Launch make_launch(const Library& library, const Step& step, const Arrays& arrays) {
  Launch launch(library.pipeline(step.kernel, step.constants));
  int slot = 0;
  for (const std::size_t array : step.arrays) launch.buffer(slot++, arrays[array]);
  for (const std::uint32_t value : step.values) launch.value(slot++, value);
  launch.threadgroups(step.groups, step.threadgroup);
  return launch;
}

Arrays upload(const Problem& problem, const Stream& stream) {
  Arrays arrays = allocate(problem, stream.device());
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) stream.write(arrays[i], problem.inputs[i]);
  poison(problem, stream, arrays);
  stream.synchronize();
  return arrays;
}

void check_arrays(const Problem& problem, const Contender& contender, const Stream& stream, const Arrays& arrays) {
  const auto output = stream.read<std::byte>(arrays[problem.inputs.size()]);
  Tolerance tolerance = problem.tolerance;
  tolerance.absolute += contender.extra_absolute_tolerance;
  check_output(problem, tolerance, output, contender.name);
  if (std::ranges::count(std::span(output).last(kGuardBytes), std::byte{kPoison}) != kGuardBytes) {
    throw Error(contender.name + " wrote past the end of its output");
  }
}

std::vector<Summary> interleave(std::span<const std::function<double()>> samplers, int rounds) {
  std::vector<std::vector<double>> samples(samplers.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < samplers.size(); ++i) samples[i].push_back(samplers[i]());
  }
  std::vector<Summary> summaries(samples.size());
  std::ranges::transform(samples, summaries.begin(), summarize);
  return summaries;
}

std::vector<Summary> time_contenders(const Problem& problem, const Stream& stream,
                                     std::span<const Contender> contenders) {
  const bool on_cpu = stream.device().info().backend == "cpu";
  const std::vector<Arrays> copies = rotating_copies(problem, stream);
  std::size_t turn = 0;
  std::vector<std::function<double()>> samplers;
  for (const Contender& contender : contenders) {
    samplers.push_back(on_cpu ? cpu_sampler(problem, contender, stream, copies, turn)
                              : gpu_sampler(problem, contender, stream, copies));
  }
  return interleave(samplers, on_cpu ? kCpuRounds : kGpuRounds);
}

}  // namespace metalloid::bench
