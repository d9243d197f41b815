"""Tensors from Python's data, and back."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import Tensor, empty, from_dlpack
from ._dtypes import DType, find_code, to_dtype
from ._errors import Error, RangeError

_NARROW_TYPES = {"b": DType.bool_, "i": DType.int32, "u": DType.int32, "f": DType.float32, "c": DType.complex64}


def _from_numbers(numbers: Any, dtype: DType | None) -> Tensor:
    try:
        found = np.asarray(numbers)
    except ValueError as error:
        raise ValueError(f"array is not rectangular: {error}") from None
    kind = found.dtype.kind
    if kind == "O" and all(isinstance(number, int) for number in found.flat):
        kind = "i"
    if kind not in _NARROW_TYPES:
        raise TypeError(f"array must hold only numbers, but NumPy takes it for {found.dtype}")
    dtype = dtype or _NARROW_TYPES[kind]
    if dtype is DType.bfloat16:
        return from_dlpack(found.astype(np.float64)).astype(dtype)
    if dtype.dtype.kind in "iu" and found.size > 0:
        limits = np.iinfo(dtype.dtype)
        exact = np.array(numbers, dtype=object) if kind == "f" else found
        for extreme in (exact.min(), exact.max()):
            if not limits.min <= np.asarray(extreme).item() <= limits.max:
                raise RangeError(f"array holds {extreme}, which does not fit in {dtype}; pass another dtype")
    with np.errstate(over="ignore"):
        # The clone's memory is ours alone, so calls on it need not wait.
        return from_dlpack(np.array(numbers, dtype.dtype)).clone()


def tensor(array: Any, device: Any = None, *, dtype: Any = None) -> Tensor:
    """A tensor of an array, a number or nested lists.

    It shares an array's memory, unless it has to move it to `device` or convert it to `dtype`. Python's floats become
    float32 and its ints int32, on the CPU if no device is named.
    """
    target = None if dtype is None else to_dtype(dtype)
    if hasattr(array, "__dlpack__"):
        result = from_dlpack(array)
    elif hasattr(array, "__array__") or isinstance(array, memoryview):
        result = from_dlpack(np.asarray(array))
    elif isinstance(array, int | float | complex | Sequence) and not isinstance(array, str | bytes):
        result = _from_numbers(array, target)
    else:
        raise TypeError(f"array must be an array, a number or a list, not {type(array).__name__}")
    if device is not None:
        result = result.to(device)
    return result if target is None else result.astype(target)


def full(shape: int | Sequence[int], value: complex, dtype: Any = None, device: Any = None) -> Tensor:
    """A tensor with `value` in every element. By default it has the value's type, and is on the CPU."""
    element = tensor(value, dtype=dtype)
    result = empty(shape, element.dtype, device)
    result[...] = element.item()
    return result


def zeros(shape: int | Sequence[int], dtype: Any = None, device: Any = None) -> Tensor:
    """A tensor of zeros. By default it is float32, and on the CPU."""
    result = empty(shape, dtype, device)
    result[...] = 0
    return result


def warn_of_autograd(values: Iterable[Any]) -> None:
    """An op looks like PyTorch's own, so its caller may expect that a gradient will pass through it."""
    for value in values:
        if getattr(value, "requires_grad", False) and (torch := sys.modules.get("torch")) and torch.is_grad_enabled():
            # From this one place, it shows once in a process.
            warnings.warn(
                "a PyTorch tensor requires grad, but PyTorch's autograd does not see Metalloid's ops: "
                "use metalloid.custom_function, or else torch.no_grad() or detach()",
                stacklevel=1,
            )


def recover(array: Any, name: str, error: BaseException, may_copy: bool) -> Tensor:
    """The extension calls this for an array that it could not share through DLPack."""
    if isinstance(error, Error | MemoryError) or not isinstance(error, Exception):
        raise error
    torch = sys.modules.get("torch")
    if isinstance(array, np.ndarray):
        if array.dtype.name == "bfloat16":
            return from_dlpack(array.view(np.uint16)).view(DType.bfloat16)
        if find_code(array.dtype) is None:
            raise TypeError(f"{name} has the dtype {array.dtype}, which Metalloid does not have")
        is_plain = array.flags.owndata and array.flags.carray and array.dtype.isnative
        if may_copy and not is_plain:
            return from_dlpack(np.array(array, array.dtype.newbyteorder("="), order="C"))
    elif torch is not None and isinstance(array, torch.Tensor):
        if find_code(array.dtype) is None:
            raise TypeError(f"{name} has the dtype {array.dtype}, which Metalloid does not have")
        if may_copy and (array.is_conj() or array.is_neg()):
            return from_dlpack(array.resolve_conj().resolve_neg())
    raise TypeError(f"{name} cannot be shared: {str(error).partition(chr(10))[0]}") from error


def _to_numpy(self: Tensor, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    host = self.to("cpu") if self.device.backend == "cuda" else self
    if host.dtype is DType.bfloat16:
        host = host.astype(DType.float32)
    shared = np.from_dlpack(host)
    array: NDArray[Any] = np.asarray(shared, dtype)
    copied = host is not self or array is not shared
    if copied and copy is False:
        raise ValueError(f"copy is False, but a {self.dtype} tensor on {self.device} cannot be shared as {array.dtype}")
    return array.copy() if copy and not copied else array


def _describe(self: Tensor) -> str:
    values = np.array2string(np.asarray(self), separator=", ", prefix="tensor(")
    return f"tensor({values}, dtype={self.dtype}, device='{self.device}')"


def _rows(self: Tensor) -> Iterator[Tensor]:
    return (self[row] for row in range(len(self)))


def _restore(bits: NDArray[Any], dtype: DType, device: str) -> Tensor:
    return from_dlpack(bits).view(dtype).clone().to(device)


def _reduce(self: Tensor) -> tuple[Any, ...]:
    bits = self.view(DType.uint16) if self.dtype is DType.bfloat16 else self
    return _restore, (np.asarray(bits), self.dtype, str(self.device))


for _name, _method in {
    "__array__": _to_numpy,
    "__iter__": _rows,
    "__reduce__": _reduce,
    "__repr__": _describe,
    "numpy": lambda self: _to_numpy(self),
    "tolist": lambda self: _to_numpy(self).tolist(),
}.items():
    setattr(Tensor, _name, _method)
