"""The op library, with PyTorch's names and meaning. Ops take any array, and return tensors on its device."""

from .._core import Operand, Plan, Planner
from .._layout import Layout, Problem
from ._call import call, options
from ._registry import names, plan, register_op, register_variant, variants

# isort: split
# elementwise
from . import _operators
from ._elementwise import (
    abs, absolute, add, axpy, bitwise_and, bitwise_not, bitwise_or, bitwise_xor, cast, ceil, clamp, clamp_max,
    clamp_min, clip, cos, div, divide, elu, eq, erf, exp, expm1, floor, floor_divide, ge, gelu, greater,
    greater_equal, gt, hardswish, isnan, le, leaky_relu, less, less_equal, log, log1p, logical_and, logical_not,
    logical_or, lt, maximum, minimum, mish, mul, multiply, ne, neg, negative, not_equal, pow, prelu, reciprocal, relu,
    relu6, remainder, round, rsqrt, selu, sigmoid, sign, silu, sin, sqrt, square, sub, subtract, tanh, true_divide,
    where,
)  # fmt: skip

# reduce
from ._reduce import (
    all, amax, amin, any, argmax, argmin, argsort, cumsum, max, mean, min, norm, prod, sort, std, sum, topk, var,
    vector_norm,
)  # fmt: skip

# norm
from ._norm import (
    batch_norm, group_norm, instance_norm, layer_norm, local_response_norm, log_softmax, rms_norm, softmax,
)  # fmt: skip

# pool
from ._pool import (
    adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, adaptive_max_pool1d, adaptive_max_pool2d,
    adaptive_max_pool3d, avg_pool1d, avg_pool2d, avg_pool3d, global_avg_pool, global_max_pool, max_pool1d, max_pool2d,
    max_pool3d, roi_align, roi_pool,
)  # fmt: skip

# layout
from ._layout import (
    cat, chunk, concat, concatenate, contiguous, embedding, flatten, flip, gather, index_add, index_select, narrow,
    one_hot, pad, permute, repeat, repeat_interleave, reshape, scatter, scatter_add, scatter_reduce, slice, split,
    squeeze, stack, tile, transpose, unsqueeze,
)  # fmt: skip

# quantize
from ._quantize import (
    dequantize, dequantize_per_channel, dequantize_per_tensor, quantize, quantize_per_channel, quantize_per_tensor,
    quantized_matmul,
)  # fmt: skip

# matmul
from ._matmul import addmm, addmv, baddbmm, bmm, dot, gemm, linear, matmul, mm, mv

# conv
from ._conv import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d

# attention
from ._attention import rope, scaled_dot_product_attention

# linalg
from ._linalg import svd, svdvals

# Every public name above.
__all__ = [name for name in dir() if not name.startswith("_")]
