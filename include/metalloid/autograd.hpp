// Gradients in reverse mode, through ops, views, copies and custom functions.
//
// The function runs once, on the calling thread. If a gradient has to pass through something that has none, such as a
// kernel outside a custom function, the call throws an ArgumentError that names it.
#pragma once

#include <metalloid/export.hpp>
#include <metalloid/tensor.hpp>

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace metalloid {

using Tensors = std::vector<Tensor>;

/// Returns the outputs of `function(primals)`, and the product of `cotangents`, one for each output, with its
/// Jacobian. That is a new row-major tensor for each primal, of the primal's shape, type and device.
METALLOID_API std::pair<Tensors, Tensors> vjp(const std::function<Tensors(const Tensors&)>& function,
                                              const Tensors& primals, const Tensors& cotangents);

/// The result returns the outputs of `function`, and the gradients of the first output, which must have one element,
/// with respect to the arguments at the positions `argnums`.
METALLOID_API std::function<std::pair<Tensors, Tensors>(const Tensors&)> value_and_grad(
    std::function<Tensors(const Tensors&)> function, std::vector<std::size_t> argnums = {0});
METALLOID_API std::function<std::pair<Tensor, Tensors>(const Tensors&)> value_and_grad(
    std::function<Tensor(const Tensors&)> function, std::vector<std::size_t> argnums = {0});
METALLOID_API std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(
    std::function<Tensor(const Tensor&)> function);

/// The same, without the value.
METALLOID_API std::function<Tensors(const Tensors&)> grad(std::function<Tensor(const Tensors&)> function,
                                                          std::vector<std::size_t> argnums = {0});
METALLOID_API std::function<Tensor(const Tensor&)> grad(std::function<Tensor(const Tensor&)> function);

/// A view of the whole tensor, which gradients take for a constant.
METALLOID_API Tensor stop_gradient(const Tensor& tensor);

}  // namespace metalloid
