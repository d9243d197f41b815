"""ONNX's operators in terms of `metalloid.ops`. A function takes a node's inputs, then its attributes by name."""

import functools
import math

import metalloid
import numpy as np
import onnx
from metalloid import ops

NODES = {}


def node(*names):
    def register(function):
        NODES.update(dict.fromkeys(names, function))
        return function

    return register


def dtype_of(code):
    return onnx.helper.tensor_dtype_to_np_dtype(code).name


def run(graph, inputs, device, outer=None):
    """The outputs of a graph, which is one node, or the nodes by which ONNX defines one."""
    values = {slot.name: metalloid.tensor(x, device) for slot, x in zip(graph.input, inputs, strict=True)}
    values |= outer or {"": None}
    for each in graph.node:
        attributes = attributes_of(each)
        if each.op_type == "If":
            attributes["run_branch"] = lambda branch: run(branch, [], device, values)
        if each.op_type in ("Split", "MaxPool"):
            attributes["outputs"] = len(each.output)
        results = NODES[each.op_type](*(values[name] for name in each.input), **attributes)
        results = results if isinstance(results, tuple | list) else [results]
        values.update(
            (name, metalloid.tensor(x, device)) for name, x in zip(each.output, results, strict=False) if name
        )
    return [values[slot.name] for slot in graph.output]


def attributes_of(proto):
    found = {each.name: onnx.helper.get_attribute_value(each) for each in proto.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in found.items()}


def listed(value):
    """Axes and sizes are inputs in new versions of an operator, and attributes in old ones."""
    return value.tolist() if isinstance(value, metalloid.Tensor) else value


# Constants and shapes, which the definitions of other operators use.


@node("Constant")
def constant(value=None, value_int=None, value_ints=None, value_float=None):
    if value is not None:
        return onnx.numpy_helper.to_array(value)
    if value_float is not None:
        return np.array(value_float, np.float32)
    return np.array(value_ints if value_int is None else value_int, np.int64)


@node("ConstantOfShape")
def constant_of_shape(shape, value=None):
    element = np.zeros(1, np.float32) if value is None else onnx.numpy_helper.to_array(value)
    return ops.repeat(metalloid.tensor(element, shape.device).reshape(()), shape.tolist())


NODES |= {
    "If": lambda condition, then_branch, else_branch, run_branch: run_branch(then_branch if condition else else_branch),
    "Identity": lambda x: x,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(x.size, np.int64),
    "Range": lambda *bounds: np.arange(*(each.item() for each in bounds), dtype=bounds[0].dtype),
}

# Element-wise.

SAME_NAMES = """Abs Add Ceil Cos Erf Exp Expm1 Floor Greater HardSwish IsNaN Less Log Log1p MatMul Mish Mul Neg
Reciprocal Relu Round Sigmoid Sign Sin Sqrt Sub Tanh Where"""
NODES |= {name: getattr(ops, name.lower()) for name in SAME_NAMES.split()}
NODES |= {
    "And": ops.logical_and,
    "Or": ops.logical_or,
    "Not": ops.logical_not,
    "Xor": ops.ne,
    "BitwiseAnd": ops.bitwise_and,
    "BitwiseNot": ops.bitwise_not,
    "BitwiseOr": ops.bitwise_or,
    "BitwiseXor": ops.bitwise_xor,
    "Equal": ops.eq,
    "IsInf": lambda x: abs(x) == math.inf,
    "GreaterOrEqual": ops.ge,
    "LessOrEqual": ops.le,
    "Div": lambda a, b: ops.div(a, b, rounding_mode="trunc" if "int" in str(a.dtype) else None),
    "Pow": lambda a, b: ops.cast(ops.pow(a, b), a.dtype),
    "Mod": lambda a, b, fmod=0: ops.sign(a) * ops.remainder(abs(a), abs(b)) if fmod else ops.remainder(a, b),
    "Max": lambda *inputs: functools.reduce(ops.maximum, inputs),
    "Min": lambda *inputs: functools.reduce(ops.minimum, inputs),
    "Sum": lambda *inputs: functools.reduce(ops.add, inputs),
    "Mean": lambda *inputs: ops.mean(ops.stack(inputs), 0),
    "Clip": lambda x, low=None, high=None: x if low is None and high is None else ops.clamp(x, low, high),
    "Cast": lambda x, to, saturate=1, round_mode=None: ops.cast(x, dtype_of(to)),
    "CastLike": lambda x, like, saturate=1: ops.cast(x, like.dtype),
    "Celu": lambda x, alpha=1.0: ops.elu(x / alpha) * alpha,
    "Elu": ops.elu,
    "Selu": lambda x, alpha=None, gamma=None: ops.selu(x) if alpha is None else ops.elu(x, alpha) * gamma,
    "Gelu": ops.gelu,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: ops.clamp(x * alpha + beta, 0, 1),
    "LeakyRelu": lambda x, alpha=0.01: ops.leaky_relu(x, alpha),
    "Softplus": lambda x: ops.log1p(ops.exp(x)),
    "Swish": lambda x, alpha=1.0: ops.silu(x * alpha) / alpha,
}


