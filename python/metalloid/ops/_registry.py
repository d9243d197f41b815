"""Looks into the registry, and adds to it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from .. import _core
from .._layout import Layout, Problem
from ._call import call, current_options, merged_options, require

_PlanFunction = TypeVar("_PlanFunction", bound=Callable[[_core.Planner], None])

# As OpDefinition::Input::Kind.
_KINDS_BY_SUFFIX = {"?": 1, "|number": 2, "...": 3}


def names() -> list[str]:
    """Of all the registered ops."""
    return _core.op_names()


def _device_of(inputs: Sequence[Any], device: Any) -> Any:
    require("inputs", inputs, list | tuple, "a list or a tuple")
    if device is not None:
        return device
    arrays = (_core.from_dlpack(each) for each in inputs if hasattr(each, "__dlpack__"))
    return next((array.device for array in arrays), None) or _core.best_device()


def variants(
    op: str, inputs: Sequence[Any] | None = None, attributes: dict[str, Any] | None = None, *, device: Any = None
) -> list[str]:
    """In the order of preference: all of them, or those that can run a call that is described as for `plan`."""
    require("op", op, str, "an op's name")
    if inputs is None:
        return _core.op_variants(op)
    return _core.supported_variants(op, inputs, attributes, _device_of(inputs, device), current_options.get())


def plan(
    op: str,
    inputs: Sequence[Any],
    attributes: dict[str, Any] | None = None,
    *,
    device: Any = None,
    variant: str | None = None,
    settings: Mapping[str, int] | None = None,
    half_precision: bool | None = None,
    software_float64: bool | None = None,
) -> _core.Plan:
    """Checks a call, and picks its variant and launch. An input is a Layout, an array, a number or None.

    The device is that of the first array, or else the best.
    """
    require("op", op, str, "an op's name")
    chosen = merged_options(
        variant=variant, settings=settings, half_precision=half_precision, software_float64=software_float64
    )
    return _core.plan_op(op, inputs, attributes, _device_of(inputs, device), chosen)


def _declared(input_name: str) -> tuple[str, int]:
    require("an input's name", input_name, str, "a str")
    for suffix, kind in _KINDS_BY_SUFFIX.items():
        if input_name.endswith(suffix):
            return input_name.removesuffix(suffix), kind
    return input_name, 0


def register_op(
    name: str,
    inputs: Sequence[str],
    infer: Callable[[Problem], Sequence[Layout]],
    attributes: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Adds an op, which `register_variant` then gives its kernels, and returns `function(*inputs, **attributes)`.

    An input's name may end in "?" if it is optional, "|number" if a number serves, or "..." for a list. `attributes`
    has their defaults, or None. `infer` raises an error for a bad call, or else returns a Layout for each output.
    """
    require("name", name, str, "a str")
    require("inputs", inputs, list | tuple, "a list of names")
    require("infer", infer, Callable, "a function")
    require("attributes", attributes, Mapping | None, "a dict of names and defaults")
    _core.define_op(name, [_declared(each) for each in inputs], dict(attributes or {}), infer)

    def function(*arrays: Any, **values: Any) -> Any:
        outputs = call(name, arrays, values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    function.__name__ = function.__qualname__ = name
    return function


def register_variant(
    op: str,
    name: str,
    *,
    supports: Callable[[Problem], bool] | None = None,
    suits: Callable[[Problem], bool] | None = None,
) -> Callable[[_PlanFunction], _PlanFunction]:
    """Decorates a function that gives its steps to a Planner. The variant is preferred to those that the op has.

    `supports` says whether it can run a call at all, and `suits` whether it should be picked for it.
    """
    require("op", op, str, "an op's name")
    require("name", name, str, "a str")
    require("supports", supports, (Callable, type(None)), "a function")
    require("suits", suits, (Callable, type(None)), "a function")

    def register(function: _PlanFunction) -> _PlanFunction:
        require("a variant", function, Callable, "a function")
        _core.define_variant(op, name, function, supports, suits)
        return function

    return register
