#include "llm/encoder.h"

#include "backends/cuda/tensor_maps.h"
#include "ops/key.h"
#include "ops/shared_kernel.h"
#include "tensor/storage.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace metalloid::llm {

Encoder::Encoder(Stream stream, bool for_gpu, Graph* graph)
    : stream_(std::move(stream)), for_gpu_(for_gpu), graph_(graph) {}

Launch& Encoder::launch_of(KernelLaunch& kernel) {
  ops::Key key;
  key.add(std::string(kernel.kernel), kernel.threads);
  for (const auto& [name, macro] : kernel.macros) key.add(name, macro.text);
  if (const auto found = launches_.find(key.bytes); found != launches_.end()) return found->second;

  const std::string file =
      kernel.file.empty() ? "llm/" + std::string(kernel.kernel) + ".metal" : std::string(kernel.file);
  const bool overlaps = backends::cuda::is_hopper(device());
  kernel.macros.insert({{"ON_CPU", !for_gpu_},
                        {"WIDE", 0},
                        {"THREADS", kernel.threads},
                        {"HALF_PRECISION", 0},
                        {"FLOAT64", 0},
                        {"OVERLAPS", overlaps}});
  KernelStep step{.source = ops::builtin_source(file),
                  .kernel = std::string(kernel.kernel),
                  .arguments = {},
                  .groups = {},
                  .threadgroup = {},
                  .options = {.dialect = overlaps || !for_gpu_ ? Dialect::native : Dialect::portable}};
  for (auto& [name, macro] : kernel.macros) step.options.defines.emplace(name, std::move(macro.text));
  return launches_.emplace(key.bytes, ops::SharedKernel::of(device(), step).pipeline()).first->second;
}

void Encoder::launch(KernelLaunch kernel) {
  Launch& launch = launch_of(kernel);
  for (std::size_t i = 0; i < kernel.arguments.size(); ++i) {
    if (const auto* array = std::get_if<Tensor>(&kernel.arguments[i])) {
      launch.buffer(i, tensor::memory_of(*array));
    } else {
      launch.bytes(i, std::get<Bytes>(kernel.arguments[i]).data);
    }
  }
  launch.threadgroups(kernel.groups, {kernel.threads});
  if (graph_ != nullptr) {
    graph_->add(launch);
  } else {
    stream_.dispatch(launch);
  }
}

void Encoder::call(std::string_view op, const std::vector<Tensor>& inputs, const Attributes& attributes,
                   const Tensor& output) {
  ops::Key key;
  key.add(std::string(op));
  std::vector<OpInputLayout> layouts;
  std::vector<Buffer> buffers;
  for (const Tensor& input : inputs) {
    key.add(input.dtype(), input.shape(), input.strides());
    layouts.emplace_back(input.layout());
    buffers.push_back(tensor::memory_of(input));
  }
  for (const auto& [name, value] : attributes) key.add(name, value);

  auto plan = plans_.find(key.bytes);
  if (plan == plans_.end()) plan = plans_.emplace(key.bytes, Op::find(op).plan(device(), layouts, attributes)).first;
  if (graph_ != nullptr) {
    plan->second.encode(*graph_, buffers, {tensor::memory_of(output)});
  } else {
    plan->second.encode(stream_, buffers, {tensor::memory_of(output)});
  }
}

Tensor Encoder::scratch(std::string_view name, Shape shape, DType dtype) {
  const auto count = std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  const std::size_t bytes = static_cast<std::size_t>(count) * size_of(dtype);
  auto held = scratch_.find(name);
  if (held == scratch_.end() || held->second.size() < bytes) {
    held = scratch_.insert_or_assign(std::string(name), device().allocate(bytes)).first;
  }
  return Tensor::from_buffer(held->second, {std::move(shape), dtype}, 0, stream_);
}

}  // namespace metalloid::llm
