"""What needs PyTorch. It is imported only in a process that has imported PyTorch itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ._arrays import tensor
from ._custom_function import apply_rule, custom_function
from ._trees import fill, hollow, leaves, leaves_of_kind, with_leaves


def stream_handle_getter() -> Callable[[int], int]:
    """Gives the `CUstream` that is current on a device. The private function takes a tenth of the time."""
    return getattr(torch._C, "_cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream)


def _to_torch(value: Any) -> Any:
    if isinstance(value, torch.Tensor) or not hasattr(value, "__dlpack__"):
        return value
    ours = tensor(value)
    # PyTorch has no read-only tensors.
    return torch.from_dlpack(ours.clone() if ours.is_read_only() else ours)


@dataclass
class _Call:
    """One call, less its PyTorch tensors: those are kept by autograd, which sees if they are overwritten."""

    function: custom_function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None


class CustomFunction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: _Call, *inputs: Any) -> tuple[Any, ...]:
        result = call.function.forward(*fill(call.args, inputs), **call.kwargs)
        result = with_leaves(result, map(_to_torch, leaves(result)))
        outputs = leaves_of_kind(result, torch.Tensor)
        call.result = hollow(result, torch.Tensor)
        context.call = call
        context.input_count = len(inputs)
        context.save_for_backward(*inputs, *(outputs if call.function._rule_takes_outputs else []))
        return tuple(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        call: _Call = context.call
        function = call.function
        saved = context.saved_tensors
        args = fill(call.args, saved[: context.input_count])
        # The cotangent of a sum is one broadcast element, which a kernel that ignores strides would overrun.
        dense = fill(call.result, (cotangent.contiguous() for cotangent in cotangents))
        outputs = fill(call.result, saved[context.input_count :]) if function._rule_takes_outputs else None
        return None, *apply_rule(function, args, dense, outputs, torch.Tensor, _to_torch)


def apply(function: custom_function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for keyword, value in kwargs.items():
        if torch.is_grad_enabled() and any(leaf.requires_grad for leaf in leaves_of_kind(value, torch.Tensor)):
            raise TypeError(f"{function._name} has gradients only for positional arguments, but '{keyword}' needs one")
    call = _Call(function, hollow(args, torch.Tensor), kwargs)
    outputs = CustomFunction.apply(call, *leaves_of_kind(args, torch.Tensor))
    return fill(call.result, outputs)