@node("PRelu")
def prelu(x, slope):
    """ONNX broadcasts the slopes along the last axes, and PyTorch along the second."""
    return ops.prelu(x.reshape(-1, slope.size), ops.flatten(slope)).reshape(x.shape)


# Reductions.


def reduction(function, identity=None):
    def reduce(x, axes=None, keepdims=1, noop_with_empty_axes=0):
        axes = listed(axes)
        if not axes and noop_with_empty_axes:
            return function(ops.unsqueeze(x, 0), dim=[0], keepdim=False)
        axes = axes or list(range(x.ndim))
        # PyTorch gives no extreme of nothing.
        for axis in axes if identity else []:
            if x.shape[axis] == 0:
                x = pad_axes(x, {axis: (0, 1)}, value=identity > 0 if x.dtype == "bool" else identity)
        return function(x, dim=axes, keepdim=bool(keepdims))

    return reduce


def product(x, dim, keepdim):
    for axis in sorted((each % x.ndim for each in dim), reverse=True):
        x = ops.prod(x, axis, keepdim)
    return x


def arg_extreme(function):
    def find(x, axis=0, keepdims=1, select_last_index=0):
        if select_last_index:
            return x.shape[axis] - 1 - function(ops.flip(x, [axis]), axis, bool(keepdims))
        return function(x, axis, bool(keepdims))

    return find


NODES |= {
    "ReduceSum": reduction(ops.sum),
    "ReduceMean": reduction(ops.mean),
    "ReduceProd": reduction(product),
    "ReduceMax": reduction(ops.amax, -math.inf),
    "ReduceMin": reduction(ops.amin, math.inf),
    "ReduceL1": reduction(functools.partial(ops.vector_norm, ord=1)),
    "ReduceL2": reduction(ops.vector_norm),
    "ReduceSumSquare": reduction(lambda x, **how: ops.sum(ops.square(x), **how)),
    "ArgMax": arg_extreme(ops.argmax),
    "ArgMin": arg_extreme(ops.argmin),
    "TopK": lambda x, k, axis=-1, largest=1, sorted=1: ops.topk(x, k.item(), axis, bool(largest), bool(sorted)),
}


@node("CumSum")
def cumsum(x, axis, exclusive=0, reverse=0):
    axis = axis.item()
    flipped = [axis] if reverse else []
    x = pad_axes(ops.flip(x, flipped), {axis: (exclusive, -exclusive)})
    return ops.flip(ops.cumsum(x, axis, dtype=x.dtype), flipped)


# Softmax and normalisation.

NODES |= {
    "Softmax": lambda x, axis=-1: ops.softmax(x, axis),
    "LogSoftmax": lambda x, axis=-1: ops.log_softmax(x, axis),
    "RMSNormalization": lambda x, scale, axis=-1, epsilon=1e-5: ops.rms_norm(x, x.shape[axis:], scale, epsilon),
    "GroupNormalization": lambda x, w, b, num_groups, epsilon=1e-5: ops.group_norm(x, num_groups, w, b, epsilon),
    "InstanceNormalization": lambda x, w, b, epsilon=1e-5: ops.instance_norm(x, weight=w, bias=b, eps=epsilon),
    "LRN": lambda x, size, alpha=1e-4, beta=0.75, bias=1.0: ops.local_response_norm(x, size, alpha, beta, bias),
    "LpNormalization": lambda x, axis=-1, p=2: x / ops.clamp_min(ops.vector_norm(x, p, axis, True), 1e-12),
}


