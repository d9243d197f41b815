"""Convolutions. The batch axis may be left out, and a channels-last input gives a channels-last result."""

from collections.abc import Sequence
from typing import Any

from .._core import Tensor
from ._call import call

_Sizes = int | Sequence[int]


def _convolve(
    name: str,
    inputs: Sequence[Any],
    stride: _Sizes,
    padding: _Sizes | str,
    dilation: _Sizes,
    groups: int,
    layout: str,
    output_padding: _Sizes | None = None,
) -> Tensor:
    attributes = {
        "stride": stride,
        "padding": padding,
        "output_padding": output_padding,
        "dilation": dilation,
        "groups": groups,
        "layout": layout,
    }
    return call(name, inputs, attributes)[0]


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """`input` is (N, C, L), or (N, L, C) with `layout="NHWC"`. `weight` is (O, C / groups, kL)."""
    return _convolve("conv1d", (input, weight, bias), stride, padding, dilation, groups, layout)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """`input` is (N, C, H, W), or (N, H, W, C) with `layout="NHWC"`. `weight` is (O, C / groups, kH, kW)."""
    return _convolve("conv2d", (input, weight, bias), stride, padding, dilation, groups, layout)


def conv3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """`input` is (N, C, D, H, W), or (N, D, H, W, C) with `layout="NHWC"`. `weight` is (O, C / groups, kD, kH, kW)."""
    return _convolve("conv3d", (input, weight, bias), stride, padding, dilation, groups, layout)


def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: _Sizes = 1,
    padding: _Sizes = 0,
    output_padding: _Sizes = 0,
    groups: int = 1,
    dilation: _Sizes = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """The adjoint of `conv1d`. `weight` is (C, O / groups, kL)."""
    return _convolve(
        "conv_transpose1d", (input, weight, bias), stride, padding, dilation, groups, layout, output_padding
    )


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: _Sizes = 1,
    padding: _Sizes = 0,
    output_padding: _Sizes = 0,
    groups: int = 1,
    dilation: _Sizes = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """The adjoint of `conv2d`. `weight` is (C, O / groups, kH, kW)."""
    return _convolve(
        "conv_transpose2d", (input, weight, bias), stride, padding, dilation, groups, layout, output_padding
    )


def conv_transpose3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: _Sizes = 1,
    padding: _Sizes = 0,
    output_padding: _Sizes = 0,
    groups: int = 1,
    dilation: _Sizes = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """The adjoint of `conv3d`. `weight` is (C, O / groups, kD, kH, kW)."""
    return _convolve(
        "conv_transpose3d", (input, weight, bias), stride, padding, dilation, groups, layout, output_padding
    )
