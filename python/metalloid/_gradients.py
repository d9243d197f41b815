"""Gradients in reverse mode, with the signatures of MLX's."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._arrays import tensor
from ._core import Tensor
from ._dtypes import DType
from ._trees import fill, hollow, in_order_of, leaves, leaves_of_kind, with_leaves

_FLOATING = (DType.float16, DType.bfloat16, DType.float32, DType.float64)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__array__") or isinstance(value, float)


def _as_tensors(tree: Any, name: str) -> Any:
    """The tree with a floating tensor for each leaf but None."""
    if isinstance(tree, dict):
        return {key: _as_tensors(branch, f"{name}[{key!r}]") for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return with_leaves(tree, leaves([_as_tensors(branch, f"{name}[{i}]") for i, branch in enumerate(tree)]))
    if tree is None:
        return None
    if not _is_array(tree):
        raise TypeError(f"{name} must be an array or a float to have a gradient, not {type(tree).__name__}")
    converted = tensor(tree)
    if converted.dtype not in _FLOATING:
        raise TypeError(f"{name} must have a floating type to have a gradient, not {converted.dtype}")
    return converted


def _check_callable(fun: Any) -> None:
    if not callable(fun):
        raise TypeError(f"fun must be callable, not {type(fun).__name__}")


def _checked_output(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise TypeError(f"fun must return a metalloid.Tensor, not {kind}: gradients follow only Metalloid's operations")
    return value


def _positions_and_names(argnums: Any, argnames: Any) -> tuple[list[int], list[str]]:
    names = [argnames] if isinstance(argnames, str) else list(argnames)
    if argnums is None:
        argnums = [] if names else [0]
    try:
        positions = [operator.index(each) for each in (argnums if isinstance(argnums, Sequence) else [argnums])]
    except TypeError:
        raise TypeError(f"argnums must be an int or a sequence of ints, not {argnums!r}") from None
    if not positions and not names:
        raise ValueError("argnums and argnames are both empty")
    if any(position < 0 for position in positions):
        raise ValueError(f"argnums is {argnums}, but must not be negative")
    if len({*positions, *names}) != len(positions) + len(names):
        raise ValueError(f"an argument is named twice in {[*positions, *names]}")
    return positions, names


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] | None = None, argnames: str | Sequence[str] = ()
) -> Callable[..., tuple[Any, Any]]:
    """Returns a function that gives what `fun` returns, and the gradient of that with respect to some arguments.

    `fun` returns a tensor of one element, or a tuple or list that starts with one. The arguments are those at `argnums`
    (by default the first) and those that are passed by the keywords `argnames`. Each is an array, or has arrays nested
    in lists, tuples and dicts, and its gradient has the same structure. The gradients of several positions come as a
    tuple, and with `argnames` there is a pair: those of the positions or None, and a dict.
    """
    _check_callable(fun)
    positions, names = _positions_and_names(argnums, argnames)

    @functools.wraps(fun, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if max(positions, default=-1) >= len(args):
            raise ValueError(f"argnums has {max(positions)}, but the call has {len(args)} positional arguments")
        if missing := [name for name in names if name not in kwargs]:
            raise ValueError(f"argnames has {missing[0]!r}, but the call has no such keyword argument")
        chosen: dict[Any, Any] = {i: _as_tensors(args[i], f"argument {i}") for i in positions}
        chosen |= {name: _as_tensors(kwargs[name], f"argument {name!r}") for name in names}
        structure = hollow(chosen, Tensor)
        result: Any = None

        def run(watched: list[Tensor]) -> list[Tensor]:
            nonlocal result
            given = fill(structure, watched)
            positional = [given.get(i, each) for i, each in enumerate(args)]
            result = fun(*positional, **{name: given.get(name, each) for name, each in kwargs.items()})
            return [_checked_output(result[0] if isinstance(result, list | tuple) and result else result)]

        gradients = fill(structure, _core.value_and_grad(run, leaves_of_kind(chosen, Tensor))[1])
        by_position = gradients[positions[0]] if len(positions) == 1 else tuple(gradients[i] for i in positions) or None
        return result, (by_position, {name: gradients[name] for name in names}) if names else by_position

    return both


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] | None = None, argnames: str | Sequence[str] = ()
) -> Callable[..., Any]:
    """As `value_and_grad`, but the function gives only the gradient, and `fun` returns only its one tensor."""
    _check_callable(fun)
    both = value_and_grad(lambda *args, **kwargs: _checked_output(fun(*args, **kwargs)), argnums, argnames)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return both(*args, **kwargs)[1]

    return gradient


def vjp(fun: Callable[..., Any], primals: Sequence[Any], cotangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Returns a list of the outputs of `fun(*primals)`, and a list with a vector-Jacobian product for each primal.

    There is a cotangent for each output, of its shape. Primals and outputs may have arrays nested in them.
    """
    _check_callable(fun)
    for name, given in [("primals", primals), ("cotangents", cotangents)]:
        if not isinstance(given, list | tuple):
            raise TypeError(f"{name} must be a list or a tuple, not {type(given).__name__}")
    converted = _as_tensors(list(primals), "primals")
    structure = hollow(converted, Tensor)
    outputs: list[Any] = []

    def run(watched: list[Tensor]) -> list[Tensor]:
        result = fun(*fill(structure, watched))
        outputs.extend(result if isinstance(result, list | tuple) else [result])
        if len(leaves(outputs)) != len(leaves(cotangents)):
            counts = f"{len(leaves(outputs))} in all, but got {len(leaves(cotangents))}"
            raise ValueError(f"vjp: expected one cotangent for each output, {counts}")
        return [_checked_output(leaf) for leaf in leaves(in_order_of(cotangents, outputs))]

    _, products = _core.vjp(run, leaves_of_kind(converted, Tensor), [tensor(leaf) for leaf in leaves(cotangents)])
    return outputs, fill(structure, products)


def stop_gradient(a: Any) -> Any:
    """A view of an array, or of each that is nested in `a`, which gradients take for a constant."""
    return with_leaves(a, (_core.stop_gradient(tensor(leaf)) if _is_array(leaf) else leaf for leaf in leaves(a)))
