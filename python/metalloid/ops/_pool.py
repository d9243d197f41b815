"""Pooling, as in torch.nn.functional and torchvision.ops."""

from collections.abc import Callable, Sequence
from typing import Any

from .._arrays import tensor
from .._core import Tensor, empty
from .._dtypes import DType
from ._call import call

_Sizes = int | Sequence[int]
_OutputSize = int | Sequence[int | None] | None
_Maxima = Tensor | tuple[Tensor, Tensor]


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    return function


def _maxima(outputs: list[Tensor]) -> _Maxima:
    return outputs[0] if len(outputs) == 1 else (outputs[0], outputs[1])


def _extents(output_size: _OutputSize) -> list[int]:
    sizes = output_size if isinstance(output_size, Sequence) else [output_size]
    return [-1 if size is None else size for size in sizes]


def _max_pool(name: str) -> Callable[..., Any]:
    def pool(
        input: Any,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> _Maxima:
        """The maximum of each window. An index is a position in the flattened image."""
        window = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
        return _maxima(call(name, (input,), window | {"ceil_mode": ceil_mode, "return_indices": return_indices}))

    return _named(name, pool)


def _avg_pool(name: str) -> Callable[..., Tensor]:
    def pool(
        input: Any,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The average of each window."""
        window = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        divisor = {"count_include_pad": count_include_pad, "divisor_override": divisor_override}
        return call(name, (input,), window | divisor)[0]

    return _named(name, pool)


def _adaptive_max_pool(name: str) -> Callable[..., Any]:
    def pool(input: Any, output_size: _OutputSize, return_indices: bool = False) -> _Maxima:
        """The maxima of windows that share out the input. A size of None keeps the input's."""
        return _maxima(call(name, (input,), {"output_size": _extents(output_size), "return_indices": return_indices}))

    return _named(name, pool)


def _adaptive_avg_pool(name: str) -> Callable[..., Tensor]:
    def pool(input: Any, output_size: _OutputSize) -> Tensor:
        """The averages of windows that share out the input. A size of None keeps the input's."""
        return call(name, (input,), {"output_size": _extents(output_size)})[0]

    return _named(name, pool)


max_pool1d = _max_pool("max_pool1d")
max_pool2d = _max_pool("max_pool2d")
max_pool3d = _max_pool("max_pool3d")
avg_pool1d = _avg_pool("avg_pool1d")
avg_pool2d = _avg_pool("avg_pool2d")
avg_pool3d = _avg_pool("avg_pool3d")
adaptive_max_pool1d = _adaptive_max_pool("adaptive_max_pool1d")
adaptive_max_pool2d = _adaptive_max_pool("adaptive_max_pool2d")
adaptive_max_pool3d = _adaptive_max_pool("adaptive_max_pool3d")
adaptive_avg_pool1d = _adaptive_avg_pool("adaptive_avg_pool1d")
adaptive_avg_pool2d = _adaptive_avg_pool("adaptive_avg_pool2d")
adaptive_avg_pool3d = _adaptive_avg_pool("adaptive_avg_pool3d")


def global_avg_pool(input: Any) -> Tensor:
    """(N, C, ...) becomes (N, C, 1, ...)."""
    return call("global_avg_pool", (input,))[0]


def global_max_pool(input: Any) -> Tensor:
    """(N, C, ...) becomes (N, C, 1, ...)."""
    return call("global_max_pool", (input,))[0]


def _numbered_boxes(name: str, input: Any, boxes: Any) -> Any:
    if not isinstance(boxes, list | tuple):
        return boxes
    lists = [tensor(each) for each in boxes]
    for each in lists:
        if each.ndim != 2 or each.shape[1] != 4:
            raise ValueError(f"{name}: expected the shape (L, 4) for each image's boxes, but got {each.shape}")
    rows = empty((sum(map(len, lists)), 5), DType.float32, tensor(input).device)
    first = 0
    for image, each in enumerate(lists):
        rows[first : first + len(each), 0] = image
        rows[first : first + len(each), 1:] = each
        first += len(each)
    return rows


def roi_pool(input: Any, boxes: Any, output_size: _Sizes, spatial_scale: float = 1.0) -> Tensor:
    """`boxes` has rows of (image, x1, y1, x2, y2), or is a list with each image's rows of (x1, y1, x2, y2)."""
    attributes = {"output_size": output_size, "spatial_scale": spatial_scale}
    return call("roi_pool", (input, _numbered_boxes("roi_pool", input, boxes)), attributes)[0]


def roi_align(
    input: Any,
    boxes: Any,
    output_size: _Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """`boxes` is as for `roi_pool`."""
    bins = {"output_size": output_size, "spatial_scale": spatial_scale}
    samples = {"sampling_ratio": sampling_ratio, "aligned": aligned}
    return call("roi_align", (input, _numbered_boxes("roi_align", input, boxes)), bins | samples)[0]
