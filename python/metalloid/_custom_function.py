import copy
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from . import _core
from ._arrays import tensor, zeros
from ._core import Tensor
from ._trees import fill, hollow, in_order_of, leaves, leaves_of_kind, with_leaves


class custom_function:
    """Pairs a function with its own rule for gradients, as `mlx.core.custom_function` does.

    Use it as a decorator, and then `vjp` as another; or pass both functions. `value_and_grad` then uses the rule.
    Outside that, a call with PyTorch tensors among its arguments returns PyTorch tensors, and takes part in autograd.
    """

    def __init__(self, forward: Callable[..., Any], vjp: Callable[..., Any] | None = None) -> None:
        if not callable(forward):
            raise TypeError(f"forward must be callable, not {type(forward).__name__}")
        functools.update_wrapper(self, forward, updated=())
        self.forward = forward
        self._name: str = getattr(forward, "__name__", type(forward).__name__)
        self._rule: Callable[..., Any] | None = None
        self._rule_takes_outputs = False
        if vjp is not None:
            self.vjp(vjp)

    def vjp(self, rule: Callable[..., Any]) -> "custom_function":
        """Sets the vector-Jacobian product: `rule(primals, cotangents)` or `rule(primals, cotangents, outputs)`.

        `primals` is the only positional argument, or else a tuple of them. `cotangents` and `outputs` have the
        structure of the result. The rule returns a gradient or None for each primal.
        """
        if not callable(rule):
            raise TypeError(f"vjp must be callable, not {type(rule).__name__}")
        counts = [count for count in (2, 3) if _accepts(rule, count)]
        if not counts:
            raise TypeError("vjp must take (primals, cotangents) or (primals, cotangents, outputs)")
        self._rule = rule
        self._rule_takes_outputs = 3 in counts
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_recording = _core.is_recording()
        torch = sys.modules.get("torch")
        has_ours = is_recording and leaves_of_kind((args, kwargs), Tensor)
        if torch is not None and not has_ours and leaves_of_kind((args, kwargs), torch.Tensor):
            from ._torch import apply

            return apply(self, args, kwargs)
        # With no rule, the gradient is that of what the function is made of.
        if is_recording and self._rule is not None:
            return _call_recorded(self, args, kwargs)
        return self.forward(*args, **kwargs)


def apply_rule(
    function: custom_function, args: Any, cotangents: Any, outputs: Any, kind: type, convert: Callable[[Any], Any]
) -> list[Any]:
    """A gradient or None for each array of that kind among `args`. `convert` brings other arrays to that kind."""
    name = function._name
    if function._rule is None:
        raise RuntimeError(f"{name} has no gradient: give it one with @{name}.vjp")
    primals = args[0] if len(args) == 1 else args
    returned = function._rule(primals, cotangents, *([outputs] if function._rule_takes_outputs else []))

    inputs = leaves(primals)
    gradients = leaves(in_order_of(primals, returned))
    if len(gradients) != len(inputs):
        # The rule may leave out the primals that are not arrays.
        inputs = [leaf for leaf in inputs if hasattr(leaf, "__dlpack__")]
        gradients = leaves(returned)
    if len(gradients) != len(inputs):
        raise ValueError(f"the vjp of {name} returned {len(gradients)} gradients for {len(inputs)} arrays")

    matched = []
    for position, (primal, gradient) in enumerate(zip(inputs, map(convert, gradients), strict=True)):
        if not isinstance(primal, kind):
            continue
        if gradient is not None and not hasattr(gradient, "__dlpack__"):
            raise TypeError(f"the vjp of {name} returned a {type(gradient).__name__} as gradient {position}")
        expected = tuple(inputs[position].shape)
        if gradient is not None and tuple(gradient.shape) != expected:
            raise ValueError(
                f"the vjp of {name} returned the shape {tuple(gradient.shape)} as gradient {position}, "
                f"whose primal has the shape {expected}"
            )
        matched.append(gradient)
    return matched


def _to_ours(value: Any) -> Any:
    """It copies, as the other library may use its array again."""
    return tensor(value).clone() if hasattr(value, "__array__") and not isinstance(value, Tensor) else value


def _as_it_is_now(value: Any) -> Any:
    if isinstance(value, Tensor) or not hasattr(value, "__dlpack__"):
        return value
    return value.clone() if hasattr(value, "clone") else copy.copy(value)


def _call_recorded(function: custom_function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # The tape keeps the tensors, and sees if they are overwritten. It would not see that of other libraries' arrays.
    kept_args = hollow(with_leaves(args, map(_as_it_is_now, leaves(args))), Tensor)
    hollow_result = None

    def forward(inputs: list[Tensor]) -> list[Tensor]:
        nonlocal hollow_result
        result = function.forward(*fill(hollow(args, Tensor), inputs), **kwargs)
        result = with_leaves(result, map(_to_ours, leaves(result)))
        hollow_result = hollow(result, Tensor)
        return leaves_of_kind(result, Tensor)

    def rule(primals: list[Tensor], cotangents: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        trees = fill(kept_args, primals), fill(hollow_result, cotangents), fill(hollow_result, outputs)
        gradients = apply_rule(function, *trees, Tensor, _to_ours)
        return [
            zeros((), primal.dtype, primal.device).broadcast_to(primal.shape) if gradient is None else gradient
            for primal, gradient in zip(primals, gradients, strict=True)
        ]

    outputs = _core.call_custom_function(forward, rule, leaves_of_kind(args, Tensor))
    return fill(hollow_result, outputs)


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True
