"""Write a Metal kernel once; run and check it on an Apple GPU, an NVIDIA GPU or a CPU."""

# The first library to load libstdc++ picks it for the process. In a conda environment NumPy picks conda's, which
# PyTorch needs, where our extension would pick the system's older one.
import numpy as _numpy  # noqa: F401

from . import llm, mlx, ops
from ._arrays import full, tensor, zeros
from ._check import check
from ._core import (
    Device,
    MetalKernel,
    ShaderKernel,
    Stream,
    Tensor,
    __version__,
    best_device,
    devices,
    empty,
    from_dlpack,
    metal_kernel,
    synchronize,
    tensor_map,
)
from ._custom_function import custom_function
from ._dtypes import DType
from ._errors import (
    CheckError,
    CheckWarning,
    CompileError,
    DeviceError,
    Error,
    Finding,
    KernelAssertionError,
    OutOfMemoryError,
    RangeError,
)
from ._files import load, load_safetensors, save
from ._fuse import fuse
from ._gradients import grad, stop_gradient, value_and_grad, vjp
from ._profile import ProfileRecord, profile
from ._shader import ShaderLibrary, compile_shader
from ._tune import TunedKernel, tune, tuned

bool_ = DType.bool_
int8 = DType.int8
uint8 = DType.uint8
int16 = DType.int16
uint16 = DType.uint16
int32 = DType.int32
uint32 = DType.uint32
int64 = DType.int64
uint64 = DType.uint64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64

__all__ = [
    "CheckError",
    "CheckWarning",
    "CompileError",
    "DType",
    "Device",
    "DeviceError",
    "Error",
    "Finding",
    "KernelAssertionError",
    "MetalKernel",
    "OutOfMemoryError",
    "ProfileRecord",
    "RangeError",
    "ShaderKernel",
    "ShaderLibrary",
    "Stream",
    "Tensor",
    "TunedKernel",
    "__version__",
    "best_device",
    "bfloat16",
    "bool_",
    "check",
    "compile_shader",
    "complex64",
    "custom_function",
    "devices",
    "empty",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "full",
    "fuse",
    "grad",
    "int8",
    "int16",
    "int32",
    "int64",
    "llm",
    "load",
    "load_safetensors",
    "metal_kernel",
    "mlx",
    "ops",
    "profile",
    "save",
    "stop_gradient",
    "synchronize",
    "tensor",
    "tensor_map",
    "tune",
    "tuned",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vjp",
    "zeros",
]  # fmt: skip
