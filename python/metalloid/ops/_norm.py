"""Softmax and the normalisations, as in torch.nn.functional."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Tensor, from_dlpack
from .._dtypes import to_dtype
from ._call import call


def _softmax(name: str, input: Any, dim: int | None, dtype: Any) -> Tensor:
    if dim is None:
        dim = 0 if len(np.shape(input)) in (0, 1, 3) else 1
    return call(name, (input,), {"dim": dim, "dtype": None if dtype is None else to_dtype(dtype)})[0]


def softmax(input: Any, dim: int | None = None, dtype: Any = None) -> Tensor:
    """With no `dim`, it takes the one that PyTorch does. With a `dtype`, the input is converted to it first."""
    return _softmax("softmax", input, dim, dtype)


def log_softmax(input: Any, dim: int | None = None, dtype: Any = None) -> Tensor:
    return _softmax("log_softmax", input, dim, dtype)


def layer_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    return call("layer_norm", (input, weight, bias), {"normalized_shape": normalized_shape, "eps": eps})[0]


def rms_norm(input: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float | None = None) -> Tensor:
    """By default `eps` is float32's epsilon."""
    return call("rms_norm", (input, weight), {"normalized_shape": normalized_shape, "eps": eps})[0]


def group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    return call("group_norm", (input, weight, bias), {"num_groups": num_groups, "eps": eps})[0]


def _running_norm(name: str, inputs: Sequence[Any], attributes: dict[str, Any]) -> Tensor:
    output, *updated = call(name, inputs, attributes)
    for running, values in zip(inputs[1:], updated, strict=False):
        target = running if isinstance(running, Tensor) else from_dlpack(running)
        target[...] = values
    return output


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """In training, the running statistics are updated in place."""
    inputs = (input, running_mean, running_var, weight, bias)
    return _running_norm("batch_norm", inputs, {"training": training, "momentum": momentum, "eps": eps})


def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """With `use_input_stats`, the running statistics are updated in place."""
    attributes = {"use_input_stats": use_input_stats, "momentum": momentum, "eps": eps}
    return _running_norm("instance_norm", (input, running_mean, running_var, weight, bias), attributes)


def local_response_norm(input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    return call("local_response_norm", (input,), {"size": size, "alpha": alpha, "beta": beta, "k": k})[0]
