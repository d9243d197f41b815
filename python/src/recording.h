// Tells gradients of the launches that do not go through the library's tensor layer.
#pragma once

#include "../../src/tensor/recording.h"

namespace metalloid::python {

using tensor::Recorder;

inline void report_kernel(std::string_view name, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                          std::span<const Tensor> overwritten) {
  Recorder::report({.kind = tensor::Operation::Kind::kernel,
                    .name = name,
                    .inputs = inputs,
                    .outputs = outputs,
                    .overwritten = overwritten});
}

}  // namespace metalloid::python
