#include "tune/stopwatch.h"

#include "core/arithmetic.h"
#include "harness/timing.h"

#include <algorithm>
#include <cmath>

namespace metalloid::tune {
namespace {

/// A sample of the fastest candidate lasts about this long, so that the clock's step is a small part of it.
constexpr double kGraphSeconds = 0.8e-3;
constexpr double kLaunchSeconds = 0.2e-3;
constexpr double kMaxLaunches = 32;
/// A candidate whose graph would pass one of these is launched without one.
constexpr double kMaxGraphSeconds = 25e-3;
constexpr std::size_t kMaxGraphScratch = std::size_t{64} << 20;
constexpr std::size_t kAlignment = 256;

}  // namespace

Stopwatch::Stopwatch(const std::vector<Array>& arrays, const Inputs& inputs, const Device& device, double fastest)
    : arrays_(&arrays), inputs_(&inputs), stream_(device.stream()), on_cpu_(device.info().backend == "cpu") {
  std::size_t bytes = 0;
  for (const Array& array : arrays) {
    bytes += round_up(array.bytes(), kAlignment);
    has_in_place_ = has_in_place_ || (array.is_input && array.is_output);
  }
  copies_.resize(copies_to_rotate(bytes));
  const Buffer memory = device.allocate((bytes * copies_.size()) + kAlignment);
  std::size_t offset = 0;
  for (Buffers& copy : copies_) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      copy.push_back(memory.slice(offset, arrays[i].bytes()));
      offset += round_up(arrays[i].bytes(), kAlignment);
      if (arrays[i].is_input) {
        stream_.copy(copy[i], inputs.at(i).buffer().slice(0, copy[i].size()));
      } else {
        stream_.fill(copy[i], 0);
      }
    }
  }
  stream_.synchronize();
  fastest = std::max(fastest, 1e-6);
  const double laps = has_in_place_ ? 1 : std::ceil(kGraphSeconds / fastest / static_cast<double>(copies_.size()));
  graph_runs_ = copies_.size() * static_cast<std::size_t>(laps);
  if (on_cpu_) {
    launch_runs_ =
        std::min(copies_.size(), static_cast<std::size_t>(std::clamp(kLaunchSeconds / fastest, 1.0, kMaxLaunches)));
  }
}

const Buffers& Stopwatch::next_copy() { return copies_[turn_++ % copies_.size()]; }

void Stopwatch::restore(std::size_t count) const {
  for (std::size_t turn = turn_ - count; turn < turn_ && has_in_place_; ++turn) {
    const Buffers& copy = copies_[turn % copies_.size()];
    for (const auto& [i, input] : *inputs_) {
      if ((*arrays_)[i].is_output) stream_.copy(copy[i], input.buffer().slice(0, copy[i].size()));
    }
  }
}

double Stopwatch::time_graph(Entrant& entrant) {
  if (!entrant.graph) {
    entrant.graph.emplace(stream_.device());
    for (std::size_t i = 0; i < graph_runs_; ++i) entrant.runner.encode(*entrant.graph, copies_[i % copies_.size()]);
  }
  turn_ = copies_.size();
  const auto lead = [&] {
    stream_.replay(*entrant.graph);
    restore(copies_.size());
  };
  const double seconds = device_seconds(stream_, lead, [&] { stream_.replay(*entrant.graph); });
  restore(copies_.size());
  return seconds / static_cast<double>(graph_runs_);
}

double Stopwatch::time_launches(const Entrant& entrant) {
  const auto launch = [&](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) entrant.runner.encode(stream_, next_copy());
  };
  const std::size_t lead = on_cpu_ ? 0 : 1;
  const double seconds = device_seconds(stream_, [&] { launch(lead); }, [&] { launch(launch_runs_); });
  restore(lead + launch_runs_);
  return seconds / static_cast<double>(launch_runs_);
}

void Stopwatch::sample(Entrant& entrant) {
  if (on_cpu_ && launch_runs_ == 1) {
    // One run serves both clocks.
    const auto run = [&] { entrant.runner.encode(stream_, next_copy()); };
    stream_.synchronize();
    entrant.round_trip_seconds.push_back(
        wall_seconds([&] { entrant.device_seconds.push_back(device_seconds(stream_, [] {}, run)); }));
    restore(1);
    return;
  }
  const bool by_graph = !on_cpu_ && entrant.first_seconds * static_cast<double>(graph_runs_) <= kMaxGraphSeconds &&
                        entrant.runner.scratch_bytes() * graph_runs_ <= kMaxGraphScratch;
  entrant.device_seconds.push_back(by_graph ? time_graph(entrant) : time_launches(entrant));
  stream_.synchronize();
  entrant.round_trip_seconds.push_back(wall_seconds([&] {
    entrant.runner.encode(stream_, next_copy());
    stream_.synchronize();
  }));
  restore(1);
}

}  // namespace metalloid::tune
