"""Tunes examples/tune/gemv.json twice on an NVIDIA GPU, and times the winners beside cuBLAS, through PyTorch.

The exit status is 1 if a result is wrong or a target is missed.
"""

import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import metalloid
import torch
from metalloid import ops

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "tune"
# Four times an H100's L2 cache.
ROTATED_BYTES = 200 * 2**20
REPLAYS = 31

# Queues the product of one copy of the inputs.
Call = Callable[[int], Any]


class Layer:
    """Copies of y = x times the transpose of w, each with its own random values."""

    def __init__(self, n: int, k: int) -> None:
        self.n, self.k = n, k
        self.copies = max(math.ceil(ROTATED_BYTES / (2 * n * k)), 3)
        self.x, self.w, self.y = (
            torch.randn((self.copies, *shape), device="cuda", dtype=torch.float16) for shape in [(1, k), (n, k), (1, n)]
        )
        # Nothing may be borrowed or allocated while a graph is captured, so the views are made here.
        whole = [metalloid.tensor(each) for each in (self.x, self.w, self.y)]
        self.views = [[each[i] for each in whole] for i in range(self.copies)]

    def cublas(self) -> Call:
        return lambda i: torch.mm(self.x[i], self.w[i].T, out=self.y[i])

    def builtin(self, **options: Any) -> Call:
        plan = ops.plan("linear", self.views[0][:2], **options)
        return lambda i: plan.encode(self.views[i][:2], self.views[i][2:])

    def example(self, parameters: Mapping[str, int]) -> Call:
        defines = {name: parameters[name] for name in ("TEAM", "ROWS", "LOADS")}
        kernel = metalloid.compile_shader((EXAMPLE / "gemv.metal").read_text(), defines=defines).gemv
        size = parameters["THREADS"]
        threads = math.ceil(self.n * parameters["TEAM"] / (parameters["ROWS"] * size)) * size
        return lambda i: kernel(*self.views[i], self.n, self.k, threads=threads, group_size=size)

    def capture(self, call: Call) -> Any:
        """A CUDA graph of a call on each copy. Its result is checked."""
        call(0)
        metalloid.synchronize()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        for i in range(self.copies):
            call(i)
        graph.capture_end()
        self.y.fill_(math.nan)
        graph.replay()
        exact = self.x[-1].float() @ self.w[-1].float().T
        # cuBLAS may round its partial sums to half.
        torch.testing.assert_close(self.y[-1].float(), exact, rtol=2e-3, atol=2e-3 * math.sqrt(self.k))
        return graph

    def microseconds(self, calls: Sequence[Call]) -> list[float]:
        """The median time of one product. The graphs take turns, and are queued ahead of the device."""
        graphs = [self.capture(call) for call in calls]
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS * len(graphs) + 1)]
        graphs[-1].replay()
        marks[0].record()
        for turn, mark in enumerate(marks[1:]):
            graphs[turn % len(graphs)].replay()
            mark.record()
        torch.cuda.synchronize()
        times = [marks[i].elapsed_time(marks[i + 1]) * 1e3 / self.copies for i in range(len(marks) - 1)]
        return [statistics.median(times[i :: len(graphs)]) for i in range(len(graphs))]


def sweep() -> tuple[float, dict[tuple[int, int], dict[str, int]]]:
    """Its time, and its winner for each shape. Neither Metalloid's cache nor the driver's holds anything."""
    with tempfile.TemporaryDirectory() as empty:
        before = dict(os.environ)
        os.environ.update(METALLOID_CACHE_DIR=f"{empty}/metalloid", CUDA_CACHE_PATH=f"{empty}/driver")
        start = time.perf_counter()
        results = metalloid.tune(EXAMPLE / "gemv.json", device="cuda", resume=False, save=False, progress=False)[
            "results"
        ]
        seconds = time.perf_counter() - start
        os.environ.clear()
        os.environ.update(before)
    passed = sum(result["status"] == "ok" for result in results)
    variants = len({result["variant"] for result in results})
    print(f"A cold sweep of {variants} variants took {seconds:.1f} s; {passed} of {len(results)} results are right")
    if passed != len(results):
        sys.exit(1)
    return seconds, {(r["sizes"]["n"], r["sizes"]["k"]): r["parameters"] for r in results if r["best"]}


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs an NVIDIA GPU, and PyTorch with CUDA.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    (seconds, first), (seconds_again, second) = sweep(), sweep()
    torch.manual_seed(7)
    torch.cuda.set_stream(torch.cuda.Stream())

    print(f"\n{'N x K, us':14} {'cuBLAS':>7} {'tuned':>7} {'speed':>6} {'again':>7} {'linear':>7} {'speed':>6}  winner")
    speeds, builtin_speeds, gaps = [], [], []
    for shape in json.loads((EXAMPLE / "gemv.json").read_text())["shapes"]:
        n, k = shape["n"], shape["k"]
        layer = Layer(n, k)
        calls = [layer.cublas(), layer.example(first[n, k]), layer.example(second[n, k]), layer.builtin()]
        peer, tuned, again, builtin = layer.microseconds(calls)
        speeds.append(peer / tuned)
        builtin_speeds.append(peer / builtin)
        gaps.append(max(tuned, again) / min(tuned, again) - 1)
        print(
            f"{f'{n} x {k}':14} {peer:7.2f} {tuned:7.2f} {speeds[-1]:5.2f}x {again:7.2f} {builtin:7.2f} "
            f"{builtin_speeds[-1]:5.2f}x  {' '.join(f'{name}={value}' for name, value in first[n, k].items())}"
        )

    mean, slowest = statistics.geometric_mean(speeds), max(seconds, seconds_again)
    print(f"\nops.linear: geometric mean {statistics.geometric_mean(builtin_speeds):.2f}x")
    targets = [
        (f"Tuned: geometric mean {mean:.2f}x, for at least 1.25x", mean >= 1.25),
        (f"Tuned: least {min(speeds):.2f}x, for at least 1.0x", min(speeds) >= 1),
        (f"The two sweeps' winners differ by up to {max(gaps):.1%}, for at most 3%", max(gaps) <= 0.03),
        (f"The slower sweep took {slowest:.1f} s, for under 60 s", slowest < 60),
    ]
    for text, is_met in targets:
        print(f"{text}: {'met' if is_met else 'MISSED'}")
    return 0 if all(is_met for _, is_met in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
