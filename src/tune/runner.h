// A candidate, compiled for one device and ready to be given arrays.
#pragma once

#include "tune/problem.h"

#include <metalloid/launch.hpp>

#include <mutex>

namespace metalloid::tune {

/// One for each of a problem's arrays.
using Buffers = std::vector<Buffer>;

/// The candidate is not one that the tuner can call. It is skipped, with this message as the reason.
class Unsuitable : public Error {
 public:
  using Error::Error;
};

/// Keeps pipelines from one shape to the next. Any thread may use it.
class Pipelines {
 public:
  explicit Pipelines(Device device) : device_(std::move(device)) {}

  const Device& device() const { return device_; }
  Pipeline get(const KernelCall& call);

 private:
  Device device_;
  std::mutex mutex_;
  std::map<std::string, Pipeline> pipelines_;
};

class Runner {
 public:
  Runner(const Call& call, const std::vector<Array>& arrays, Pipelines& pipelines);

  void encode(const Stream& stream, const Buffers& buffers) const;
  void encode(Graph& graph, const Buffers& buffers) const;

  const std::string& name() const { return name_; }
  /// An input that is no output, and that the kernel is free to write. Empty if there is none.
  const std::string& writable_input() const { return writable_input_; }
  /// What each run in a graph keeps.
  std::size_t scratch_bytes() const { return plan_ ? plan_->scratch_bytes() : 0; }

 private:
  void bind(const KernelCall& call, const std::vector<Array>& arrays, const ArgumentInfo& argument);
  Launch launch_on(const Buffers& buffers) const;

  std::string name_;
  std::string writable_input_;
  std::optional<Launch> launch_;
  /// Each binding index, with its array.
  std::vector<std::pair<std::uint32_t, std::size_t>> slots_;

  std::optional<OpPlan> plan_;
  std::vector<std::size_t> inputs_;
  std::vector<std::size_t> outputs_;
};

}  // namespace metalloid::tune
