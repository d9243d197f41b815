// Queues a plan's steps, on tensors or on the caller's own buffers.
#include "ops/plan.h"
#include "ops/support/checks.h"
#include "runtime/profiling.h"
#include "tensor/storage.h"

#include <algorithm>
#include <numeric>

namespace metalloid {

using detail::Access;
using detail::OpPlanState;
using tensor::Recipient;

namespace {

/// Memory for the length of one run. A stream may reuse it at once; a graph's launches keep it.
class Scratch {
 public:
  explicit Scratch(const Recipient& recipient) : recipient_(recipient) {}

  Buffer take(std::size_t bytes) {
    if (recipient_.stream == nullptr) return recipient_.device.allocate(bytes);
    held_.push_back(tensor::make_output(*recipient_.stream, {static_cast<std::int64_t>(bytes)}, DType::uint8));
    return tensor::memory_of(held_.back());
  }

 private:
  const Recipient& recipient_;
  std::vector<Tensor> held_;
};

struct StepRunner {
  const OpPlanState& plan;
  const Recipient& recipient;
  const std::vector<Buffer>& slots;

  Buffer memory(const ops::Range& range) const { return slots[range.slot].slice(range.offset, range.bytes); }

  void operator()(const ops::LaunchStep& step) const {
    try {
      queue(step);
    } catch (const ArgumentError& error) {
      ops::refuse(plan.problem, "in the variant '{}', {}", plan.variant, error.what());
    }
  }

  void queue(const ops::LaunchStep& step) const {
    Launch launch(step.kernel->pipeline());
    std::size_t index = 0;
    for (const auto& argument : step.arguments) {
      if (const auto* range = std::get_if<ops::Range>(&argument)) {
        launch.buffer(index++, memory(*range));
      } else {
        launch.bytes(index++, std::get<Bytes>(argument).data);
      }
    }
    for (const auto& [range, make] : step.derived) launch.bytes(index++, make(memory(range)).data);
    launch.threadgroups(step.groups, step.threadgroup);
    if (!step.index_site) {
      recipient.add(launch);
      return;
    }
    runtime::BadIndices& bad_indices = recipient.stream != nullptr ? Access::state(*recipient.stream)->bad_indices
                                                                   : Access::state(*recipient.graph)->bad_indices;
    const Buffer note = bad_indices.note(recipient.device);
    recipient.add(launch.buffer(index, note).value(index + 1, *step.index_site));
    if (recipient.stream != nullptr) bad_indices.watch(note);
  }

  void operator()(const ops::CopyStep& step) const {
    tensor::copy_elements(recipient, {memory(step.to), step.to_layout}, {memory(step.from), step.from_layout},
                          step.from_strides);
  }

