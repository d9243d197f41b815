"""Gives Tensor its operators. Importing this module does so."""

from collections.abc import Callable
from typing import Any

from .._core import Tensor
from . import _elementwise as ops
from ._call import call

_Binary = Callable[[Any, Any], Tensor]


def _matmul(input: Any, other: Any) -> Tensor:
    return call("matmul", (input, other))[0]


def _operator(op: _Binary, *, reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, int | float) and not hasattr(other, "dtype"):
            return NotImplemented
        return op(other, self) if reflected else op(self, other)

    return method


def _category(tensor: Tensor) -> int:
    name = str(tensor.dtype)
    return 0 if "bool" in name else 1 if "int" in name else 2


def _in_place(op: _Binary) -> Callable[[Tensor, Any], Any]:
    def update(self: Tensor, other: Any) -> Tensor:
        result = op(self, other)
        if result.shape != self.shape or _category(result) > _category(self):
            raise ValueError(
                f"{op.__name__}: expected a result that fits in place, in {self.dtype} of the shape {self.shape}, "
                f"but got {result.dtype} of the shape {result.shape}"
            )
        self[...] = result
        return self

    return _operator(update)


_ARITHMETIC: dict[str, _Binary] = {
    "add": ops.add,
    "sub": ops.sub,
    "mul": ops.mul,
    "truediv": ops.div,
    "floordiv": ops.floor_divide,
    "mod": ops.remainder,
    "pow": ops.pow,
    "and": ops.bitwise_and,
    "or": ops.bitwise_or,
    "xor": ops.bitwise_xor,
    "matmul": _matmul,
}

for _name, _op in _ARITHMETIC.items():
    setattr(Tensor, f"__{_name}__", _operator(_op))
    setattr(Tensor, f"__r{_name}__", _operator(_op, reflected=True))
    if _op is not _matmul:
        setattr(Tensor, f"__i{_name}__", _in_place(_op))

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Tensor, f"__{_name}__", _operator(getattr(ops, _name)))

for _name, _value in {
    "__neg__": ops.neg,
    "__pos__": lambda self: self,
    "__abs__": ops.abs,
    "__invert__": ops.bitwise_not,
    "__hash__": object.__hash__,
    # NumPy then leaves `array * tensor` to us, so that it stays on the device, and has a gradient.
    "__array_priority__": 1000,
}.items():
    setattr(Tensor, _name, _value)
