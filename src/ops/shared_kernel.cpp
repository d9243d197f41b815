#include "ops/shared_kernel.h"

#include "ops/key.h"
#include "runtime/digest.h"
#include "runtime/state.h"
#include "tensor/builtin_kernels.h"

#include <unordered_map>

namespace metalloid::ops {
namespace {

std::string key_of(const Device& device, const KernelStep& step) {
  // The bindings stop this compiling when a field is added.
  const auto& [include_dirs, defines, math, dialect, tf32, debug] = step.options;
  Key key;
  key.add(detail::Access::state(device).get(), runtime::digest(step.source.text), step.source.path.string(),
          step.kernel, math, dialect, tf32, debug, include_dirs.size(), defines.size());
  for (const std::filesystem::path& folder : include_dirs) key.add(folder.string());
  for (const auto& [name, value] : defines) key.add(name, value);
  for (const auto& [name, value] : step.constants) key.add(name, value.components());
  return std::move(key.bytes);
}

}  // namespace

Source builtin_source(std::string_view file) {
  static auto* const mutex = new std::mutex;
  static auto* const texts = new std::map<std::string, std::string, std::less<>>;
  const std::scoped_lock lock(*mutex);
  auto found = texts->find(file);
  if (found == texts->end()) found = texts->emplace(file, tensor::builtin_text({&file, 1})).first;
  return {found->second, file};
}

SharedKernel::SharedKernel(Device device, KernelStep& step)
    : device_(std::move(device)),
      name_(std::move(step.kernel)),
      source_(std::move(step.source)),
      options_(std::move(step.options)),
      constants_(std::move(step.constants)) {}

SharedKernel& SharedKernel::of(const Device& device, KernelStep& step) {
  static auto* const mutex = new std::mutex;
  static auto* const kernels = new std::unordered_map<std::string, SharedKernel>;
  std::string key = key_of(device, step);
  const std::scoped_lock lock(*mutex);
  return kernels->try_emplace(std::move(key), device, step).first->second;
}

const Pipeline& SharedKernel::pipeline() {
  if (!is_compiled_.load(std::memory_order_acquire)) {
    const std::scoped_lock lock(mutex_);
    if (!pipeline_) {
      pipeline_ = device_.compile(source_, options_).pipeline(name_, constants_);
      source_ = {};
      is_compiled_.store(true, std::memory_order_release);
    }
  }
  return *pipeline_;
}

}  // namespace metalloid::ops
