#include "backends/cuda/cuda_graph.h"

#include "backends/cuda/cuda_kernel.h"

#include <algorithm>

namespace metalloid::backends::cuda {

void Recording::set(std::size_t position, std::shared_ptr<const runtime::PreparedLaunch> launch) {
  if (launches_->held_by.load(std::memory_order_relaxed) != 0) {
    auto copy = std::make_shared<Launches>();
    copy->list = launches_->list;
    launches_ = std::move(copy);
  }
  if (built_ && !update_in_place(position, *launch)) built_.reset();
  launches_->list.resize(std::max(launches_->list.size(), position + 1));
  launches_->list[position] = std::move(launch);
}

GraphExecHandle Recording::executable() {
  if (!built_) built_ = build();
  return built_->executable.get();
}

bool Recording::update_in_place(std::size_t position, const runtime::PreparedLaunch& launch) {
  if (position >= built_->nodes.size() || built_->nodes[position] == nullptr || !launch.plan) return false;
  if (plan_of(launch).starts_early != plan_of(*launches_->list[position]).starts_early) return false;
  const Context::Scope scope(context_);
  return context_.driver.cuGraphExecKernelNodeSetParams(built_->executable.get(), built_->nodes[position],
                                                        &plan_of(launch).call) == kSuccess;
}

std::unique_ptr<Recording::Built> Recording::build() {
  const Driver& driver = context_.driver;
  auto built = std::make_unique<Built>();
  GraphHandle graph = nullptr;
  context_.check(driver.cuGraphCreate(&graph, 0), "creating a graph");
  built->graph = context_.own(graph, driver.cuGraphDestroy);

  GraphNodeHandle last = nullptr;
  for (const auto& launch : launches_->list) {
    GraphNodeHandle& node = built->nodes.emplace_back();
    if (!launch->plan) continue;
    const LaunchPlan& plan = plan_of(*launch);
    const bool overlaps = last != nullptr && plan.starts_early && driver.cuGraphAddDependencies_v2 != nullptr;
    const bool follows = last != nullptr && !overlaps;
    context_.check(driver.cuGraphAddKernelNode(&node, graph, follows ? &last : nullptr, follows ? 1 : 0, &plan.call),
                   "adding a launch to a graph");
    if (overlaps) {
      const ProgrammaticEdge edge;
      context_.check(driver.cuGraphAddDependencies_v2(graph, &last, &node, &edge, 1), "adding a launch to a graph");
    }
    built->kernels.push_back(launch->record.kernel);
    last = node;
  }
  if (last != nullptr) {
    GraphExecHandle executable = nullptr;
    context_.check(driver.cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiating a graph");
    built->executable = context_.own(executable, driver.cuGraphExecDestroy);
  }
  return built;
}

}  // namespace metalloid::backends::cuda
