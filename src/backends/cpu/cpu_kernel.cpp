#include "backends/cpu/cpu_kernel.h"

#include "backends/variants.h"
#include "core/arithmetic.h"
#include "runtime/profiling.h"

#include <fmt/format.h>

#include <algorithm>

namespace metalloid::backends::cpu {
namespace {

using runtime::Binding;

// Waking another thread takes about this long.
constexpr double kBriefNanoseconds = 10'000;
// Variables are in scratch memory, so a kernel's stack holds only what its instructions spill: under 1 MiB for this.
constexpr std::size_t kShortCodeBytes = std::size_t{64} << 10;

struct Function {
  std::shared_ptr<const compiler::CpuEntry> entry;
  std::size_t scratch_bytes = 0;
  std::size_t code_bytes = 0;
};

class Kernel final : public runtime::Kernel {
 public:
  explicit Kernel(KernelCode code) : code_(std::move(code)) {}

  const PipelineInfo& info() const override { return code_.module.info; }
  std::unique_ptr<runtime::Plan> create_plan() override;

  const Function& function(const compiler::Variant& wanted) {
    return functions_.find(wanted, [this](const compiler::Variant& variant) {
      static const auto* const fingerprint = new std::string(compiler::host_fingerprint());
      const compiler::Code code = code_.generate("cpu", *fingerprint, variant);
      const runtime::CompileSpan span("load", info().kernel.name);
      return Function{compiler::load(code), code.scratch_bytes, code.bytes.size()};
    });
  }

  /// What one GPU thread cost in the last launch. Until there is one, no launch counts as brief.
  std::atomic<double> nanoseconds_per_thread = kBriefNanoseconds;

 private:
  KernelCode code_;
  VariantTable<Function> functions_;
};

/// A launch as the workers see it. It never changes, so all the queued runs of one launch share it.
struct Work {
  runtime::LaunchRecord launch;
  compiler::Geometry geometry = {};
  Size3 whole_groups;
  /// For the groups of the dispatched size, and for the short ones. Each is null if there are none.
  const Function* whole = nullptr;
  const Function* edge = nullptr;
  std::size_t scratch_bytes = 0;
};

class Plan final : public TaskPlan {
 public:
  explicit Plan(Kernel& kernel) : kernel_(kernel) {}

  void update(const runtime::LaunchRecord& launch) override {
    auto next = std::make_shared<Work>();
    const auto select = [&](Size3 group_size, bool whole_groups) {
      const Function& function = kernel_.function(
          {.group_size = group_size, .whole_groups = whole_groups, .disjoint_inputs = launch.disjoint_inputs});
      next->scratch_bytes =
          std::max(next->scratch_bytes, round_up(function.scratch_bytes, compiler::kScratchAlignment));
      return &function;
    };
    const runtime::Grid& grid = launch.grid;
    next->launch = launch;
    next->geometry = geometry_of(grid);
    next->whole_groups = whole_groups_of(grid);
    if (!runtime::is_empty(next->whole_groups)) next->whole = select(grid.group_size, true);
    if (next->whole_groups != grid.groups) next->edge = select(general_group_size(grid.group_size), false);
    work_ = std::move(next);
  }

  std::unique_ptr<Task> make_task() const override;

 private:
  Kernel& kernel_;
  std::shared_ptr<const Work> work_;
};

std::unique_ptr<runtime::Plan> Kernel::create_plan() { return std::make_unique<Plan>(*this); }

/// The calling thread's own memory, which grows to the most that a kernel has needed.
std::byte* worker_memory(std::size_t bytes) {
  thread_local std::vector<runtime::ValueLine> lines;
  static_assert(alignof(runtime::ValueLine) >= compiler::kScratchAlignment);
  const std::size_t count = divide_up(bytes, sizeof(runtime::ValueLine));
  try {
    if (lines.size() < count) lines.assign(count, {});
  } catch (const std::bad_alloc&) {
    throw OutOfMemoryError(fmt::format("out of memory on cpu: a threadgroup needs {} bytes of scratch", bytes));
  }
  return reinterpret_cast<std::byte*>(lines.data());
}

class LaunchTask final : public Task {
 public:
  explicit LaunchTask(std::shared_ptr<const Work> work)
      : Task(runtime::volume(work->launch.grid.groups)), work_(std::move(work)) {}

  void run(std::uint64_t first, std::uint64_t end) override {
    const Work& work = *work_;
    // The scratch, then the threadgroup arguments between two margins.
    std::byte* scratch =
        worker_memory(work.scratch_bytes + work.launch.threadgroup_bytes + (2 * compiler::kThreadgroupMargin));
    void* const* arguments = addresses(scratch + work.scratch_bytes + compiler::kThreadgroupMargin);

    const Size3 groups = work.launch.grid.groups;
    auto x = static_cast<std::uint32_t>(first % groups.x);
    auto y = static_cast<std::uint32_t>(first / groups.x % groups.y);
    auto z = static_cast<std::uint32_t>(first / groups.x / groups.y);
    for (std::uint64_t left = end - first; left != 0; x = 0) {
      const auto end_x = static_cast<std::uint32_t>(std::min<std::uint64_t>(groups.x, x + left));
      const bool whole_row = y < work.whole_groups.y && z < work.whole_groups.z;
      const std::uint32_t edge_x = whole_row ? std::clamp(work.whole_groups.x, x, end_x) : x;
      if (x < edge_x) (*work.whole->entry)(arguments, &work.geometry, scratch, x, edge_x, y, z);
      if (edge_x < end_x) (*work.edge->entry)(arguments, &work.geometry, scratch, edge_x, end_x, y, z);
      left -= end_x - x;
      if (++y == groups.y) {
        y = 0;
        ++z;
      }
    }
  }

  bool is_brief() const override { return cost().load(std::memory_order_relaxed) * threads() < kBriefNanoseconds; }

  bool suits_any_thread() const override {
    const auto is_short = [](const Function* function) { return !function || function->code_bytes <= kShortCodeBytes; };
    return is_brief() && is_short(work_->whole) && is_short(work_->edge);
  }

  void finished(std::chrono::nanoseconds elapsed, unsigned workers) override {
    cost().store(static_cast<double>(elapsed.count()) * workers / threads(), std::memory_order_relaxed);
  }

 private:
  std::atomic<double>& cost() const { return static_cast<Kernel&>(*work_->launch.kernel).nanoseconds_per_thread; }

  double threads() const {
    const Size3 size = work_->launch.grid.threads;
    return static_cast<double>(size.x) * size.y * size.z;
  }

  void* const* addresses(std::byte* threadgroup_memory) const {
    thread_local std::vector<void*> result;
    result.clear();
    for (const Binding& binding : work_->launch.bindings) {
      if (binding.kind == Binding::Kind::value) {
        result.push_back(const_cast<runtime::ValueLine*>(binding.value.data()));
      } else {
        result.push_back(binding.kind == Binding::Kind::buffer ? binding.address : threadgroup_memory + binding.offset);
      }
    }
    return result.data();
  }

  std::shared_ptr<const Work> work_;
};

std::unique_ptr<Task> Plan::make_task() const { return std::make_unique<LaunchTask>(work_); }

}  // namespace

std::shared_ptr<runtime::Kernel> make_kernel(KernelCode code) { return std::make_shared<Kernel>(std::move(code)); }

}  // namespace metalloid::backends::cpu
