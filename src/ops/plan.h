// A plan is a list of steps on numbered slots of memory: the inputs that are arrays, the outputs, then scratch.
#pragma once

#include "ops/registry.h"
#include "ops/shared_kernel.h"
#include "runtime/state.h"
#include "tensor/copy.h"

namespace metalloid::ops {

inline constexpr std::size_t kFullAlignment = 16;

/// Part of a slot.
struct Range {
  std::size_t slot = 0;
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

struct LaunchStep {
  SharedKernel* kernel;
  std::vector<std::variant<Range, Bytes>> arguments;
  Size3 groups;
  Size3 threadgroup;
  /// For a kernel that can report a bad index.
  std::optional<std::uint32_t> index_site;
  /// Values that follow the arguments, each made from the memory of a range.
  std::vector<std::pair<Range, std::function<Bytes(const Buffer&)>>> derived = {};
};

struct CopyStep {
  Range to;
  Layout to_layout;
  Range from;
  Layout from_layout;
  Strides from_strides;
};

struct FillStep {
  Range to;
  Layout layout;
  Scalar value;
};

using Step = std::variant<LaunchStep, CopyStep, FillStep>;

/// Of each input that is an array, then of each output. Those left out are fully aligned.
using Alignments = std::vector<std::size_t>;
std::size_t alignment_of(const void* address);

}  // namespace metalloid::ops

namespace metalloid::detail {

struct OpPlanState {
  const OpState* op;
  OpProblem problem;
  /// The caller's, less the stream.
  OpOptions options;
  std::string variant = {};
  Settings settings = {};
  std::map<std::string, std::vector<std::int64_t>, std::less<>> choices = {};
  /// The sizes of the inputs' and the outputs' slots, and of the scratch slots.
  std::vector<std::size_t> input_bytes = {};
  std::vector<std::size_t> output_bytes = {};
  std::vector<std::size_t> scratch_bytes = {};
  std::vector<ops::Step> steps = {};
};

/// Plans one op. Those that it calls have their own, and add to the same plan.
struct PlannerState {
  OpPlanState& plan;
  const OpProblem& problem;
  int depth = 0;
  bool forces_wide = false;
  std::vector<std::optional<Operand>> inputs = {};
  std::vector<Operand> outputs = {};
  /// The database's settings may be out of date, so one that does not fit is ignored.
  Settings tuned = {};

  static PlannerState& of(Planner& planner) { return *planner.state_; }
  static Operand operand(Layout layout, std::size_t slot, std::size_t alignment);
  ops::Range range_of(const Operand& operand) const;
  void launch(KernelStep step, bool checks_indices);
  /// Picks a variant, unless one is named, and has it add its steps. Returns its name.
  std::string run(const OpState& op, const std::optional<std::string>& variant);
};

}  // namespace metalloid::detail

namespace metalloid::ops {

using Plan = std::shared_ptr<const detail::OpPlanState>;

Plan make_plan(const detail::OpState& op, OpProblem problem, const OpOptions& options, const Alignments& alignments);

/// `slots` has the inputs and the outputs, which are as aligned as the plan assumed, and do not overlap.
void run_plan(const detail::OpPlanState& plan, const tensor::Recipient& recipient, std::vector<Buffer> slots);

}  // namespace metalloid::ops
