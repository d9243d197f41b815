// elementwise_backward: a gradient times the derivative of an element-wise op.
#include "ops/builtin_ops.h"
#include "ops/elementwise/functions.h"

namespace metalloid::ops {

void add_elementwise_backward_ops(Definitions& ops) {
  ElementwiseFunction::Modes functions{"function", std::string("square"), {}};
  // As in kernels/backward/derivatives.h.
  for (const std::string name :
       {"abs",    "square", "reciprocal", "sqrt",       "rsqrt",     "expm1",    "log1p",   "sin",
        "cos",    "erf",    "divisor",    "modulus",    "base",      "exponent", "maximum", "minimum",
        "factor", "relu",   "relu6",      "leaky_relu", "slope",     "elu",      "selu",    "sigmoid",
        "tanh",   "silu",   "gelu",       "gelu_tanh",  "hardswish", "mish"}) {
    functions.modes.push_back({name, name + "_backward", TypeRule::floating});
  }
  ops.push_back(elementwise_op({.name = "elementwise_backward",
                                .inputs = {"grad_output", "input", "other"},
                                .rule = TypeRule::floating,
                                .modes = std::move(functions),
                                .file = "backward/elementwise.metal"}));
}

}  // namespace metalloid::ops
