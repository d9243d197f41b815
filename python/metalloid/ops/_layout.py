"""Layout and indexing, for every element type. The functions up to `slice` return views of their input."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import warn_of_autograd
from .._core import Tensor, from_dlpack
from ._call import call

Integers = int | Sequence[int]


def _tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    warn_of_autograd([array])
    return from_dlpack(array)


def _integers(values: Any) -> list[int]:
    try:
        return [operator.index(values)]
    except TypeError:
        return [operator.index(value) for value in values]


def _axis(op: str, dim: int, rank: int) -> int:
    count = max(rank, 1)
    if not -count <= operator.index(dim) < count:
        raise IndexError(f"{op}: expected a dimension from {-count} to {count - 1}, but got {dim}")
    return dim % count


def _distinct_axes(op: str, x: Tensor, dims: Integers) -> list[int]:
    """From the last to the first."""
    axes = sorted((_axis(op, dim, x.ndim) for dim in _integers(dims)), reverse=True)
    if len(set(axes)) != len(axes):
        raise ValueError(f"{op}: expected each dimension at most once, but got {dims}")
    return axes if x.ndim else []


def _extent(op: str, x: Tensor, dim: int) -> int:
    if x.ndim == 0:
        raise ValueError(f"{op}: expected 1 or more dimensions, but got none")
    return x.shape[_axis(op, dim, x.ndim)]


def transpose(input: Any, dim0: int, dim1: int) -> Tensor:
    x = _tensor(input)
    first, second = _axis("transpose", dim0, x.ndim), _axis("transpose", dim1, x.ndim)
    return x if first == second else x.transpose(first, second)


def permute(input: Any, dims: Sequence[int]) -> Tensor:
    return _tensor(input).permute(dims)


def reshape(input: Any, shape: Integers) -> Tensor:
    """A copy, if no strides can describe the result."""
    return _tensor(input).reshape(shape)


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """A copy, if no strides can describe the result."""
    x = _tensor(input)
    first, last = _axis("flatten", start_dim, x.ndim), _axis("flatten", end_dim, x.ndim)
    if first > last:
        raise ValueError(f"flatten: expected start_dim not to follow end_dim, but got {start_dim} and {end_dim}")
    return x.reshape((*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :]))


def squeeze(input: Any, dim: Integers | None = None) -> Tensor:
    """Drops all the axes of extent 1, or those of them that are named."""
    x = _tensor(input)
    for axis in _distinct_axes("squeeze", x, range(x.ndim) if dim is None else dim):
        if x.shape[axis] == 1:
            x = x.squeeze(axis)
    return x


def unsqueeze(input: Any, dim: int) -> Tensor:
    x = _tensor(input)
    return x.unsqueeze(_axis("unsqueeze", dim, x.ndim + 1))


def flip(input: Any, dims: Integers) -> Tensor:
    x = _tensor(input)
    for axis in _distinct_axes("flip", x, dims):
        x = x.flip(axis)
    return x


def split(tensor: Any, split_size_or_sections: Integers, dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces of one size, of which the last may be short, or of the sizes given."""
    x = _tensor(tensor)
    extent = _extent("split", x, dim)
    if isinstance(split_size_or_sections, int | np.integer):
        size = int(split_size_or_sections)
        if size < 0 or (size == 0 and extent != 0):
            raise ValueError(f"split: expected a positive size, but got {size}")
        sizes = [min(size, extent - start) for start in range(0, extent, size)] if extent else [0]
    else:
        sizes = _integers(split_size_or_sections)
        if sum(sizes) != extent or min(sizes, default=0) < 0:
            raise ValueError(f"split: expected sizes that add up to {extent}, but got {tuple(sizes)}")
    starts = itertools.accumulate(sizes, initial=0)
    return tuple(slice(x, dim, start, end) for start, end in itertools.pairwise(starts))


