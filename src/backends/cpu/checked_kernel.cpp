#include "backends/cpu/checked_kernel.h"

#include "backends/cpu/cpu_kernel.h"
#include "runtime/profiling.h"

#include <mutex>

namespace metalloid::backends::cpu {
namespace {

class Kernel final : public runtime::Kernel {
 public:
  Kernel(KernelCode code, std::shared_ptr<SourceFiles> files, CheckContext& context)
      : module_(std::move(code.module)), files_(std::move(files)), context_(context) {}

  const PipelineInfo& info() const override { return module_.info; }
  std::unique_ptr<runtime::Plan> create_plan() override;

  /// One program serves every launch.
  void generate() {
    const std::scoped_lock lock(mutex_);
    if (program_) return;
    const runtime::CompileSpan span("generate", info().kernel.name);
    program_ = compiler::generate_for_checker(module_);
  }

  void check(const runtime::LaunchRecord& launch) const {
    std::vector<Finding> findings = check::check_launch(*program_, launch, context_.options, context_.find_buffer);
    check::quote_source(findings, *files_);
    context_.collector.add(findings);
    std::erase_if(findings, [](const Finding& finding) { return finding.severity != Finding::Severity::error; });
    if (context_.options.raise && !findings.empty()) throw CheckError(std::move(findings));
  }

 private:
  compiler::KernelModule module_;
  std::shared_ptr<SourceFiles> files_;
  CheckContext& context_;
  std::mutex mutex_;
  std::optional<compiler::check::Program> program_;
};

/// It has one part, as one thread gives the same findings every time.
class CheckTask final : public Task {
 public:
  explicit CheckTask(std::shared_ptr<const runtime::LaunchRecord> launch) : Task(1), launch_(std::move(launch)) {}

  void run(std::uint64_t /*first*/, std::uint64_t /*end*/) override {
    static_cast<const Kernel&>(*launch_->kernel).check(*launch_);
  }

 private:
  std::shared_ptr<const runtime::LaunchRecord> launch_;
};

class Plan final : public TaskPlan {
 public:
  void update(const runtime::LaunchRecord& launch) override {
    static_cast<Kernel&>(*launch.kernel).generate();
    launch_ = std::make_shared<runtime::LaunchRecord>(launch);
  }

  std::unique_ptr<Task> make_task() const override { return std::make_unique<CheckTask>(launch_); }

 private:
  std::shared_ptr<const runtime::LaunchRecord> launch_;
};

std::unique_ptr<runtime::Plan> Kernel::create_plan() { return std::make_unique<Plan>(); }

}  // namespace

std::shared_ptr<runtime::Kernel> make_checked_kernel(KernelCode code, std::shared_ptr<SourceFiles> files,
                                                     CheckContext& context) {
  return std::make_shared<Kernel>(std::move(code), std::move(files), context);
}

}  // namespace metalloid::backends::cpu
