"""The compute-bound ops beside PyTorch's, on the same random inputs. A wrong result makes the exit status 1.

On NVIDIA the peers are cuBLAS, cuDNN and the fastest of PyTorch's attention kernels. On the CPU it is NumPy's OpenBLAS.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import metalloid
import numpy as np
import torch
from metalloid import ops
from timing import Call, count_sets, median_times
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Function = Callable[..., Any]


@dataclass
class Case:
    name: str
    flops: float
    make: Callable[[], Sequence[Any]]
    ours: Function
    # The first is the reference, in a wider type. The fastest is the peer.
    peers: Sequence[Function]
    # The best variant in portable MSL, if the op's own choice may not be.
    portable: str | None = None
    # Turns the peer's inputs into ours.
    prepare: Callable[..., Sequence[Any]] = lambda *inputs: inputs


def randn(*shapes: tuple[int, ...], dtype: Any = torch.float16, device: str = "cuda") -> Callable[[], list[Any]]:
    return lambda: [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]


def square(size: int, dtype: Any) -> Case:
    make = randn((size, size), (size, size), dtype=dtype)
    portable = None if dtype == torch.float32 else "simdgroup_matrix"
    return Case(f"{str(dtype)[6:]} {size}", 2 * size**3, make, ops.matmul, [torch.matmul], portable)


def prefill() -> list[Case]:
    """The layers of Qwen3 0.6B and 8B, by (tokens, outputs, inputs), and the products inside their attention."""
    layers = [(2048, 6144, 4096), (2048, 4096, 4096), (2048, 24576, 4096), (2048, 4096, 12288), (512, 4096, 4096)]
    layers += [(512, 12288, 4096), (777, 4096, 12288), (2048, 4096, 1024), (2048, 1024, 3072), (512, 1024, 2048)]
    layers += [(128, 6144, 1024), (128, 4096, 4096), (64, 1024, 1024), (32, 12288, 4096), (16, 4096, 12288)]
    layers += [(8, 151936, 1024)]
    cases = [
        Case(f"linear {m}x{n}x{k}", 2 * m * n * k, randn((m, k), (n, k)), ops.linear, [functional.linear])
        for m, n, k in layers
    ]
    for batch, m, n, k in [(32, 2048, 2048, 128), (32, 2048, 128, 2048), (128, 256, 256, 64), (8, 512, 1536, 2048)]:
        make = randn((batch, m, k), (batch, k, n))
        cases.append(Case(f"bmm {batch}x{m}x{n}x{k}", 2 * batch * m * n * k, make, ops.bmm, [torch.bmm]))
    for case in cases:
        case.portable = "simdgroup_matrix"
    return cases


def convolution(side: int, inputs: int, outputs: int, taps: int, stride: int) -> Case:
    def make() -> list[Any]:
        tensors = randn((64, inputs, side, side), (outputs, inputs, taps, taps))()
        return [tensor.contiguous(memory_format=torch.channels_last) for tensor in tensors]

    keywords: dict[str, Any] = {"stride": stride, "padding": taps // 2}
    flops = 2 * 64 * (side // stride * taps) ** 2 * inputs * outputs
    ours, theirs = partial(ops.conv2d, **keywords), partial(functional.conv2d, **keywords)
    name = f"{side}x{side} {inputs}->{outputs} {taps}x{taps}/{stride}"
    return Case(name, flops, make, ours, [theirs], "implicit_gemm_simdgroup")


def resnet50() -> list[Case]:
    """Its 23 distinct convolutions, for a batch of 64 with the channels last."""
    layers = [(224, 3, 64, 7, 2), (56, 64, 64, 1, 1), (56, 64, 64, 3, 1), (56, 64, 256, 1, 1), (56, 256, 64, 1, 1)]
    for side, width in [(28, 128), (14, 256), (7, 512)]:
        layers += [(2 * side, 2 * width, width, 1, 1), (2 * side, width, width, 3, 2)]
        layers += [(side, width, 4 * width, 1, 1), (2 * side, 2 * width, 4 * width, 1, 2)]
        layers += [(side, 4 * width, width, 1, 1), (side, width, width, 3, 1)]
    return [convolution(*layer) for layer in layers]


def attention(query: tuple[int, int, int, int], key: tuple[int, int, int, int], is_causal: bool) -> Case:
    keywords: dict[str, Any] = {"is_causal": is_causal, "enable_gqa": query[1] != key[1]}

    def theirs(backends: list[Any], *inputs: Any) -> Any:
        with sdpa_kernel([*backends, SDPBackend.MATH]):
            return functional.scaled_dot_product_attention(*inputs, **keywords)

    kinds = [[SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION], [SDPBackend.CUDNN_ATTENTION]]
    peers = [partial(theirs, kind) for kind in kinds]
    flops = 4 * math.prod(query) * key[2] / (2 if is_causal else 1)
    name = f"{'causal' if is_causal else 'decode'} " + "x".join(map(str, key))
    ours = partial(ops.scaled_dot_product_attention, **keywords)
    return Case(name, flops, randn(query, key, key), ours, peers, "flash" if is_causal else None)


def quantized(rows: int, columns: int, bits: int) -> Case:
    def prepare(x: Any, weights: Any) -> list[Any]:
        """It also gives the peer the same, rounded weights."""
        packed = ops.quantize(weights, bits=bits)
        weights.copy_(torch.from_dlpack(ops.dequantize(*packed, bits=bits)))
        return [x, *packed]

    make = randn((1, columns), (rows, columns))
    ours = partial(ops.quantized_matmul, bits=bits)
    return Case(f"{bits}-bit {rows}x{columns}", 2 * rows * columns, make, ours, [functional.linear], None, prepare)


def on_the_cpu(size: int) -> Case:
    def theirs(a: Any, b: Any) -> Any:
        return torch.from_numpy(np.matmul(a.numpy(), b.numpy()))

    make = randn((size, size), (size, size), dtype=torch.float32, device="cpu")
    return Case(f"float32 {size}", 2 * size**3, make, ops.matmul, [theirs])


SUITES: dict[str, Callable[[], list[Case]]] = {
    "square": lambda: [square(size, dtype) for dtype in [torch.float16, torch.bfloat16] for size in [4096, 8192]],
    "prefill": prefill,
    "float32": lambda: [square(size, torch.float32) for size in [1024, 4096, 8192]],
    "resnet50": resnet50,
    "attention": lambda: [
        *(attention(shape, shape, True) for shape in [(4, 16, 4096, 128), (4, 32, 4096, 64), (4, 8, 4096, 256)]),
        *(attention((batch, 32, 1, 128), (batch, 8, keys, 128), False) for batch, keys in [(1, 4096), (16, 4096)]),
    ],
    "quantized": lambda: [quantized(12288, 4096, bits) for bits in [4, 8]],
    "cpu": lambda: [on_the_cpu(size) for size in [512, 1024, 2048]],
}


def is_right(case: Case, inputs: Sequence[Any], result: Any) -> bool:
    """The error's norm must be within a few roundings of the result's."""
    wider = torch.float64 if inputs[0].dtype == torch.float32 else torch.float32
    exact = case.peers[0](*(x.to(wider) for x in inputs))
    ours = torch.from_dlpack(result)
    return bool((ours.to(wider) - exact).norm() <= max(torch.finfo(ours.dtype).eps, 4e-6) * exact.norm())


def measure(case: Case, device: str) -> tuple[list[float], bool]:
    """The seconds of our own choice, of the portable variant and of the peer."""
    theirs = [case.make()]
    ours = [[metalloid.tensor(x) for x in case.prepare(*theirs[0])]]
    sets = count_sets(sum(x.nbytes for x in ours[0]))
    theirs += [case.make() for _ in range(sets - 1)]
    ours += [[metalloid.tensor(x) for x in case.prepare(*inputs)] for inputs in theirs[1:]]

    def portable(turn: int) -> Any:
        with ops.options(variant=case.portable):
            return case.ours(*ours[turn])

    def peer_call(peer: Function) -> Call:
        return lambda turn: peer(*theirs[turn])

    calls: list[Call] = [lambda turn: case.ours(*ours[turn]), *map(peer_call, case.peers)]
    right = is_right(case, theirs[0], calls[0](0)) and is_right(case, theirs[0], portable(0))
    own, *peers = median_times(calls, sets, device)
    return [own, median_times([portable], sets, device)[0] if case.portable else own, min(peers)], right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    suites = parser.parse_args().suites or [name for name in SUITES if (name != "cpu") == torch.cuda.is_available()]
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    torch.manual_seed(10)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    status = 0
    for suite in suites:
        print(f"\n{suite:28} {'us':>9} {'peer':>9} {'speed':>7} {'TFLOP/s':>8} {'portable':>9}")
        speeds = []
        for case in SUITES[suite]():
            (own, portable, peer), right = measure(case, "cpu" if suite == "cpu" else "cuda")
            speeds.append((peer / own, peer / portable))
            figures = f"{own * 1e6:9.1f} {peer * 1e6:9.1f} {peer / own:6.2f}x {case.flops / own / 1e12:8.3g}"
            print(f"{case.name:28} {figures} {peer / portable:8.2f}x" + ("" if right else "  WRONG"), flush=True)
            status |= not right
        means = [statistics.geometric_mean(column) for column in zip(*speeds, strict=True)]
        print(f"{'geometric mean':48} {means[0]:6.2f}x {'':8} {means[1]:8.2f}x")
    return status


if __name__ == "__main__":
    sys.exit(main())