def chunk(input: Any, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces."""
    x = _tensor(input)
    extent = _extent("chunk", x, dim)
    if operator.index(chunks) <= 0:
        raise ValueError(f"chunk: expected a positive number of chunks, but got {chunks}")
    return split(x, -(-extent // chunks) if extent else [0] * chunks, dim)


def narrow(input: Any, dim: int, start: int, length: int) -> Tensor:
    x = _tensor(input)
    extent, start = _extent("narrow", x, dim), operator.index(start)
    if not -extent <= start <= extent:
        raise IndexError(f"narrow: expected a start from {-extent} to {extent}, but got {start}")
    start += extent if start < 0 else 0
    if not 0 <= length <= extent - start:
        raise ValueError(f"narrow: expected a length from 0 to {extent - start}, but got {length}")
    return slice(x, dim, start, start + length)


def slice(input: Any, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    """`start:end:step` along one axis."""
    x = _tensor(input)
    _extent("slice", x, dim)
    if step == 0:
        raise ValueError("slice: expected a step other than 0")
    return x[(*[np.s_[:]] * (dim % x.ndim), np.s_[start:end:step])]


def contiguous(input: Any) -> Tensor:
    """The input itself, if it is row-major, and else such a copy."""
    x = _tensor(input)
    return x if x.is_contiguous() else call("contiguous", (x,))[0]


def _list(op: str, tensors: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{op}: expected a list or a tuple for tensors, but got {type(tensors).__name__}")
    return tensors


def cat(tensors: Sequence[Any], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """`axis` is another name for `dim`."""
    return call("cat", _list("cat", tensors), {"dim": dim if axis is None else axis})[0]


concat = concatenate = cat


def stack(tensors: Sequence[Any], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """`axis` is another name for `dim`."""
    return call("stack", _list("stack", tensors), {"dim": dim if axis is None else axis})[0]


def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: complex | None = None) -> Tensor:
    """`pad` has the amounts before and after the last axis, then those of the one before it. A negative one cuts."""
    return call("pad", (input, 0 if value is None else value), {"pad": pad, "mode": mode})[0]


def tile(input: Any, dims: Integers) -> Tensor:
    return call("tile", (input,), {"dims": dims})[0]


def repeat(input: Any, *repeats: Integers) -> Tensor:
    """As `torch.Tensor.repeat`: a count for each axis, and perhaps more."""
    return call("repeat", (input,), {"repeats": repeats[0] if len(repeats) == 1 else repeats})[0]


def repeat_interleave(input: Any, repeats: int, dim: int | None = None, *, output_size: int | None = None) -> Tensor:
    """Each element, `repeats` times. With no `dim`, the input is flattened first."""
    if hasattr(repeats, "__dlpack__"):
        counts = _tensor(repeats)
        if counts.size != 1:
            raise ValueError(f"repeat_interleave: expected one count for repeats, but got {counts.size}")
        repeats = counts.item()
    result = call("repeat_interleave", (input,), {"repeats": repeats, "dim": dim})[0]
    if output_size not in (None, extent := result.shape[dim or 0]):
        raise ValueError(f"repeat_interleave: expected {extent} for output_size, but got {output_size}")
    return result


def gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Tensor:
    """Gradients are dense, whatever `sparse_grad` is."""
    return call("gather", (input, index), {"dim": dim})[0]


def index_select(input: Any, dim: int, index: Any) -> Tensor:
    return call("index_select", (input, index), {"dim": dim})[0]


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient, and gradients are dense."""
    if max_norm is not None or scale_grad_by_freq:
        given = "scale_grad_by_freq" if max_norm is None else "max_norm"
        raise ValueError(f"embedding: expected neither max_norm nor scale_grad_by_freq, but got {given}")
    return call("embedding", (input, weight), {"padding_idx": padding_idx})[0]


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """With -1, it reads the tensor to find the number of classes."""
    x = _tensor(tensor)
    if num_classes == -1 and x.size and x.dtype in ("int64", "int32"):
        num_classes = int(np.asarray(x).max(initial=0)) + 1
    return call("one_hot", (x,), {"num_classes": num_classes})[0]


def scatter(
    input: Any, dim: int, index: Any, src: Any = None, *, value: complex | None = None, reduce: str | None = None
) -> Tensor:
    """`src` is an array or a number. Of duplicate indices the last wins, unless `reduce` is "add" or "multiply"."""
    if (src is None) == (value is None):
        raise TypeError(f"scatter: expected one of src and value, but got {'neither' if src is None else 'both'}")
    return call("scatter", (input, index, value if src is None else src), {"dim": dim, "reduce": reduce})[0]


def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Tensor:
    return call("scatter_add", (input, index, src), {"dim": dim})[0]


def scatter_reduce(input: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True) -> Tensor:
    """`reduce` is "sum", "prod", "mean", "amax" or "amin"."""
    attributes = {"dim": dim, "reduce": reduce, "include_self": include_self}
    return call("scatter_reduce", (input, index, src), attributes)[0]


def index_add(input: Any, dim: int, index: Any, source: Any, *, alpha: float = 1) -> Tensor:
    return call("index_add", (input, index, source), {"dim": dim, "alpha": alpha})[0]
