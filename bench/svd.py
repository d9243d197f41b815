"""ops.svd beside torch.linalg.svd, by the wall clock. An error over 10 times LAPACK's makes the exit status 1."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import metalloid
import numpy as np
import torch
from metalloid import ops

SAMPLES = 5
SHAPES = ["256x256", "1024x1024", "1000x32x32"]


def wall_times(calls: list[Callable[[], Any]]) -> list[float]:
    """Medians of interleaved samples, after one that compiles. Both libraries wait for their result."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(1 + SAMPLES):
        for call, times in zip(calls, samples, strict=True):
            start = time.perf_counter()
            call()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    return [statistics.median(times[1:]) for times in samples]


def errors(matrices: Any, factors: Any) -> Any:
    """The relative residual, and the worse factor's distance from orthonormal, in Frobenius's norm."""
    u, s, vh = (torch.from_dlpack(each).to(matrices.device, torch.float64) for each in factors)
    identity = torch.eye(s.shape[-1], device=s.device)
    residual = ((u * s[..., None, :]) @ vh - matrices).norm() / matrices.double().norm()
    distance = max(torch.linalg.matrix_norm(product - identity).max() for product in (u.mT @ u, vh @ vh.mT))
    return np.array([float(residual), float(distance)])


def measure(shape: str, device: str, dtype: Any) -> bool:
    matrices = torch.randn([int(extent) for extent in shape.split("x")], device=device, dtype=dtype)
    ours = metalloid.tensor(matrices)
    calls: list[Callable[[], Any]] = [lambda: ops.svd(ours, False), lambda: torch.linalg.svd(matrices, False)]
    seconds, peer_seconds = wall_times(calls)
    lapack = errors(matrices, np.linalg.svd(matrices.cpu().numpy(), False))
    ratios, peer_ratios = (errors(matrices, call()) / lapack for call in calls)
    print(
        f"{shape:>12} {seconds * 1e3:9.3f} {peer_seconds * 1e3:10.3f} {peer_seconds / seconds:6.2f}x"
        f" {ratios[0]:9.1f} {ratios[1]:7.1f} {peer_ratios[0]:9.1f} {peer_ratios[1]:7.1f}"
    )
    return bool((ratios <= 10).all())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="such as 1000x32x32")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(f"{arguments.dtype} on {arguments.device}. Residual and orthogonality over NumPy's: ours, then PyTorch's.")
    print(f"{'shape':>12} {'ours, ms':>9} {'torch, ms':>10} {'speed':>7}" + f" {'residual':>9} {'orthog.':>7}" * 2)
    passed = [measure(shape, arguments.device, getattr(torch, arguments.dtype)) for shape in arguments.shapes]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
