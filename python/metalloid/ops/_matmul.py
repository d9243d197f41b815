"""Products of vectors and matrices."""

from typing import Any

from .._core import Tensor
from ._call import call


def dot(input: Any, tensor: Any) -> Tensor:
    """The sum of the products of two vectors' elements."""
    return call("dot", (input, tensor))[0]


def mv(input: Any, vec: Any) -> Tensor:
    """A matrix times a vector."""
    return call("mv", (input, vec))[0]


def mm(input: Any, mat2: Any) -> Tensor:
    """A matrix times a matrix."""
    return call("mm", (input, mat2))[0]


def bmm(input: Any, mat2: Any) -> Tensor:
    """The products of two stacks of matrices, of one length."""
    return call("bmm", (input, mat2))[0]


def matmul(input: Any, other: Any) -> Tensor:
    """The product of vectors, matrices or batches of matrices, which broadcast."""
    return call("matmul", (input, other))[0]


def addmv(input: Any, mat: Any, vec: Any, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`. If `beta` is 0, `input` is not read."""
    return call("addmv", (input, mat, vec), {"alpha": alpha, "beta": beta})[0]


def addmm(input: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`. If `beta` is 0, `input` is not read."""
    return call("addmm", (input, mat1, mat2), {"alpha": alpha, "beta": beta})[0]


def baddbmm(input: Any, batch1: Any, batch2: Any, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`. If `beta` is 0, `input` is not read."""
    return call("baddbmm", (input, batch1, batch2), {"alpha": alpha, "beta": beta})[0]


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input` times the transpose of `weight`, plus `bias`."""
    return call("linear", (input, weight, bias))[0]


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    bias: Any = None,
    trans_a: bool = False,
    trans_b: bool = False,
    activation: str | None = None,
) -> Tensor:
    """`activation(alpha * matmul(a, b) + beta * c + bias)`, for matrices or batches of them.

    `trans_a` and `trans_b` swap the last two axes of an operand. `c` and `bias` broadcast to the result, and `c` is not
    read if `beta` is 0. `activation` is "relu", "gelu", "gelu_tanh", "silu", "sigmoid" or "tanh".
    """
    attributes = {
        "alpha": alpha,
        "beta": beta,
        "trans_a": bool(trans_a),
        "trans_b": bool(trans_b),
        "activation": activation,
    }
    return call("gemm", (a, b, c, bias), attributes)[0]
