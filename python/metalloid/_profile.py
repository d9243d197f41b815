import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from . import _core


@dataclass(frozen=True)
class ProfileRecord:
    """One finished piece of work. `kind` is "kernel", "graph", "transfer" or "compile"."""

    kind: str
    name: str
    # Both are empty unless the work is a step of an op.
    op: str
    variant: str
    device: str
    # Measured on the device.
    seconds: float
    threads: tuple[int, int, int]
    threadgroup: tuple[int, int, int]
    bytes: int


@contextlib.contextmanager
def profile() -> Iterator[list[ProfileRecord]]:
    """Gives a list, which at the end of the block gets the work that any thread queued inside it."""
    records: list[ProfileRecord] = []
    collector = _core.ProfileCollector()
    try:
        yield records
    finally:
        records += collector.finish()
