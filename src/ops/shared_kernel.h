#pragma once

#include <metalloid/op_definition.hpp>

#include <atomic>
#include <mutex>

namespace metalloid::ops {

/// A file of kernels/, with what it includes.
Source builtin_source(std::string_view file);

/// A kernel that any number of plans use. It is compiled for the first that runs, and kept for good.
class SharedKernel {
 public:
  /// Takes the step's source, and leaves its arguments and its grid.
  static SharedKernel& of(const Device& device, KernelStep& step);

  const std::string& name() const { return name_; }
  const Pipeline& pipeline();

  SharedKernel(Device device, KernelStep& step);

 private:
  Device device_;
  std::string name_;
  Source source_;
  CompileOptions options_;
  Constants constants_;
  std::mutex mutex_;
  std::atomic<bool> is_compiled_ = false;
  std::optional<Pipeline> pipeline_;
};

}  // namespace metalloid::ops
