"""How every op is called, and the options in force."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from .. import _core
from .._arrays import warn_of_autograd


@dataclasses.dataclass(frozen=True)
class Options:
    variant: str | None = None
    settings: dict[str, int] = dataclasses.field(default_factory=dict)
    half_precision: bool = False
    software_float64: bool = False
    stream: Any = None


current_options: ContextVar[Options | None] = ContextVar("metalloid.ops.options", default=None)


def require(name: str, value: Any, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")


def merged_options(**given: Any) -> Options:
    """Those in force, with the ones that are not None replaced."""
    if given.get("settings") is not None:
        require("settings", given["settings"], Mapping, "a dict")
        given["settings"] = dict(given["settings"])
    changes = {name: value for name, value in given.items() if value is not None}
    return dataclasses.replace(current_options.get() or Options(), **changes)


@contextlib.contextmanager
def options(
    *,
    variant: str | None = None,
    settings: Mapping[str, int] | None = None,
    half_precision: bool | None = None,
    software_float64: bool | None = None,
    stream: Any = None,
) -> Iterator[None]:
    """Applies to the ops that this thread calls inside the block. What is not given stays as in the block around it."""
    merged = merged_options(
        variant=variant,
        settings=settings,
        half_precision=half_precision,
        software_float64=software_float64,
        stream=stream,
    )
    token = current_options.set(merged)
    try:
        yield
    finally:
        current_options.reset(token)


def call(op: str, inputs: Sequence[Any], attributes: dict[str, Any] | None = None) -> list[_core.Tensor]:
    """Queues a registered op, and returns its outputs. An input is any array, a number or None."""
    outputs = _core.call_op(op, inputs, attributes, current_options.get())
    warn_of_autograd(inputs)
    return outputs
