import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._arrays import warn_of_autograd
from ._trees import leaves, with_leaves


def _is_foreign(leaf: Any) -> bool:
    return hasattr(leaf, "__dlpack__") and not isinstance(leaf, _core.Tensor | np.generic)


def _with_tensors(argument: Any) -> Any:
    """An argument that holds no other library's array is passed as it is."""
    if isinstance(argument, _core.Tensor):
        return argument
    found = leaves(argument)
    if not any(map(_is_foreign, found)):
        return argument
    warn_of_autograd(found)
    return with_leaves(argument, [_core.from_dlpack(leaf) if _is_foreign(leaf) else leaf for leaf in found])


class fuse:
    """Runs a function's element-wise ops, and a reduction after them, as one generated kernel. It is also a decorator.

    The function runs on every call, so it may branch on values and use whatever it closes over. Arrays among the
    arguments, also inside tuples, lists and dicts, reach it as tensors that share their memory.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __get__(self, instance: Any, owner: type | None = None) -> "fuse":
        return self if instance is None else fuse(types.MethodType(self._function, instance))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(args, kwargs, None)

    def sources(self, /, *args: Any, **kwargs: Any) -> list[str]:
        """Calls the function, and returns the MSL of each kernel that was generated for it, in order."""
        texts: list[str] = []
        self._run(args, kwargs, texts)
        return texts

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The same as one text, for printing."""
        return "\n".join(self.sources(*args, **kwargs))

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any], texts: list[str] | None) -> Any:
        args = tuple(map(_with_tensors, args))
        kwargs = {name: _with_tensors(value) for name, value in kwargs.items()}
        tensors = [leaf for leaf in leaves([*args, *kwargs.values()]) if isinstance(leaf, _core.Tensor)]
        return _core.run_fused(lambda: self._function(*args, **kwargs), tensors, texts)
