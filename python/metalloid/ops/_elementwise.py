"""Ops on each element. Inputs are arrays or numbers, which are broadcast and promoted as in PyTorch."""

from typing import Any

from .._core import Tensor, from_dlpack
from .._dtypes import to_dtype
from ._call import call


def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """`input + alpha * other`."""
    return call("add", (input, other), {"alpha": alpha})[0]


def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """`input - alpha * other`."""
    return call("sub", (input, other), {"alpha": alpha})[0]


def axpy(alpha: float, x: Any, y: Any) -> Tensor:
    """`alpha * x + y`, as a new tensor."""
    return call("axpy", (x, y), {"alpha": alpha})[0]


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """`rounding_mode` is "trunc" or "floor". Without it, integers become float32."""
    return call("div", (input, other), {"rounding_mode": rounding_mode})[0]


def floor_divide(input: Any, other: Any) -> Tensor:
    return div(input, other, rounding_mode="floor")


def pow(input: Any, exponent: Any) -> Tensor:
    return call("pow", (input, exponent))[0]


def mul(input: Any, other: Any) -> Tensor:
    return call("mul", (input, other))[0]


def remainder(input: Any, other: Any) -> Tensor:
    return call("remainder", (input, other))[0]


def maximum(input: Any, other: Any) -> Tensor:
    return call("maximum", (input, other))[0]


def minimum(input: Any, other: Any) -> Tensor:
    return call("minimum", (input, other))[0]


def eq(input: Any, other: Any) -> Tensor:
    return call("eq", (input, other))[0]


def ne(input: Any, other: Any) -> Tensor:
    return call("ne", (input, other))[0]


def lt(input: Any, other: Any) -> Tensor:
    return call("lt", (input, other))[0]


def le(input: Any, other: Any) -> Tensor:
    return call("le", (input, other))[0]


def gt(input: Any, other: Any) -> Tensor:
    return call("gt", (input, other))[0]


def ge(input: Any, other: Any) -> Tensor:
    return call("ge", (input, other))[0]


def logical_and(input: Any, other: Any) -> Tensor:
    return call("logical_and", (input, other))[0]


def logical_or(input: Any, other: Any) -> Tensor:
    return call("logical_or", (input, other))[0]


def bitwise_and(input: Any, other: Any) -> Tensor:
    return call("bitwise_and", (input, other))[0]


def bitwise_or(input: Any, other: Any) -> Tensor:
    return call("bitwise_or", (input, other))[0]


def bitwise_xor(input: Any, other: Any) -> Tensor:
    return call("bitwise_xor", (input, other))[0]


def where(condition: Any, input: Any, other: Any) -> Tensor:
    return call("where", (condition, input, other))[0]


def clamp_min(input: Any, min: Any) -> Tensor:
    return call("clamp_min", (input, min))[0]


def clamp_max(input: Any, max: Any) -> Tensor:
    return call("clamp_max", (input, max))[0]


def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    if (min is None) == (max is None):
        return call("clamp", (input, min, max))[0]
    return clamp_min(input, min) if max is None else clamp_max(input, max)


def neg(input: Any) -> Tensor:
    return call("neg", (input,))[0]


def abs(input: Any) -> Tensor:
    return call("abs", (input,))[0]


def sign(input: Any) -> Tensor:
    return call("sign", (input,))[0]


def reciprocal(input: Any) -> Tensor:
    return call("reciprocal", (input,))[0]


def square(input: Any) -> Tensor:
    return call("square", (input,))[0]


def sqrt(input: Any) -> Tensor:
    return call("sqrt", (input,))[0]


def rsqrt(input: Any) -> Tensor:
    return call("rsqrt", (input,))[0]


def exp(input: Any) -> Tensor:
    return call("exp", (input,))[0]


def expm1(input: Any) -> Tensor:
    return call("expm1", (input,))[0]


def log(input: Any) -> Tensor:
    return call("log", (input,))[0]


def log1p(input: Any) -> Tensor:
    return call("log1p", (input,))[0]


def sin(input: Any) -> Tensor:
    return call("sin", (input,))[0]


def cos(input: Any) -> Tensor:
    return call("cos", (input,))[0]


def erf(input: Any) -> Tensor:
    return call("erf", (input,))[0]


def floor(input: Any) -> Tensor:
    return call("floor", (input,))[0]


def ceil(input: Any) -> Tensor:
    return call("ceil", (input,))[0]


def round(input: Any) -> Tensor:
    """To the nearest integer, with ties to even."""
    return call("round", (input,))[0]


def isnan(input: Any) -> Tensor:
    return call("isnan", (input,))[0]


def logical_not(input: Any) -> Tensor:
    return call("logical_not", (input,))[0]


def bitwise_not(input: Any) -> Tensor:
    return call("bitwise_not", (input,))[0]


def sigmoid(input: Any) -> Tensor:
    return call("sigmoid", (input,))[0]


def tanh(input: Any) -> Tensor:
    return call("tanh", (input,))[0]


def _activate(name: str, input: Any, inplace: bool, attributes: dict[str, Any] | None = None) -> Tensor:
    result = call(name, (input,), attributes)[0]
    if not inplace:
        return result
    target = input if isinstance(input, Tensor) else from_dlpack(input)
    target[...] = result
    return target


def relu(input: Any, inplace: bool = False) -> Tensor:
    return _activate("relu", input, inplace)


def relu6(input: Any, inplace: bool = False) -> Tensor:
    return _activate("relu6", input, inplace)


def silu(input: Any, inplace: bool = False) -> Tensor:
    return _activate("silu", input, inplace)


def selu(input: Any, inplace: bool = False) -> Tensor:
    return _activate("selu", input, inplace)


def hardswish(input: Any, inplace: bool = False) -> Tensor:
    return _activate("hardswish", input, inplace)


def mish(input: Any, inplace: bool = False) -> Tensor:
    return _activate("mish", input, inplace)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _activate("leaky_relu", input, inplace, {"negative_slope": negative_slope})


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _activate("elu", input, inplace, {"alpha": alpha})


def prelu(input: Any, weight: Any) -> Tensor:
    """`weight` has one slope for each position on axis 1, or one for all."""
    return call("prelu", (input, weight))[0]


def gelu(input: Any, approximate: str = "none") -> Tensor:
    """`approximate` is "none" or "tanh"."""
    return call("gelu", (input,), {"approximate": approximate})[0]


def cast(input: Any, dtype: Any) -> Tensor:
    """Converts as `Tensor.astype` does, but always to a new tensor, whose axes lie in the input's order."""
    return call("cast", (input,), {"dtype": to_dtype(dtype)})[0]


subtract = sub
multiply = mul
divide = div
true_divide = div
negative = neg
absolute = abs
clip = clamp
not_equal = ne
less = lt
less_equal = le
greater = gt
greater_equal = ge
