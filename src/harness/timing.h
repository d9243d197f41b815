// How the benchmarks and the tuner time a kernel.
#pragma once

#include <metalloid/stream.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <vector>

namespace metalloid {

/// Arrays of this size are copied so many times and used in turn, so that no cache holds the next copy.
inline std::size_t copies_to_rotate(std::size_t bytes) {
  constexpr std::size_t kRotationBytes = std::size_t{256} << 20U;
  constexpr std::size_t kMaxCopies = 512;
  return std::clamp<std::size_t>(1 + ((kRotationBytes - 1) / std::max<std::size_t>(bytes, 1)), 2, kMaxCopies);
}

/// The quartiles of some samples.
struct Summary {
  double low = 0;
  double median = 0;
  double high = 0;
};

inline Summary summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const std::size_t quarter = samples.size() / 4;
  return {samples[quarter], samples[samples.size() / 2], samples[samples.size() - 1 - quarter]};
}

/// The seconds that `action` takes on the host's clock.
inline double wall_seconds(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The seconds that the device spends on what `work` queues. What `lead` queues is not timed: it keeps the device busy
/// while the host submits the rest.
inline double device_seconds(const Stream& stream, const std::function<void()>& lead,
                             const std::function<void()>& work) {
  lead();
  const Event start = stream.record();
  work();
  return stream.record().since(start).count();
}

}  // namespace metalloid