  void operator()(const ops::FillStep& step) const {
    tensor::fill_elements(recipient, {memory(step.to), step.layout}, step.value);
  }
};

/// Checks the caller's buffers, and cuts each to its array.
void add_slots(const OpPlanState& plan, std::string_view role, const std::vector<Buffer>& buffers,
               const std::vector<std::size_t>& sizes, const std::vector<DType>& types, std::vector<Buffer>& slots) {
  const OpProblem& problem = plan.problem;
  if (buffers.size() != sizes.size()) {
    ops::refuse(problem, "expected {} {} buffers, but got {}", sizes.size(), role, buffers.size());
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    if (buffer.device() != problem.device) {
      ops::refuse(problem, "expected {} {} on {}, but it is on {}", role, i, problem.device.info().id,
                  buffer.device().info().id);
    }
    if (buffer.size() < sizes[i]) {
      ops::refuse(problem, "expected {} bytes for {} {}, but got {}", sizes[i], role, i, buffer.size());
    }
    if (sizes[i] != 0 && ops::alignment_of(buffer.address()) < size_of(types[i])) {
      ops::refuse(problem, "expected {} {} to be aligned for {}, but it is at {}", role, i, to_string(types[i]),
                  buffer.address());
    }
    slots.push_back(buffer.slice(0, sizes[i]));
  }
}

void encode_into(const OpPlanState& plan, const Recipient& recipient, const std::vector<Buffer>& inputs,
                 const std::vector<Buffer>& outputs) {
  const OpProblem& problem = plan.problem;
  if (recipient.device != problem.device) {
    ops::refuse(problem, "the plan is for {}, but the {} is on {}", problem.device.info().id,
                recipient.stream != nullptr ? "stream" : "graph", recipient.device.info().id);
  }
  std::vector<Buffer> slots;
  std::vector<DType> types;
  for (const OpInputLayout& input : problem.inputs) {
    if (input.array() != nullptr) types.push_back(input.array()->dtype);
  }
  add_slots(plan, "input", inputs, plan.input_bytes, types, slots);
  types.clear();
  for (const Layout& output : problem.outputs) types.push_back(output.dtype);
  add_slots(plan, "output", outputs, plan.output_bytes, types, slots);

  const auto overlaps_output = [&](std::size_t slot) {
    const auto later = slots.begin() + static_cast<std::ptrdiff_t>(std::max(slot + 1, inputs.size()));
    return std::any_of(later, slots.end(), [&](const Buffer& output) { return tensor::overlap(slots[slot], output); });
  };
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (overlaps_output(inputs.size() + i)) ops::refuse(problem, "output {} overlaps a later one", i);
  }
  // Kernels may read an input after they have begun to write.
  Scratch scratch(recipient);
  ops::Alignments alignments;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (i < inputs.size() && overlaps_output(i)) {
      const Layout bytes{{static_cast<std::int64_t>(slots[i].size())}, DType::uint8, {1}};
      const Buffer copy = scratch.take(slots[i].size());
      tensor::copy_elements(recipient, {copy, bytes}, {slots[i], bytes}, bytes.strides);
      slots[i] = copy;
    }
    alignments.push_back(slots[i].size() == 0 ? ops::kFullAlignment : ops::alignment_of(slots[i].address()));
  }

  if (std::ranges::count(alignments, ops::kFullAlignment) == std::ssize(alignments)) {
    ops::run_plan(plan, recipient, std::move(slots));
  } else {
    OpOptions options = plan.options;
    options.variant = plan.variant;
    ops::run_plan(*ops::make_plan(*plan.op, problem, options, alignments), recipient, std::move(slots));
  }
}

}  // namespace

void ops::run_plan(const OpPlanState& plan, const Recipient& recipient, std::vector<Buffer> slots) {
  // A kernel that does not compile must leave nothing queued.
  for (const Step& step : plan.steps) {
    if (const auto* launch = std::get_if<LaunchStep>(&step)) launch->kernel->pipeline();
  }
  Scratch scratch(recipient);
  for (const std::size_t bytes : plan.scratch_bytes) slots.push_back(scratch.take(bytes));
  const runtime::OpLabel label(plan.problem.op, plan.variant);
  const Recipient shaped{recipient.device, recipient.stream, recipient.graph, plan.problem.for_gpu};
  for (const Step& step : plan.steps) std::visit(StepRunner{plan, shaped, slots}, step);
}

Device OpPlan::device() const { return Access::state(*this)->problem.device; }

const std::string& OpPlan::variant() const { return Access::state(*this)->variant; }

const Settings& OpPlan::settings() const { return Access::state(*this)->settings; }

const std::map<std::string, std::vector<std::int64_t>, std::less<>>& OpPlan::choices() const {
  return Access::state(*this)->choices;
}

std::vector<OpPlan::Kernel> OpPlan::kernels() const {
  std::vector<Kernel> kernels;
  for (const ops::Step& step : Access::state(*this)->steps) {
    if (const auto* launch = std::get_if<ops::LaunchStep>(&step)) {
      kernels.push_back({launch->kernel->name(), launch->groups, launch->threadgroup});
    }
  }
  return kernels;
}

const std::vector<Layout>& OpPlan::outputs() const { return Access::state(*this)->problem.outputs; }

std::size_t OpPlan::scratch_bytes() const {
  const std::vector<std::size_t>& sizes = Access::state(*this)->scratch_bytes;
  return std::reduce(sizes.begin(), sizes.end());
}

void OpPlan::encode(const Stream& stream, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const {
  encode_into(*Access::state(*this), {stream.device(), &stream}, inputs, outputs);
}

void OpPlan::encode(Graph& graph, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const {
  encode_into(*Access::state(*this), {Access::device(Access::state(graph)->device), nullptr, &graph}, inputs, outputs);
}

}  // namespace metalloid