@node("LayerNormalization")
def layer_norm(x, weight, bias=None, axis=-1, epsilon=1e-5):
    axes = list(range(x.ndim))[axis:]
    spread = ops.rsqrt(ops.var(x, axes, correction=0, keepdim=True) + epsilon)
    return ops.layer_norm(x, x.shape[axis:], weight, bias, epsilon), ops.mean(x, axes, keepdim=True), spread


@node("BatchNormalization")
def batch_norm(x, weight, bias, mean, variance, epsilon=1e-5, momentum=0.9, training_mode=0):
    new_mean, unbiased = mean.clone(), variance.clone()
    y = ops.batch_norm(x, new_mean, unbiased, weight, bias, bool(training_mode), 1 - momentum, epsilon)
    # ONNX tracks the biased variance.
    count, kept = x.size // x.shape[1], variance * momentum
    return y, new_mean, kept + (unbiased - kept) * ((count - 1) / count)


# Products, convolution and pooling.


@node("Gemm")
def gemm(a, b, c=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    if a.ndim == 1:
        return gemm(ops.unsqueeze(a, 0), b, c, alpha, beta, 0, transB)[0]
    return ops.gemm(a, b, c, alpha=alpha, beta=beta, trans_a=bool(transA), trans_b=bool(transB))


def halves(total, auto_pad):
    return (total // 2, total - total // 2)[:: 1 if auto_pad == "SAME_UPPER" else -1]


class Window:
    """The attributes that convolutions and pools share."""

    def __init__(self, x, kernel_shape, strides=None, dilations=None, pads=None, auto_pad="NOTSET"):
        self.rank = len(kernel_shape)
        self.kernel = kernel_shape
        self.strides = strides or [1] * self.rank
        self.dilations = dilations or [1] * self.rank
        self.spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel_shape, self.dilations, strict=True)]
        pads = pads or [0] * 2 * self.rank
        self.pads = list(zip(pads[: self.rank], pads[self.rank :], strict=True))
        if auto_pad.startswith("SAME"):
            axes = zip(x.shape[2:], self.strides, self.spans, strict=True)
            self.pads = [halves(max((n - 1) // step * step + span - n, 0), auto_pad) for n, step, span in axes]

    def op(self, name):
        return getattr(ops, f"{name}{self.rank}d")

    def padded(self, x, value=0, *, is_pool=True):
        """The input and the op's own padding, which is symmetric, and for a pool at most half of the kernel."""
        axes = zip(self.pads, self.kernel, strict=True)
        if all(before == after and (2 * before <= size or not is_pool) for (before, after), size in axes):
            return x, [before for before, _ in self.pads]
        return pad_axes(x, dict(enumerate(self.pads, 2)), value=value), 0


@node("Conv")
def conv(x, weight, bias=None, group=1, kernel_shape=None, **attributes):
    window = Window(x, weight.shape[2:], **attributes)
    x, padding = window.padded(x, is_pool=False)
    return window.op("conv")(x, weight, bias, window.strides, padding, window.dilations, group)


@node("ConvTranspose")
def conv_transpose(x, weight, bias=None, group=1, kernel_shape=None, output_padding=0, output_shape=None, **attributes):
    auto_pad = attributes.pop("auto_pad", "NOTSET")
    window = Window(x, weight.shape[2:], **attributes)
    if auto_pad.startswith("SAME"):
        output_shape = [n * step for n, step in zip(x.shape[2:], window.strides, strict=True)]
    if output_shape is None:
        padding = [before for before, _ in window.pads]
        return window.op("conv_transpose")(
            x, weight, bias, window.strides, padding, output_padding, group, window.dilations
        )
    y = window.op("conv_transpose")(x, weight, bias, window.strides, 0, output_padding, group, window.dilations)
    excesses = [full - wanted for full, wanted in zip(y.shape[2:], output_shape, strict=True)]
    cuts = [halves(excess, auto_pad) if excess >= 0 else (0, excess) for excess in excesses]
    return pad_axes(y, {axis: (-before, -after) for axis, (before, after) in enumerate(cuts, 2)})


@node("MaxPool")
def max_pool(x, outputs, ceil_mode=0, storage_order=0, **attributes):
    if storage_order:
        return [
            ops.transpose(each, 2, 3) for each in max_pool(ops.transpose(x, 2, 3), outputs, ceil_mode, **attributes)
        ]
    window = Window(x, **attributes)
    x, padding = window.padded(x, -math.inf)
    arguments = (window.kernel, window.strides, padding, window.dilations)
    return window.op("max_pool")(x, *arguments, ceil_mode=bool(ceil_mode), return_indices=outputs == 2)


@node("AveragePool")
def average_pool(x, ceil_mode=0, count_include_pad=0, **attributes):
    window = Window(x, **attributes)

    def pool(array):
        array, padding = window.padded(array)
        return window.op("avg_pool")(
            array, window.kernel, window.strides, padding, bool(ceil_mode), bool(count_include_pad)
        )

    if count_include_pad or window.padded(x)[0] is x:
        return pool(x)
    return pool(x) / pool(metalloid.full(x.shape, 1, x.dtype, x.device))


@node("RoiAlign")
def roi_align(x, rois, images, output_height, output_width, coordinate_transformation_mode, **attributes):
    boxes = ops.cat([ops.unsqueeze(images, 1), rois], 1)
    aligned = coordinate_transformation_mode == "half_pixel"
    return ops.roi_align(x, boxes, (output_height, output_width), aligned=aligned, **attributes)


NODES |= {
    "GlobalAveragePool": ops.global_avg_pool,
    "GlobalMaxPool": ops.global_max_pool,
    "GlobalLpPool": lambda x, p=2: ops.vector_norm(x, p, list(range(2, x.ndim)), True),
}

# Layout and indexing.

NODES |= {
    "Concat": lambda *inputs, axis: ops.cat(inputs, axis),
    "Expand": lambda x, shape: ops.contiguous(x.broadcast_to(np.broadcast_shapes(x.shape, shape.tolist()))),
    "Flatten": lambda x, axis=1: ops.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))),
    "Squeeze": lambda x, axes=None: ops.squeeze(x, listed(axes)),
    "Tile": lambda x, repeats: ops.tile(x, repeats.tolist()),
    "Transpose": lambda x, perm=None: ops.contiguous(ops.permute(x, perm or list(range(x.ndim))[::-1])),
}


