#include "tune/host_arrays.h"

#include "core/arithmetic.h"
#include "core/os/os.h"
#include "core/threads.h"

#include <metalloid/tensor_files.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <limits>
#include <mutex>
#include <numeric>

namespace metalloid::tune {
namespace {

/// Elements that a thread takes at once, and that it converts at once.
constexpr std::size_t kChunk = std::size_t{1} << 18;
constexpr std::size_t kBlock = 1024;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Block = std::array<double, kBlock>;

/// The value of each bit pattern of a 16-bit type.
std::vector<float> all_values(DType dtype) {
  std::vector<float> values(std::size_t{1} << 16);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto bits = static_cast<std::uint16_t>(i);
    values[i] = Scalar(dtype, std::as_bytes(std::span(&bits, 1))).as<float>();
  }
  return values;
}

template <typename T>
void widen(const std::byte* from, std::span<double> to, const float* table = nullptr) {
  for (std::size_t i = 0; i < to.size(); ++i) {
    T value;
    std::memcpy(&value, from + (i * sizeof(T)), sizeof(T));
    to[i] = table != nullptr ? table[static_cast<std::size_t>(value)] : static_cast<double>(value);
  }
}

void load(const HostArray& array, std::size_t first, std::span<double> to) {
  const std::byte* from = array.bytes.data() + (first * size_of(array.dtype));
  if (array.dtype == DType::float16) {
    static const std::vector<float> kHalves = all_values(DType::float16);
    widen<std::uint16_t>(from, to, kHalves.data());
  } else if (array.dtype == DType::bfloat16) {
    static const std::vector<float> kBrainFloats = all_values(DType::bfloat16);
    widen<std::uint16_t>(from, to, kBrainFloats.data());
  } else if (array.dtype == DType::float32) {
    widen<float>(from, to);
  } else if (array.dtype == DType::float64) {
    widen<double>(from, to);
  } else if (array.dtype == DType::int64) {
    widen<std::int64_t>(from, to);
  } else {
    const std::size_t size = size_of(array.dtype);
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = Scalar(array.dtype, {from + (i * size), size}).as<double>();
  }
}

/// Calls `body` with the chunk, the first element and the length of each block of `size` elements.
template <typename Body>
void for_each_block(std::size_t size, const Body& body) {
  for_each_in_parallel(divide_up(size, kChunk), [&](std::size_t chunk) {
    const std::size_t end = std::min(size, (chunk + 1) * kChunk);
    for (std::size_t first = chunk * kChunk; first < end; first += kBlock)
      body(chunk, first, std::min(kBlock, end - first));
  });
}

/// In [0, 1), by SplitMix64.
double uniform(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t bits = seed + ((index + 1) * 0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

template <typename T>
Tensor random_tensor(const Array& array, const Device& device) {
  std::uint64_t seed = 0;
  for (const char c : array.name) seed = (seed + static_cast<unsigned char>(c)) * 0x100000001b3;
  std::vector<T> values(array.size());
  const double width = array.high - array.low + (std::is_integral_v<T> ? 1 : 0);
  for_each_block(values.size(), [&](std::size_t /*chunk*/, std::size_t first, std::size_t count) {
    for (std::size_t i = first; i < first + count; ++i) {
      const double value = array.low + (width * uniform(seed, i));
      values[i] = static_cast<T>(std::is_integral_v<T> ? std::floor(value) : value);
    }
  });
  return Tensor::from_vector(values, array.layout.shape, device).astype(array.layout.dtype);
}

/// Two units in the last place for the 16-bit types. The wider ones allow for long sums in their own precision.
double usual_tolerance(DType dtype) {
  if (dtype == DType::float16) return 2e-3;
  if (dtype == DType::bfloat16) return 1.6e-2;
  if (dtype == DType::float32) return 1e-4;
  return dtype == DType::float64 ? 1e-10 : 0;
}

struct Tally {
  double absolute_error = 0;
  double relative_error = 0;
  std::size_t wrong = 0;
  std::size_t unwritten = 0;
  std::size_t first_wrong = SIZE_MAX;
};

}  // namespace

void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& body,
                          const std::function<void(std::size_t)>& finished) {
  if (count == 1 && !finished) {
    body(0);
    return;
  }
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    std::size_t next = 0;
    std::size_t done = 0;
  };
  const auto shared = std::make_shared<Shared>();
  for (std::size_t left = std::min<std::size_t>(count, os::core_count()); left > 0; --left) {
    start_thread("metalloid-tune", [shared, count, &body] {
      std::unique_lock lock(shared->mutex);
      while (shared->next < count) {
        const std::size_t index = shared->next++;
        lock.unlock();
        body(index);
        lock.lock();
        ++shared->done;
        shared->changed.notify_one();
      }
    });
  }
  // The threads use `body` until they are done, whatever `finished` throws.
  std::exception_ptr error;
  for (std::size_t seen = 0; seen < count;) {
    std::unique_lock lock(shared->mutex);
    shared->changed.wait(lock, [&] { return shared->done > seen; });
    seen = shared->done;
    lock.unlock();
    try {
      if (finished && !error) finished(seen);
    } catch (...) {
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

void HostArray::read(const Tensor& tensor) {
  dtype = tensor.dtype();
  bytes.resize(tensor.nbytes());
  tensor.read(bytes);
}

Tensor make_input(const Array& array, const Device& device) {
  if (!array.file.empty()) return load_npy(array.file, device).contiguous();
  if (array.layout.dtype == DType::float64) return random_tensor<double>(array, device);
  return is_real(array.layout.dtype) ? random_tensor<float>(array, device) : random_tensor<std::int64_t>(array, device);
}

Expected::Expected(HostArray values) : values(std::move(values)) {
  const std::size_t size = this->values.size();
  std::vector<double> squares(divide_up(size, kChunk));
  for_each_block(size, [&](std::size_t chunk, std::size_t first, std::size_t count) {
    Block block;
    load(this->values, first, {block.data(), count});
    double sum = 0;
    for (std::size_t i = 0; i < count; ++i) sum += std::isfinite(block[i]) ? block[i] * block[i] : 0;
    squares[chunk] += sum;
  });
  magnitude =
      std::sqrt(std::reduce(squares.begin(), squares.end()) / static_cast<double>(std::max<std::size_t>(size, 1)));
}

Comparison compare(const std::string& name, const HostArray& found, const Expected& expected, Tolerance tolerance,
                   std::uint8_t poison) {
  const double relative = tolerance.relative.value_or(usual_tolerance(found.dtype));
  // A sum's error follows the size of its terms, however near to zero they cancel. Halves have no finer step than
  // 2^-24.
  const double finest_step = found.dtype == DType::float16 && relative > 0 ? 0x1p-24 : 0;
  const double absolute = tolerance.absolute.value_or((relative * expected.magnitude) + finest_step);
  const double least_divisor = std::max(expected.magnitude / 100, std::numeric_limits<double>::min());
  const std::size_t width = size_of(found.dtype);
  // A double cannot tell all 64-bit integers apart.
  const bool by_bits =
      found.dtype == expected.values.dtype && width == 8 && !is_real(found.dtype) && absolute + relative == 0;
  const std::vector<std::byte> poisoned(width, std::byte{poison});

  std::vector<Tally> tallies(divide_up(found.size(), kChunk));
  for_each_block(found.size(), [&](std::size_t chunk, std::size_t first, std::size_t count) {
    Block ours;
    Block theirs;
    load(found, first, {ours.data(), count});
    load(expected.values, first, {theirs.data(), count});
    Tally tally = tallies[chunk];
    for (std::size_t i = 0; i < count; ++i) {
      const std::byte* bits = &found.bytes[(first + i) * width];
      const auto is_unwritten = [&] { return std::memcmp(bits, poisoned.data(), width) == 0; };
      const double size = std::abs(theirs[i]);
      double error = std::abs(ours[i] - theirs[i]);
      if (!(error < kInfinity)) {
        if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]) && !is_unwritten())) continue;
        error = kInfinity;
      }
      if (by_bits && std::memcmp(bits, &expected.values.bytes[(first + i) * width], width) != 0)
        error = std::max(error, 1.0);
      const double divisor = std::isfinite(size) ? std::max(size, least_divisor) : 1;
      tally.absolute_error = std::max(tally.absolute_error, error);
      if (error > tally.relative_error * divisor) tally.relative_error = error / divisor;
      if (error <= absolute + (relative * size) && error < kInfinity) continue;
      ++tally.wrong;
      tally.unwritten += is_unwritten() ? 1 : 0;
      tally.first_wrong = std::min(tally.first_wrong, first + i);
    }
    tallies[chunk] = tally;
  });

  Tally all;
  for (const Tally& each : tallies) {
    all = {std::max(all.absolute_error, each.absolute_error), std::max(all.relative_error, each.relative_error),
           all.wrong + each.wrong, all.unwritten + each.unwritten, std::min(all.first_wrong, each.first_wrong)};
  }
  Comparison comparison = {all.absolute_error, all.relative_error, ""};
  if (all.wrong == 0) return comparison;
  double ours = 0;
  double theirs = 0;
  load(found, all.first_wrong, {&ours, 1});
  load(expected.values, all.first_wrong, {&theirs, 1});
  comparison.fault =
      all.unwritten == all.wrong
          ? fmt::format("{} of the {} elements of {} were never written, or only added to; the first is [{}]",
                        all.wrong, found.size(), name, all.first_wrong)
          : fmt::format("{} of the {} elements of {} are off: [{}] is {:.7g}, and should be {:.7g}", all.wrong,
                        found.size(), name, all.first_wrong, ours, theirs);
  return comparison;
}

}  // namespace metalloid::tune
