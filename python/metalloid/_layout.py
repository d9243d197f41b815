"""The descriptions that the op registry takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._core import Device


@dataclass(frozen=True)
class Layout:
    """A tensor with no memory. Strides count elements, and are row-major by default."""

    shape: Sequence[int]
    dtype: Any
    strides: Sequence[int] | None = None


@dataclass(frozen=True)
class PlannedKernel:
    """One launch of a plan."""

    name: str
    groups: tuple[int, int, int]
    threadgroup: tuple[int, int, int]


@dataclass(frozen=True)
class Problem:
    """One call of an op, described. An input is a Layout, a number or None; `outputs` is empty during `infer`."""

    op: str
    device: "Device"
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: list[Layout]
    half_precision: bool
    for_gpu: bool
