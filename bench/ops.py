"""The memory-bound ops beside PyTorch's, on the same random inputs. A wrong result makes the exit status 1."""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import metalloid
import torch
from metalloid import ops
from op_cases import SUITES, Case, PyTorch
from timing import Call, count_sets, median_times

# The best read rate that has been seen on an H100, in bytes a second.
H100_ROOF = 2.95e12


@dataclass
class Row:
    name: str
    moved_bytes: int
    seconds: float
    peer_seconds: float
    is_right: bool

    @property
    def speed(self) -> float:
        return self.peer_seconds / self.seconds


def make_inputs(case: Case, device: str, dtype: Any) -> Sequence[Any]:
    return case.prepare(*(torch.randn(shape, device=device, dtype=dtype) for shape in case.shapes))


def is_right(case: Case, inputs: Sequence[Any], result: Any) -> bool:
    """Against PyTorch in a wider type, to within the rounding of the result's own."""
    ours = torch.from_dlpack(result)
    wider = torch.float64 if inputs[0].dtype == torch.float32 else torch.float32
    exact = case.call(PyTorch, *(x.to(wider) if x.is_floating_point() else x for x in inputs))
    if not ours.is_floating_point():
        return bool(torch.equal(ours, exact))
    limits = torch.finfo(ours.dtype)
    size = exact.abs() + exact.abs().mean()
    allowed = max(limits.eps, 1e-5) * size + limits.tiny * limits.eps
    return ours.shape == exact.shape and bool(((ours.to(wider) - exact).abs() <= allowed).all())


def measure(case: Case, device: str, dtype: Any) -> Row:
    sets = count_sets(math.prod(case.shapes[0]) * dtype.itemsize)
    theirs = [make_inputs(case, device, dtype) for _ in range(sets)]
    ours = [[metalloid.tensor(x) for x in inputs] for inputs in theirs]
    result = case.call(ops, *ours[0])
    moved_bytes = result.nbytes + sum(x.nbytes for x in ours[0])
    right = is_right(case, theirs[0], result)
    del result
    calls: list[Call] = [lambda i: case.call(ops, *ours[i]), lambda i: case.call(PyTorch, *theirs[i])]
    seconds, peer_seconds = median_times(calls, sets, device)
    return Row(case.name, moved_bytes, seconds, peer_seconds, right)


def chart(rows: Sequence[Row], roof: float, title: str) -> str:
    """An SVG of each op's rate and PyTorch's, against the roof."""
    left, width, top, pitch = 120, 520, 56, 34
    bottom = top + pitch * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 30}" font-family="sans-serif" '
        'font-size="12"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="20" font-size="14" font-weight="bold">{escape(title)}</text>',
    ]
    series = [("Metalloid", "#1f6fb5"), ("PyTorch", "#b0b6bd")]
    for index, (label, colour) in enumerate(series):
        x = left + 100 * index
        parts.append(f'<rect x="{x}" y="31" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 17}" y="41">{label}</text>')
    for index, row in enumerate(rows):
        y = top + pitch * index
        parts.append(f'<text x="{left - 8}" y="{y + 17}" text-anchor="end">{escape(row.name)}</text>')
        for bar, seconds in enumerate([row.seconds, row.peer_seconds]):
            share = row.moved_bytes / seconds / roof
            parts.append(
                f'<rect x="{left}" y="{y + 13 * bar}" width="{width * share:.1f}" height="12" fill="{series[bar][1]}"/>'
                f'<text x="{left + width * share - 4:.1f}" y="{y + 13 * bar + 10}" text-anchor="end" font-size="10" '
                f'fill="{"black" if bar else "white"}">{share:.0%}</text>'
            )
    parts.append(
        f'<path d="M{left + width} {top - 6}V{bottom}" stroke="#c0392b" stroke-dasharray="4 3"/>'
        f'<text x="{left + width}" y="{bottom + 16}" text-anchor="middle">roof: {roof / 1e12:g} TB/s</text></svg>'
    )
    return "\n".join(parts) + "\n"


def run_suite(suite: str, arguments: argparse.Namespace) -> list[Row]:
    print(f"\n{suite:48} {'us':>9} {'PyTorch':>9} {'speed':>7} {'GB/s':>7}" + "   roof" * (arguments.device != "cpu"))
    rows = []
    for case in SUITES[suite]():
        if arguments.pattern not in case.name:
            continue
        row = measure(case, arguments.device, getattr(torch, arguments.dtype))
        rate = row.moved_bytes / row.seconds
        line = (
            f"{row.name:48} {row.seconds * 1e6:9.1f} {row.peer_seconds * 1e6:9.1f} {row.speed:6.2f}x {rate / 1e9:7.1f}"
        )
        if arguments.device != "cpu":
            line += f" {rate / arguments.roof:6.0%}"
        print(line if row.is_right else f"{line}  WRONG", flush=True)
        rows.append(row)
    if rows:
        mean = math.exp(statistics.fmean(math.log(row.speed) for row in rows))
        least = min(rows, key=lambda row: row.speed)
        print(f"{len(rows)} rows: geometric mean {mean:.2f}x; least {least.speed:.2f}x ({least.name})")
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose names contain this")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"], default="float16")
    parser.add_argument("--suite", choices=SUITES, action="append", help="may be repeated; by default, all")
    parser.add_argument("--roof", type=float, default=H100_ROOF, help="of the GPU's memory, in bytes a second")
    parser.add_argument("--chart", type=Path, help="an SVG file for the main suite")
    arguments = parser.parse_args()

    torch.manual_seed(7)
    device = metalloid.Device(arguments.device)
    torch.set_num_threads(device.compute_units if arguments.device == "cpu" else 1)
    print(f"{device.name}, {arguments.dtype}, PyTorch {torch.__version__}")
    results = {suite: run_suite(suite, arguments) for suite in arguments.suite or SUITES}
    if arguments.chart and results.get("main"):
        title = f"Share of the memory roof: {device.name}, {arguments.dtype}"
        arguments.chart.write_text(chart(results["main"], arguments.roof, title))
    return 0 if all(row.is_right for rows in results.values() for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
