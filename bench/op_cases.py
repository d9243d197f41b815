"""The calls that bench/ops.py times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Shape = tuple[int, ...]

MATRIX = (16384, 4096)
IMAGES = (64, 256, 64, 64)


@dataclass
class Case:
    name: str
    # The first is the large input. `call(library, *inputs)` takes `metalloid.ops` or `PyTorch`.
    shapes: Sequence[Shape]
    call: Callable[..., Any]
    # Turns the dense random inputs into the ones to time.
    prepare: Callable[..., Sequence[Any]] = lambda *inputs: inputs


class _PyTorch:
    """`torch` and `torch.nn.functional` under one name, as `metalloid.ops` has them."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(torch.nn.functional, name, None) or getattr(torch, name)
        setattr(self, name, function)
        return function


PyTorch = _PyTorch()


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _channels_last(x: Any, *rest: Any) -> Sequence[Any]:
    return x.contiguous(memory_format=torch.channels_last), *rest


def _transposed(x: Any, *rest: Any) -> Sequence[Any]:
    return x.T, *rest


def along(op: str, shape: Shape, dim: int | tuple[int, ...]) -> Case:
    return Case(f"{op} {_text(shape)} dim={dim}", [shape], lambda lib, x: getattr(lib, op)(x, dim))


def layer_norm(shape: Shape) -> Case:
    row = shape[-1:]
    return Case(f"layer_norm {_text(shape)}", [shape, row, row], lambda lib, x, w, b: lib.layer_norm(x, row, w, b))


def rms_norm(shape: Shape) -> Case:
    row = shape[-1:]
    return Case(f"rms_norm {_text(shape)}", [shape, row], lambda lib, x, w: lib.rms_norm(x, row, w, 1e-6))


def group_norm(shape: Shape, groups: int) -> Case:
    name = f"group_norm {_text(shape)} groups={groups}"
    return Case(name, [shape, shape[1:2], shape[1:2]], lambda lib, x, w, b: lib.group_norm(x, groups, w, b))


def pool(op: str, shape: Shape, *window: int) -> Case:
    return Case(f"{op} {_text(shape)} {window}", [shape], lambda lib, x: getattr(lib, op)(x, *window))


def permute(shape: Shape, dims: tuple[int, ...]) -> Case:
    return Case(f"permute {_text(shape)} {dims}", [shape], lambda lib, x: lib.permute(x, dims).contiguous())


def changed(case: Case, note: str, prepare: Callable[..., Sequence[Any]]) -> Case:
    return Case(f"{case.name} {note}", case.shapes, case.call, prepare)


def named(name: str, case: Case) -> Case:
    return Case(name, case.shapes, case.call)


def gelu(shape: Shape) -> Case:
    return Case(f"gelu {_text(shape)}", [shape], lambda lib, x: lib.gelu(x))


def add(shape: Shape, other: Shape) -> Case:
    return Case(f"add {_text(shape)} + {_text(other)}", [shape, other], lambda lib, x, y: lib.add(x, y))


def main_cases() -> list[Case]:
    """128 MiB of float16 each."""
    return [
        named("gelu", gelu(MATRIX)),
        named("sum of rows", along("sum", MATRIX, 1)),
        named("sum of columns", along("sum", MATRIX, 0)),
        named("argmax", along("argmax", MATRIX, 1)),
        named("cumsum", along("cumsum", MATRIX, 1)),
        named("softmax", along("softmax", MATRIX, 1)),
        named("layer_norm", layer_norm(MATRIX)),
        named("rms_norm", rms_norm(MATRIX)),
        named("group_norm", group_norm(IMAGES, 32)),
        named("max_pool2d", pool("max_pool2d", IMAGES, 2)),
        named("transpose", permute(MATRIX, (1, 0))),
    ]


