"""Reductions, cumulative sums and sorting. `dim` is an axis or several, and None means all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import Tensor
from ._call import call

Dims = int | Sequence[int] | None


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def sum(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The input is converted to `dtype` first. Without one, integers become int64."""
    return call("sum", (input,), {"dim": dim, "keepdim": keepdim, "dtype": dtype})[0]


def prod(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return call("prod", (input,), {"dim": dim, "keepdim": keepdim, "dtype": dtype})[0]


def mean(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return call("mean", (input,), {"dim": dim, "keepdim": keepdim, "dtype": dtype})[0]


def amax(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return call("amax", (input,), {"dim": dim, "keepdim": keepdim})[0]


def amin(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return call("amin", (input,), {"dim": dim, "keepdim": keepdim})[0]


def _extreme(name: str, pairwise: str, input: Any, dim: Any, keepdim: bool, other: Any) -> Any:
    if hasattr(dim, "__dlpack__") and other is None:
        dim, other = None, dim
    if other is not None:
        if dim is not None or keepdim:
            raise TypeError(f"{name}: expected either dim and keepdim or other, but got both")
        return call(pairwise, (input, other))[0]
    if dim is None:
        return call(f"a{name}", (input,), {"keepdim": keepdim})[0]
    return ValuesAndIndices(*call(name, (input,), {"dim": dim, "keepdim": keepdim}))


def max(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The greatest element; the greatest along `dim`, with their indices; or, given a second array, `maximum`."""
    return _extreme("max", "maximum", input, dim, keepdim, other)


def min(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The least element; the least along `dim`, with their indices; or, given a second array, `minimum`."""
    return _extreme("min", "minimum", input, dim, keepdim, other)


def argmax(input: Any, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """NaN wins, and of equal elements the first. Without `dim`, the index counts in row-major order."""
    return call("argmax", (input,), {"dim": dim, "keepdim": keepdim})[0]


def argmin(input: Any, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return call("argmin", (input,), {"dim": dim, "keepdim": keepdim})[0]


def any(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return call("any", (input,), {"dim": dim, "keepdim": keepdim})[0]


def all(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return call("all", (input,), {"dim": dim, "keepdim": keepdim})[0]


def _spread(name: str, input: Any, dim: Dims, unbiased: bool | None, keepdim: bool, correction: float | None) -> Tensor:
    # PyTorch also has the form var(input, unbiased).
    if isinstance(dim, bool) and unbiased is None:
        dim, unbiased = None, dim
    if unbiased is not None:
        if correction is not None:
            raise TypeError(f"{name}: expected either unbiased or correction, but got both")
        correction = 1 if unbiased else 0
    return call(name, (input,), {"dim": dim, "keepdim": keepdim, "correction": correction})[0]


def var(
    input: Any,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The divisor is the count less `correction`, which is 1 by default."""
    return _spread("var", input, dim, unbiased, keepdim, correction)


def std(
    input: Any,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread("std", input, dim, unbiased, keepdim, correction)


def vector_norm(x: Any, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """As `torch.linalg.vector_norm`."""
    return call("vector_norm", (x,), {"ord": ord, "dim": dim, "keepdim": keepdim, "dtype": dtype})[0]


def norm(
    input: Any, p: float | str | None = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """As `torch.norm`: the elements along `dim` count as one vector. There is no nuclear norm."""
    if isinstance(p, str) and p != "fro":
        raise ValueError(f"norm: expected a number or 'fro' for p, but got {p!r}")
    return vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype)


def cumsum(input: Any, dim: int, *, dtype: Any = None) -> Tensor:
    return call("cumsum", (input,), {"dim": dim, "dtype": dtype})[0]


def sort(input: Any, dim: int = -1, descending: bool = False, stable: bool | None = False) -> ValuesAndIndices:
    """NaN counts as the greatest. The sort is stable whatever `stable` is."""
    return ValuesAndIndices(*call("sort", (input,), {"dim": dim, "descending": descending}))


def argsort(input: Any, dim: int = -1, descending: bool = False, stable: bool | None = False) -> Tensor:
    return sort(input, dim, descending, stable).indices


def topk(input: Any, k: int, dim: int | None = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The first `k` of a stable sort. They are in order whatever `sorted` is."""
    return ValuesAndIndices(*call("topk", (input,), {"k": k, "dim": dim, "largest": largest, "sorted": sorted}))
