#!/usr/bin/env python3
"""Prints the coefficients of the polynomials in msl/metalloid/math/ and kernels/elementwise/, lowest power first.

Each fit minimises the largest relative error of the function that it serves (Lawson's reweighted least squares).
Coefficients are rounded to float one at a time, and the rest are fitted again to absorb that rounding.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Fit:
    """function(x) is about head(x) + x**first * P(x**step) for x from low to high, where P has `terms` terms."""

    name: str
    function: Callable[[float], float]
    head: Callable[[float], float]
    first: int
    step: int
    terms: int
    low: float
    high: float


def scaled_normal_tail(t: float) -> float:
    a = (1 / t - 1) / 0.3
    return math.erfc(a / math.sqrt(2)) * math.exp(a * a / 2) / 2


FITS = [
    Fit("exp2", lambda x: 2**x, lambda _: 1, 1, 1, 6, -0.501, 0.501),
    Fit("log1p", math.log1p, lambda x: x, 2, 1, 8, math.sqrt(0.5) - 1, math.sqrt(2) - 1),
    Fit("log2 for pow", lambda s: 2 * math.atanh(s) / math.log(2), lambda s: 2 * s / math.log(2), 3, 2, 4, 0, 0.1716),
    Fit("sin", math.sin, lambda x: x, 3, 2, 3, 0, 0.83),
    Fit("cos", math.cos, lambda _: 1, 2, 2, 4, 0, 0.83),
    Fit("asin", math.asin, lambda x: x, 3, 2, 5, 0, 0.5),
    Fit("atan", math.atan, lambda x: x, 3, 2, 8, 0, 1),
    Fit("sinh", math.sinh, lambda x: x, 3, 2, 4, 0, 1),
    Fit("tanh", math.tanh, lambda x: x, 3, 2, 5, 0, 0.625),
    Fit("normal tail", scaled_normal_tail, lambda _: 0, 1, 1, 8, 1 / (1 + 0.3 * 14.5), 1),
    Fit("erf", math.erf, lambda x: x, 1, 2, 6, 0, 0.9),
    Fit("expm1", math.expm1, lambda x: x, 2, 1, 6, -0.7, 0.7),
]


def solve(fit: Fit) -> tuple[list[float], float]:
    """Returns the coefficients and the largest relative error."""
    x = fit.low + (fit.high - fit.low) * (1 - np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)) / 2
    exact = np.array([fit.function(v) for v in x])
    residual = (exact - np.array([fit.head(v) for v in x])) / exact
    basis = np.stack([x ** (fit.first + fit.step * k) / exact for k in range(fit.terms)], axis=1)
    coefficients = []
    for k in range(fit.terms):
        weights = np.ones_like(x)
        for _ in range(200):
            root = np.sqrt(weights)
            solution = np.linalg.lstsq(basis[:, k:] * root[:, None], residual * root, rcond=None)[0]
            weights *= np.abs(basis[:, k:] @ solution - residual)
            weights /= weights.max()
        coefficients.append(float(np.float32(solution[0])))
        residual -= coefficients[-1] * basis[:, k]
    return coefficients, float(np.abs(residual).max())


def main() -> None:
    for fit in FITS:
        coefficients, error = solve(fit)
        print(f"{fit.name} (error {error:.1e}):", ", ".join(f"{c:.9g}f" for c in coefficients))


if __name__ == "__main__":
    main()