@node("Reshape")
def reshape(x, shape, allowzero=0):
    return ops.reshape(x, [n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape.tolist())])


@node("Unsqueeze")
def unsqueeze(x, axes):
    axes = listed(axes)
    return functools.reduce(ops.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes), x)


@node("Slice")
def slice_(x, starts, ends, axes=None, steps=None):
    count = starts.size
    for bounds in zip(
        listed(axes) or range(count), listed(starts), listed(ends), listed(steps) or [1] * count, strict=True
    ):
        x = ops.slice(x, *bounds)
    return ops.contiguous(x)


@node("Split")
def split(x, sizes=None, *, outputs, axis=0, num_outputs=None):
    return ops.chunk(x, outputs, axis) if sizes is None else ops.split(x, sizes.tolist(), axis)


@node("DepthToSpace")
def depth_to_space(x, blocksize, mode="DCR"):
    n, _, h, w = x.shape
    depth = (blocksize, blocksize, -1) if mode == "DCR" else (-1, blocksize, blocksize)
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    return ops.reshape(ops.permute(ops.reshape(x, (n, *depth, h, w)), order), (n, -1, h * blocksize, w * blocksize))


@node("SpaceToDepth")
def space_to_depth(x, blocksize, mode="DCR"):
    n, c, h, w = x.shape[0], x.shape[1], x.shape[2] // blocksize, x.shape[3] // blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return ops.reshape(ops.permute(ops.reshape(x, (n, c, h, blocksize, w, blocksize)), order), (n, -1, h, w))


def pad_axes(x, amounts, mode="constant", value=None):
    by_axis = {axis % x.ndim: pair for axis, pair in amounts.items()}
    return ops.pad(x, [n for axis in reversed(range(x.ndim)) for n in by_axis.get(axis, (0, 0))], mode, value)


