"""Software float64 beside the hardware's, on the same random data. Results that differ make the exit status 1."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import metalloid
import numpy as np
from metalloid import ops

SAMPLES = 5
SAMPLE_SECONDS = 0.01


def sample(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    metalloid.synchronize()
    return (time.perf_counter() - start) / count


def measure(call: Callable[[], Any], is_software: bool) -> tuple[float, Any]:
    """The median time of a call, and its result."""
    with ops.options(software_float64=is_software):
        result = np.asarray(call())
        count = max(round(SAMPLE_SECONDS / sample(call, 1)), 1)
        return statistics.median(sample(call, count) for _ in range(SAMPLES)), result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default, the library's own choice")
    parser.add_argument(
        "--side", type=int, default=4096, help="of the square arrays; the product's are a quarter of it"
    )
    arguments = parser.parse_args()
    side, short = arguments.side, arguments.side // 4
    rng = np.random.default_rng(0)
    x, y, a, b = (metalloid.tensor(rng.standard_normal((n, n)), arguments.device) for n in (side, side, short, short))

    # Sums may be taken in another order, so they have a tolerance. The rest must have the same bits.
    cases: list[tuple[str, Callable[[], Any], float]] = [
        (f"add, {side} x {side}", lambda: ops.add(x, y), 0),
        (f"mul, {side} x {side}", lambda: ops.mul(x, y), 0),
        (f"exp, {side} x {side}", lambda: ops.exp(x), 0),
        (f"sum, {side} x {side}", lambda: ops.sum(x), side * 1e-13),
        (f"matmul, {short} x {short}", lambda: ops.matmul(a, b), short * 1e-14),
    ]
    print(f"{x.device!s:22} {'native, ms':>11} {'software, ms':>13} {'ratio':>7}")
    status = 0
    for name, call, tolerance in cases:
        (native_seconds, native), (seconds, software) = measure(call, False), measure(call, True)
        agrees = bool(np.abs(native - software).max() <= tolerance)
        status |= not agrees
        row = f"{name:22} {native_seconds * 1e3:11.3f} {seconds * 1e3:13.3f} {seconds / native_seconds:6.1f}x"
        print(row if agrees else f"{row}  WRONG", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
