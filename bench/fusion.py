"""A fused chain of 8 ops on 128 MiB, beside `torch.compile`, on the same random inputs. A wrong result exits with 1."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

# First calls are timed, so no compiler may find its work done.
_caches = tempfile.TemporaryDirectory()
for _variable in ("METALLOID_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
    os.environ[_variable] = os.path.join(_caches.name, _variable)

import metalloid  # noqa: E402
import torch  # noqa: E402
from timing import Call, median_times  # noqa: E402

from ops import H100_ROOF  # noqa: E402

INPUT_BYTES = 128 << 20
INPUT_SETS = 2
COLUMNS = 4096


def chain(lib: Any, x: Any, y: Any, bias: Any) -> Any:
    h = lib.tanh(x * 1.5 + bias)
    return lib.relu(h * y - 0.25) + lib.sigmoid(x)


def one_array(lib: Any, x: Any, y: Any, bias: Any) -> Any:
    return lib.tanh(lib.exp(-lib.abs(x * 1.5 + 0.5)) * x) - 0.25


def row_sums(lib: Any, x: Any, y: Any, bias: Any) -> Any:
    return lib.sum(chain(lib, x, y, bias), 1)


def column_sums(lib: Any, x: Any, y: Any, bias: Any) -> Any:
    return lib.sum(chain(lib, x, y, bias), 0)


def mean_of_all(lib: Any, x: Any, y: Any, bias: Any) -> Any:
    return lib.mean(chain(lib, x, y, bias))


CASES = {case.__name__: case for case in (chain, one_array, row_sums, column_sums, mean_of_all)}


def timed(call: Callable[[], Any], device: str) -> tuple[Any, float]:
    if device == "cuda":
        torch.cuda.synchronize()
    start = time.perf_counter()
    result = call()
    torch.cuda.synchronize() if device == "cuda" else metalloid.synchronize()
    return result, time.perf_counter() - start


def wall_time(call: Call, device: str) -> float:
    """Of calls back to back, as a program makes them, so the host's time counts if it is the longer."""
    count = 40 if device == "cuda" else 2
    return timed(lambda: [call(turn % INPUT_SETS).shape for turn in range(count)], device)[1] / count


def measure(case: Callable[..., Any], arguments: argparse.Namespace) -> bool:
    device, dtype = arguments.device, getattr(torch, arguments.dtype)
    shape = (INPUT_BYTES // dtype.itemsize // COLUMNS, COLUMNS)
    theirs = [
        [torch.randn(each, device=device, dtype=dtype) for each in (shape, shape, COLUMNS)] for _ in range(INPUT_SETS)
    ]
    ours = [[metalloid.tensor(x) for x in inputs] for inputs in theirs]
    fused = metalloid.fuse(lambda *inputs: case(metalloid.ops, *inputs))
    peer = case if arguments.eager else torch.compile(case)

    result, first = timed(lambda: fused(*ours[0]), device)
    _, peer_first = timed(lambda: peer(torch, *theirs[0]), device)
    calls: list[Call] = [lambda i: fused(*ours[i]), lambda i: peer(torch, *theirs[i])]
    seconds, peer_seconds = median_times(calls, INPUT_SETS, device)
    wall, peer_wall = (wall_time(call, device) for call in calls)

    exact = case(torch, *(x.float() for x in theirs[0]))
    error = (torch.from_dlpack(result).float() - exact).abs()
    is_right = bool((error <= 8 * max(torch.finfo(dtype).eps, 1e-6) * (exact.abs() + 1)).all())
    rate = (result.nbytes + sum(x.nbytes for x in ours[0][: 1 if case is one_array else 3])) / seconds
    print(
        f"{case.__name__:12} {seconds * 1e6:9.1f} {peer_seconds * 1e6:9.1f} {peer_seconds / seconds:6.2f}x "
        f"{rate / 1e9:7.0f} {rate / arguments.roof:5.0%} {wall * 1e6:9.1f} {peer_wall * 1e6:9.1f} "
        f"{first * 1e3:9.0f} {peer_first * 1e3:9.0f} {peer_first / first:6.1f}x{'' if is_right else '  WRONG'}",
        flush=True,
    )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default, all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"], default="float16")
    parser.add_argument("--roof", type=float, default=H100_ROOF, help="of the memory, in bytes a second")
    parser.add_argument("--eager", action="store_true", help="compare with PyTorch's plain ops instead")
    arguments = parser.parse_args()
    if not set(arguments.cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")

    torch.manual_seed(8)
    peer = "eager" if arguments.eager else "torch.compile"
    print(
        f"{metalloid.Device(arguments.device).name}, {arguments.dtype}; the peer is PyTorch {torch.__version__}, {peer}"
    )
    print(
        f"{'':12} {'us':>9} {'peer':>9} {'speed':>7} {'GB/s':>7} {'roof':>5} {'wall us':>9} {'peer':>9} "
        f"{'first ms':>9} {'peer':>9} {'sooner':>7}"
    )
    results = [measure(CASES[name], arguments) for name in arguments.cases or CASES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
