#include "tensor/layout.h"
#include "tensor/recording.h"
#include "tensor/storage.h"

#include <metalloid/custom_function.hpp>

#include <fmt/format.h>

#include <unordered_set>

namespace metalloid {

struct detail::CustomFunctionState {
  CustomFunction::Forward forward;
  CustomFunction::Vjp vjp;
};

using detail::Access;
using tensor::Operation;
using tensor::state_of;
using tensor::with_new_identity;
using Tensors = CustomFunction::Tensors;

namespace {

void check_pairs(std::string_view what, const Tensors& given, std::string_view partner, const Tensors& partners) {
  if (given.size() != partners.size()) {
    throw ArgumentError(fmt::format("custom_function: expected one {} for each {}, {} in all, but got {}", what,
                                    partner, partners.size(), given.size()));
  }
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i].shape() == partners[i].shape()) continue;
    throw ArgumentError(fmt::format("custom_function: {} {} has shape {}, but its {} has shape {}", what, i,
                                    tensor::tuple_text(given[i].shape()), partner,
                                    tensor::tuple_text(partners[i].shape())));
  }
}

/// What a forward does to the tensors that it did not make.
class SideEffects {
 public:
  explicit SideEffects(const Tensors& inputs) {
    for (const Tensor& input : inputs) known_.insert(&state_of(input));
  }

  void note(const Operation& operation) {
    for (const Tensor& input : operation.inputs) note_read(input);
    for (const Tensor& input : operation.captured) note_read(input);
    for (const Tensor& target : operation.overwritten) note_write(target);
    for (const Tensor& output : operation.outputs) {
      if (operation.kind == Operation::Kind::assignment) {
        note_write(output);
      } else if (operation.kind == Operation::Kind::view || operation.kind == Operation::Kind::function) {
        known_.insert(&state_of(output));
      } else {
        made_.insert(state_of(output).storage.get());
      }
    }
  }

  void note_read(const Tensor& tensor) {
    if (!is_made_here(tensor) && known_.insert(&state_of(tensor)).second) captured.push_back(tensor);
  }

  Tensors captured;
  Tensors overwritten;

 private:
  bool is_made_here(const Tensor& tensor) const { return made_.contains(state_of(tensor).storage.get()); }

  void note_write(const Tensor& tensor) {
    if (!is_made_here(tensor)) overwritten.push_back(tensor);
  }

  // An address here may be used again, but never by something that is older than the call.
  std::unordered_set<const detail::TensorState*> known_;
  std::unordered_set<const tensor::Storage*> made_;
};

}  // namespace

Tensors CustomFunction::operator()(const Tensors& inputs) const {
  const Forward& forward = Access::state(*this)->forward;
  if (!tensor::Recorder::is_listening()) return forward(inputs);

  // Under new identities, the arguments can be told from the same tensors in a closure.
  Tensors arguments;
  for (const Tensor& input : inputs) arguments.push_back(with_new_identity(input));
  SideEffects effects(arguments);
  Tensors outputs;
  {
    const tensor::Recorder inner([&](const Operation& operation) { effects.note(operation); });
    outputs = forward(arguments);
  }
  for (Tensor& output : outputs) {
    effects.note_read(output);
    // The forward may have returned one tensor twice.
    output = with_new_identity(output);
  }
  tensor::Recorder::report({.kind = Operation::Kind::function,
                            .name = "custom_function",
                            .inputs = inputs,
                            .outputs = outputs,
                            .function = this,
                            .captured = effects.captured,
                            .overwritten = effects.overwritten});
  return outputs;
}

Tensors CustomFunction::vjp(const Tensors& primals, const Tensors& cotangents, const Tensors& outputs) const {
  check_pairs("cotangent", cotangents, "output", outputs);
  Tensors gradients = Access::state(*this)->vjp(primals, cotangents, outputs);
  check_pairs("gradient", gradients, "primal", primals);
  return gradients;
}

CustomFunction custom_function(CustomFunction::Forward forward, CustomFunction::Vjp vjp) {
  if (!forward || !vjp) throw ArgumentError(fmt::format("custom_function: '{}' is empty", forward ? "vjp" : "forward"));
  return Access::make<CustomFunction>(
      std::make_shared<detail::CustomFunctionState>(detail::CustomFunctionState{std::move(forward), std::move(vjp)}));
}

}  // namespace metalloid