def awkward_cases() -> list[Case]:
    """Very long and very short rows, odd sizes, middle axes and other orders in memory."""
    rows = [(1, 1 << 24), (32, 1 << 20), (256, 151936), (1000, 50257), (8191, 4097), (400_000, 100)]
    rows += [(1 << 20, 33), (1 << 22, 8), (10_000_000, 3)]
    middles = [(128, 512, 512), (65536, 64, 8), (333, 77, 1111), (4, 3, 3_000_001)]
    columns = [(10_000_000, 3), (1 << 19, 64), (8191, 4097)]
    images = [(64, 128, 57, 57), (512, 1024, 7, 7), (2, 32, 720, 720)]

    cases = [along(op, shape, 1) for op in ["sum", "argmax", "cumsum", "softmax"] for shape in rows + middles]
    cases += [along(op, shape, 0) for op in ["sum", "argmax", "softmax"] for shape in columns]
    cases += [along("cumsum", (8191, 4097), 0), along("log_softmax", (1000, 50257), 1)]
    cases += [along(op, shape, 1) for op in ["var", "amax"] for shape in [(8191, 4097), (1 << 22, 8), (128, 512, 512)]]
    cases += [along("mean", shape, (0, 2, 3)) for shape in images]
    cases += [changed(along(op, (8191, 4097), 1), "transposed", _transposed) for op in ["sum", "softmax"]]
    cases += [make(shape) for make in [layer_norm, rms_norm] for shape in rows]
    cases += [group_norm(shape, groups) for shape in images for groups in [1, 32]]
    cases += [pool(op, shape, 3, 2, 1) for op in ["max_pool2d", "avg_pool2d"] for shape in images]
    cases += [pool("max_pool2d", images[0], 2), pool("adaptive_avg_pool2d", images[1], 1)]
    cases += [changed(case, "channels last", _channels_last) for case in [group_norm(images[0], 32)]]
    cases += [changed(pool("max_pool2d", images[0], 3, 2, 1), "channels last", _channels_last)]
    cases += [permute(shape, (1, 0)) for shape in [(10_000_000, 3), (3, 10_000_000), (8191, 4097), (1 << 20, 33)]]
    cases += [permute((333, 77, 1111), (1, 0, 2)), permute((65536, 64, 8), (0, 2, 1)), permute(images[0], (0, 2, 3, 1))]
    cases += [gelu((8191, 4097)), changed(gelu((8191, 4097)), "sliced", lambda x: [x[:, 1:]])]
    cases += [add((8191, 4097), other) for other in [(4097,), (8191, 1)]] + [add((10_000_000, 3), (3,))]
    cases += [changed(add((4097, 8191), (8191, 4097)), "transposed", _transposed)]
    return cases


def other_cases() -> list[Case]:
    """The rest of the library's memory-bound ops."""

    def with_indices(shape: Shape, extent: int) -> Callable[..., Sequence[Any]]:
        return lambda x, *rest: (x, torch.randint(extent, shape, device=x.device), *rest)

    half = (8192, 4096)
    channels = [IMAGES[1:2]] * 4
    return [
        Case("cat", [half, half], lambda lib, x, y: lib.cat([x, y], 1)),
        Case("pad", [(32, 256, 64, 64)], lambda lib, x: lib.pad(x, (1, 1, 1, 1))),
        Case("embedding", [half], lambda lib, x, i: lib.embedding(i, x), with_indices((8192,), 8192)),
        Case("gather", [half], lambda lib, x, i: lib.gather(x, 1, i), with_indices((8192, 2048), 4096)),
        Case("where", [half, half], lambda lib, x, y, c: lib.where(c, x, y), lambda x, y: (x, y, x > 0)),
        Case("silu", [MATRIX], lambda lib, x: lib.silu(x)),
        Case("topk 50 of 256x151936", [(256, 151936)], lambda lib, x: lib.topk(x, 50)[0]),
        Case("sort 4096x4096", [(4096, 4096)], lambda lib, x: lib.sort(x)[0]),
        Case("sort 1x4194304", [(1, 1 << 22)], lambda lib, x: lib.sort(x)[0]),
        Case(
            "batch_norm",
            [IMAGES, *channels],
            lambda lib, x, *statistics: lib.batch_norm(x, *statistics),
            lambda x, mean, variance, *rest: (x, mean, variance.abs() + 1, *rest),
        ),
        Case("instance_norm", [IMAGES], lambda lib, x: lib.instance_norm(x)),
    ]


SUITES = {"main": main_cases, "awkward": awkward_cases, "other": other_cases}
