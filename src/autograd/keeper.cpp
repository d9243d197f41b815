#include "autograd/keeper.h"

#include "autograd/views.h"
#include "tensor/deferral.h"
#include "tensor/layout.h"

#include <fmt/format.h>

namespace metalloid::autograd {

using tensor::Operation;
using tensor::state_of;

namespace {

/// What was broadcast stays so.
Tensor private_copy(const Tensor& tensor, const Stream& stream) {
  const tensor::DeferrerScope at_once(nullptr);
  Tensor distinct = tensor;
  for (std::int64_t axis = 0; axis < std::ssize(tensor.shape()); ++axis) {
    if (tensor.strides()[axis] == 0) distinct = distinct.slice(axis, 0, 1);
  }
  return distinct.clone(stream).broadcast_to(tensor.shape());
}

}  // namespace

Tensor alias_of(const Tensor& tensor) {
  return tensor::recorded(Operation::Kind::view, "alias", tensor, tensor::with_new_identity(tensor));
}

const Tensor& KeptTensor::get(std::string_view reader) const {
  if (!is_lost) return tensor;
  throw ArgumentError(fmt::format(
      "the gradient of {} needs a tensor of shape {}, which a custom_function has since overwritten in place; a "
      "kernel's parameter counts as written unless it is const",
      reader, tensor::tuple_text(tensor.shape())));
}

std::shared_ptr<const KeptTensor> Keeper::keep(const Tensor& tensor, const Stream& stream) {
  const auto& storage = state_of(tensor).storage;
  // Never the tensor itself: while that lives, the tape holds on to its history.
  auto kept = std::make_shared<KeptTensor>(KeptTensor{
      storage->is_foreign() && !trusted_.contains(storage) ? private_copy(tensor, stream) : alias_of(tensor)});
  by_storage_.emplace(state_of(kept->tensor).storage.get(), kept);
  return kept;
}

void Keeper::trust(const Tensor& primal) { trusted_.insert(state_of(primal).storage); }

void Keeper::guard(const Operation& operation) {
  if (operation.kind == Operation::Kind::assignment) guard(operation.outputs[0], false);
  for (const Tensor& target : operation.overwritten) guard(target, operation.kind == Operation::Kind::function);
}

void Keeper::guard(const Tensor& target, bool is_too_late) {
  const Region written(target);
  for (auto [entry, end] = by_storage_.equal_range(state_of(target).storage.get()); entry != end;) {
    const std::shared_ptr<KeptTensor> kept = entry->second.lock();
    if (kept && !Region(kept->tensor).meets(written)) {
      ++entry;
      continue;
    }
    if (kept && is_too_late) kept->is_lost = true;
    if (kept && !is_too_late) kept->tensor = private_copy(kept->tensor, kept->tensor.stream());
    entry = by_storage_.erase(entry);
  }
}

void Keeper::forget_the_dead() {
  std::erase_if(by_storage_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace metalloid::autograd
