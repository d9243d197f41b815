// How the rest of the runtime feeds the profilers.
#pragma once

#include "runtime/backend.h"

#include <metalloid/profiler.hpp>

#include <atomic>
#include <chrono>
#include <memory>
#include <string_view>

namespace metalloid::runtime {

extern std::atomic<int> profiler_count;

inline bool is_profiling() { return profiler_count.load(std::memory_order_relaxed) != 0; }

/// Notes work whose times the fences will give. A record with no fences is complete.
void report(ProfileRecord record, std::shared_ptr<Fence> start = {}, std::shared_ptr<Fence> end = {});

/// Calls the profilers for the work that has finished. The caller holds no lock.
void deliver_reports();

/// The same, but only once many are waiting.
void deliver_backlog();

/// While it exists, the work that its thread queues is reported as part of this op.
class OpLabel {
 public:
  OpLabel(std::string_view op, std::string_view variant);
  OpLabel(const OpLabel&) = delete;
  OpLabel& operator=(const OpLabel&) = delete;
  ~OpLabel();

  static void apply(ProfileRecord& record);

 private:
  std::string_view op_;
  std::string_view variant_;
  const OpLabel* outer_;
};

/// Reports its own lifetime as a step of the compiler.
class CompileSpan {
 public:
  CompileSpan(std::string_view step, std::string_view subject);
  CompileSpan(const CompileSpan&) = delete;
  CompileSpan& operator=(const CompileSpan&) = delete;
  ~CompileSpan();

 private:
  ProfileRecord record_;
};

}  // namespace metalloid::runtime
