"""Quantisation. Quantised values are plain integer tensors."""

from typing import Any

from .._core import Tensor
from ._call import call


def _plain(dtype: Any) -> Any:
    """PyTorch's quantised types stand for the integers that hold them."""
    return {"torch.qint8": "int8", "torch.quint8": "uint8"}.get(str(dtype), dtype)


def quantize_per_tensor(input: Any, scale: Any, zero_point: Any, dtype: Any) -> Tensor:
    """`clamp(round(input / scale) + zero_point)`. Ties round to even."""
    return call("quantize_per_tensor", (input, scale, zero_point), {"dtype": _plain(dtype)})[0]


def quantize_per_channel(input: Any, scales: Any, zero_points: Any, axis: int, dtype: Any) -> Tensor:
    """As `quantize_per_tensor`, with a scale and a zero point for each position of `axis`."""
    return call("quantize_per_channel", (input, scales, zero_points), {"axis": axis, "dtype": _plain(dtype)})[0]


def dequantize_per_tensor(input: Any, scale: Any, zero_point: Any, dtype: Any = None) -> Tensor:
    """`(input - zero_point) * scale`, by default as float32."""
    return call("dequantize_per_tensor", (input, scale, zero_point), {"dtype": dtype})[0]


def dequantize_per_channel(input: Any, scales: Any, zero_points: Any, axis: int, dtype: Any = None) -> Tensor:
    return call("dequantize_per_channel", (input, scales, zero_points), {"axis": axis, "dtype": dtype})[0]


def quantize(w: Any, group_size: int = 64, bits: int = 4) -> tuple[Tensor, Tensor, Tensor]:
    """The packed uint32 words, the scales and the biases of MLX's affine format. Groups lie along the last axis."""
    words, scales, biases = call("quantize", (w,), {"group_size": group_size, "bits": bits})
    return words, scales, biases


def dequantize(w: Any, scales: Any, biases: Any, group_size: int = 64, bits: int = 4) -> Tensor:
    """`scale * level + bias` for each level that `w` packs, in the type of the scales."""
    return call("dequantize", (w, scales, biases), {"group_size": group_size, "bits": bits})[0]


def quantized_matmul(input: Any, w: Any, scales: Any, biases: Any, group_size: int = 64, bits: int = 4) -> Tensor:
    """`linear(input, dequantize(w, scales, biases))`. The input has the type of the scales."""
    return call("quantized_matmul", (input, w, scales, biases), {"group_size": group_size, "bits": bits})[0]
