"""Times calls on PyTorch's current stream, ours and its own alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import metalloid
import torch

SAMPLES = 5
SAMPLE_SECONDS = 0.001
MOST_CALLS = 24
SPIN_SECONDS = 0.15
# Over twice an H100's L2.
ROTATED_BYTES = 120e6

# It takes the number of a set of inputs.
Call = Callable[[int], Any]


def count_sets(input_bytes: int) -> int:
    """How many sets of inputs must take turns for no cache to hold them."""
    return min(max(int(ROTATED_BYTES // input_bytes) + 1, 2), MOST_CALLS)


def sample(call: Call, count: int, sets: int, device: str) -> float:
    """The mean time of `count` calls."""
    if device == "cpu":
        # A library's idle threads spin for a while, and would take the cores from the next one's.
        time.sleep(SPIN_SECONDS)
        call(sets - 1)
        metalloid.synchronize()
        start = time.perf_counter()
        for turn in range(count):
            call(turn % sets)
        metalloid.synchronize()
        return (time.perf_counter() - start) / count
    first, last = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    # The device is kept busy while the host queues the calls, so the time is the device's alone.
    torch.cuda._sleep(300_000 * count)
    first.record()
    for turn in range(count):
        call(turn % sets)
    last.record()
    last.synchronize()
    return float(first.elapsed_time(last)) / 1e3 / count


def median_times(calls: Sequence[Call], sets: int, device: str) -> list[float]:
    """The calls' samples are interleaved."""
    counts = []
    for call in calls:
        call(0)
        rounds = round(SAMPLE_SECONDS / sample(call, sets, sets, device) / sets)
        counts.append(sets * min(max(rounds, 1), MOST_CALLS // sets))
    pairs = list(zip(calls, counts, strict=True))
    samples = [[sample(call, count, sets, device) for call, count in pairs] for _ in range(SAMPLES)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
