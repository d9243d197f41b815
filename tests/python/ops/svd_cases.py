"""Matrices that are hard for an SVD, and its errors beside LAPACK's."""

import numpy as np


def with_values(rng, rows, columns, values):
    left = np.linalg.qr(rng.standard_normal((rows, len(values))))[0]
    right = np.linalg.qr(rng.standard_normal((columns, len(values))))[0]
    return (left * values) @ right.T


def hard_matrices(rng, rows, columns, dtype):
    order = min(rows, columns)
    limits = np.finfo(dtype)
    normal = rng.standard_normal((rows, columns))
    kahan = (np.eye(rows, columns) - 0.3 * np.triu(np.ones((rows, columns)), 1)) * 0.954 ** np.arange(rows)[:, None]
    matrices = {
        "normal": normal,
        "positive": rng.random((rows, columns)),
        "zero": 0 * normal,
        "ones": np.ones((rows, columns)),
        "identity": np.eye(rows, columns),
        "low rank": with_values(rng, rows, columns, np.ones(max(order // 3, 1))),
        "repeated columns": normal[:, np.arange(columns) // 3],
        "sparse": normal * (rng.random((rows, columns)) < 1 / order),
        "orthogonal": with_values(rng, rows, columns, np.ones(order)),
        "clustered": with_values(rng, rows, columns, 1 + np.arange(order) % 3 + 1e-6 * rng.random(order)),
        "ill conditioned": with_values(rng, rows, columns, np.geomspace(1, limits.eps / 10, order)),
        "graded columns": normal * rng.permutation(np.geomspace(1, float(limits.tiny), columns)),
        "graded rows": normal * np.geomspace(float(limits.eps) ** 2, 1, rows)[:, None],
        "hilbert": 1 / (1 + np.add.outer(np.arange(rows), np.arange(columns))),
        "kahan": kahan,
        "huge": normal * (float(limits.max) / (8 * max(rows, columns))),
        "tiny": normal * (float(limits.tiny) * 4),
    }
    return {name: matrix.astype(dtype) for name, matrix in matrices.items()}


def errors(matrix, u, s, vh, wide=np.longdouble):
    """The relative residual, and each factor's distance from orthonormal, in Frobenius's norm."""
    matrix, u, s, vh = (np.asarray(each).astype(wide) for each in (matrix, u, s, vh))
    top = np.abs(matrix).max() or 1
    order = len(s)
    residual = np.linalg.norm((u[:, :order] * (s / top)) @ vh[:order] - matrix / top)
    return np.array(
        [
            residual / (np.linalg.norm(matrix / top) or 1),
            np.linalg.norm(u.T @ u - np.eye(u.shape[1])),
            np.linalg.norm(vh @ vh.T - np.eye(len(vh))),
        ],
        np.float64,
    )


def error_ratios(matrix, ours, lapack, wide=np.longdouble):
    """LAPACK is exact on some plain matrices, so its error counts as no less than one rounding."""
    return errors(matrix, *ours, wide) / np.maximum(errors(matrix, *lapack, wide), np.finfo(matrix.dtype).eps / 2)
