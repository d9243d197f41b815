"""Trains a small network to tell two spirals apart. Its activation is a custom kernel, with another for the gradient.

Usage: python examples/train.py [DEVICE]
"""

import sys
from typing import Any

import metalloid
import numpy as np
from metalloid import Tensor, ops

Layers = list[dict[str, Tensor]]

forward = metalloid.metal_kernel(
    name="softsign",
    input_names=["x"],
    output_names=["y"],
    source="""
        uint i = thread_position_in_grid.x;
        y[i] = x[i] / (1 + abs(x[i]));
    """,
)
backward = metalloid.metal_kernel(
    name="softsign_vjp",
    input_names=["x", "dy"],
    output_names=["dx"],
    source="""
        uint i = thread_position_in_grid.x;
        float divisor = 1 + abs(x[i]);
        dx[i] = dy[i] / (divisor * divisor);
    """,
)


def for_each_element(kernel: metalloid.MetalKernel, x: Tensor, *others: Tensor) -> Tensor:
    threads: dict[str, Any] = {"grid": (x.size, 1, 1), "threadgroup": (256, 1, 1)}
    return kernel(inputs=[x, *others], output_shapes=[x.shape], output_dtypes=[x.dtype], **threads)[0]


softsign = metalloid.custom_function(
    lambda x: for_each_element(forward, x), vjp=lambda x, dy: for_each_element(backward, x, dy)
)


def cross_entropy(layers: Layers, x: Tensor, labels: Tensor) -> Tensor:
    for layer in layers[:-1]:
        x = softsign(ops.linear(x, layer["weight"], layer["bias"]))
    scores = ops.log_softmax(ops.linear(x, layers[-1]["weight"], layers[-1]["bias"]), dim=1)
    return -ops.mean(ops.gather(scores, 1, labels[:, None]))


def main(device: Any) -> None:
    rng = np.random.default_rng(0)

    def put(array: Any) -> Tensor:
        return metalloid.tensor(array, device, dtype=metalloid.float32)

    arms = rng.integers(0, 2, 256)
    radii = rng.uniform(0.3, 2, 256)
    angles = 3 * radii + np.pi * arms
    points = put(np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1))
    labels = metalloid.tensor(arms, device)
    layers = [
        {"weight": put(rng.normal(0, 2 / inputs**0.5, (outputs, inputs))), "bias": put(rng.normal(0, 1, outputs))}
        for inputs, outputs in [(2, 32), (32, 32), (32, 2)]
    ]

    loss_and_gradients = metalloid.value_and_grad(cross_entropy)
    for step in range(501):
        loss, gradients = loss_and_gradients(layers, points, labels)
        for layer, gradient in zip(layers, gradients, strict=True):
            for name in layer:
                layer[name] -= 0.3 * gradient[name]
        if step % 100 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else metalloid.best_device())