@node("Pad")
def pad(x, pads, value=None, axes=None, mode="constant"):
    pairs = zip(*pads.reshape(2, -1).tolist(), strict=True)
    amounts = dict(zip(listed(axes) or range(x.ndim), pairs, strict=True))
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    if mode != "constant":
        return pad_axes(x, amounts, mode)
    # ONNX may cut into the padding of the other end, so the cuts come last.
    x = pad_axes(x, {axis: np.maximum(pair, 0) for axis, pair in amounts.items()}, mode, listed(value))
    return pad_axes(x, {axis: np.minimum(pair, 0) for axis, pair in amounts.items()})


def from_start(indices, extent):
    """ONNX counts a negative index from the end."""
    return ops.where(indices < 0, indices + extent, indices)


def flat_indices(indices, extents):
    """From tuples along the last axis to positions in a row-major array."""
    flat = 0
    for axis, extent in enumerate(extents):
        flat = from_start(indices[..., axis], extent) + flat * extent
    return flat


@node("Gather")
def gather(x, indices, axis=0):
    axis %= x.ndim
    chosen = ops.index_select(x, axis, ops.flatten(from_start(indices, x.shape[axis])))
    return ops.reshape(chosen, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@node("GatherElements")
def gather_elements(x, indices, axis=0):
    return ops.gather(x, axis, from_start(indices, x.shape[axis]))


@node("GatherND")
def gather_nd(x, indices, batch_dims=0):
    end = batch_dims + indices.shape[-1]
    batches, width = math.prod(x.shape[:batch_dims]), math.prod(x.shape[end:])
    rows = flat_indices(indices, x.shape[batch_dims:end]).reshape(batches, -1, 1)
    chosen = ops.gather(x.reshape(batches, -1, width), 1, rows.broadcast_to((*rows.shape[:2], width)))
    return chosen.reshape(*indices.shape[:-1], *x.shape[end:])


@node("Scatter", "ScatterElements")
def scatter_elements(x, indices, updates, axis=0, reduction="none"):
    arguments = (x, axis, from_start(indices, x.shape[axis]), updates)
    if reduction == "none":
        return ops.scatter(*arguments)
    return ops.scatter_reduce(
        *arguments, {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}.get(reduction, reduction)
    )


@node("ScatterND")
def scatter_nd(x, indices, updates, reduction="none"):
    end = indices.shape[-1]
    updates = updates.reshape(-1, math.prod(x.shape[end:]))
    rows = flat_indices(indices, x.shape[:end]).reshape(-1, 1).broadcast_to(updates.shape)
    return scatter_elements(x.reshape(-1, updates.shape[1]), rows, updates, 0, reduction).reshape(x.shape)


@node("OneHot")
def one_hot(indices, depth, values, axis=-1):
    depth = int(depth.item())
    classes = from_start(ops.cast(indices, "int64"), depth)
    # An index out of range goes to one more class, which is cut off.
    hot = ops.one_hot(ops.where((classes < 0) | (classes >= depth), depth, classes), depth + 1)[..., :depth]
    order = list(range(indices.ndim))
    order.insert(axis % hot.ndim, indices.ndim)
    return gather(values, ops.permute(hot, order))


# Quantisation.


def affine(per_tensor, per_channel, x, scale, zero_point, dtype, axis, block_size):
    if scale.size == 1:
        return per_tensor(x, scale, zero_point, dtype)
    if not block_size:
        return per_channel(x, scale, zero_point, axis, dtype)
    # Each element is a channel of its own.
    scale, zero_point = (
        each if isinstance(each, int) else ops.flatten(ops.repeat_interleave(each, block_size, axis))
        for each in (scale, zero_point)
    )
    return per_channel(ops.flatten(x), scale, zero_point, 0, dtype).reshape(x.shape)


@node("QuantizeLinear")
def quantize(x, scale, zero_point=0, axis=1, block_size=0, output_dtype=onnx.TensorProto.UINT8):
    dtype = dtype_of(output_dtype) if isinstance(zero_point, int) else zero_point.dtype
    return affine(ops.quantize_per_tensor, ops.quantize_per_channel, x, scale, zero_point, dtype, axis, block_size)


@node("DequantizeLinear")
def dequantize(x, scale, zero_point=0, axis=1, block_size=0):
    both = (ops.dequantize_per_tensor, ops.dequantize_per_channel)
    return affine(*both, x, scale, zero_point, scale.dtype, axis, block_size)
