// The functions of <metalloid/autograd.hpp>.
#include "autograd/tape.h"
#include "ops/support/checks.h"

#include <metalloid/autograd.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace metalloid {

using tensor::tuple_text;

namespace {

using Function = std::function<Tensors(const Tensors&)>;

template <typename Callable>
void check_function(std::string_view caller, const Callable& function) {
  if (!function) throw ArgumentError(fmt::format("{}: the function is empty", caller));
}

void check_floating(std::string_view caller, std::string_view what, std::size_t index, const Tensor& tensor) {
  if (ops::is_floating(tensor.dtype())) return;
  throw ArgumentError(fmt::format("{}: expected a floating type for {} {}, but got {}", caller, what, index,
                                  to_string(tensor.dtype())));
}

/// The caller may write to a gradient, so it must share its memory with nothing.
Tensor finished(const std::optional<Tensor>& sum, const Tensor& primal) {
  if (!sum) return Tensor::full(primal.shape(), 0, primal.dtype(), primal.stream());
  if (sum->dtype() != primal.dtype()) return sum->astype(primal.dtype());
  const auto& state = detail::Access::state(*sum);
  const bool is_alone = state.use_count() == 1 && state->storage.use_count() == 1 && !state->storage->is_foreign();
  return is_alone && sum->is_contiguous() && sum->offset() == 0 ? *sum : sum->clone();
}

/// `seed` gives the cotangents of as many outputs as have one.
std::pair<Tensors, Tensors> differentiate(std::string_view caller, const Function& function, const Tensors& arguments,
                                          const std::vector<std::size_t>& argnums, const Function& seed) {
  for (const std::size_t argnum : argnums) {
    if (argnum >= arguments.size()) {
      throw ArgumentError(
          fmt::format("{}: argnums has {}, but there are {} arguments", caller, argnum, arguments.size()));
    }
    check_floating(caller, "argument", argnum, arguments[argnum]);
  }
  autograd::Tape tape;
  Tensors watched = arguments;
  for (const std::size_t argnum : argnums) watched[argnum] = tape.watch(arguments[argnum]);
  Tensors outputs = function(watched);
  const Tensors cotangents = seed(outputs);
  autograd::Gradients sums = tape.backward(std::span(outputs).first(cotangents.size()), cotangents);

  Tensors gradients;
  for (std::size_t i = 0; i < argnums.size(); ++i) {
    gradients.push_back(finished(std::exchange(sums[i], {}), arguments[argnums[i]]));
  }
  return {std::move(outputs), std::move(gradients)};
}

Tensors seed_of_one(const Tensors& outputs) {
  if (outputs.empty()) throw ArgumentError("value_and_grad: the function returned nothing");
  const Tensor& value = outputs.front();
  if (value.size() != 1) {
    throw ArgumentError(
        fmt::format("value_and_grad: expected a value of one element, but its shape is {}", tuple_text(value.shape())));
  }
  check_floating("value_and_grad", "output", 0, value);
  return {Tensor::full(value.shape(), 1, value.dtype(), value.stream())};
}

}  // namespace

std::pair<Tensors, Tensors> vjp(const Function& function, const Tensors& primals, const Tensors& cotangents) {
  check_function("vjp", function);
  std::vector<std::size_t> argnums(primals.size());
  std::iota(argnums.begin(), argnums.end(), 0);
  return differentiate("vjp", function, primals, argnums, [&](const Tensors& outputs) {
    if (cotangents.size() != outputs.size()) {
      throw ArgumentError(fmt::format("vjp: expected one cotangent for each output, {} in all, but got {}",
                                      outputs.size(), cotangents.size()));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (cotangents[i].shape() == outputs[i].shape()) continue;
      throw ArgumentError(fmt::format("vjp: cotangent {} has shape {}, but its output has shape {}", i,
                                      tuple_text(cotangents[i].shape()), tuple_text(outputs[i].shape())));
    }
    return cotangents;
  });
}

std::function<std::pair<Tensors, Tensors>(const Tensors&)> value_and_grad(Function function,
                                                                          std::vector<std::size_t> argnums) {
  check_function("value_and_grad", function);
  std::vector<std::size_t> sorted = argnums;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw ArgumentError(fmt::format("value_and_grad: argnums has {} twice", *twice));
  }
  return [function = std::move(function), argnums = std::move(argnums)](const Tensors& arguments) {
    return differentiate("value_and_grad", function, arguments, argnums, seed_of_one);
  };
}

std::function<std::pair<Tensor, Tensors>(const Tensors&)> value_and_grad(std::function<Tensor(const Tensors&)> function,
                                                                         std::vector<std::size_t> argnums) {
  check_function("value_and_grad", function);
  Function listed = [function = std::move(function)](const Tensors& arguments) { return Tensors{function(arguments)}; };
  return [general = value_and_grad(std::move(listed), std::move(argnums))](const Tensors& arguments) {
    auto [values, gradients] = general(arguments);
    return std::pair(values.front(), std::move(gradients));
  };
}

std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(std::function<Tensor(const Tensor&)> function) {
  check_function("value_and_grad", function);
  Function listed = [function = std::move(function)](const Tensors& arguments) {
    return Tensors{function(arguments.front())};
  };
  return [general = value_and_grad(std::move(listed))](const Tensor& argument) {
    const auto [values, gradients] = general({argument});
    return std::pair(values.front(), gradients.front());
  };
}

std::function<Tensors(const Tensors&)> grad(std::function<Tensor(const Tensors&)> function,
                                            std::vector<std::size_t> argnums) {
  return [both = value_and_grad(std::move(function), std::move(argnums))](const Tensors& arguments) {
    return both(arguments).second;
  };
}

std::function<Tensor(const Tensor&)> grad(std::function<Tensor(const Tensor&)> function) {
  return [both = value_and_grad(std::move(function))](const Tensor& argument) { return both(argument).second; };
}

Tensor stop_gradient(const Tensor& tensor) {
  const tensor::Recorder hidden;
  Tensor constant = autograd::alias_of(tensor);
  autograd::Tape::make_constant(constant);
  return constant;
}

}  // namespace metalloid
