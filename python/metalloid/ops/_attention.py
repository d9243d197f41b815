from typing import Any

from .._core import Tensor
from ._call import call


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    window: int | None = None,
    query_offset: int = 0,
) -> Tensor:
    """As PyTorch's, with no dropout. A query sees only the keys that are fewer than `window` places from it.

    `query_offset` is the place of the first query among the keys, for `is_causal` and `window`.
    """
    attributes = {"dropout_p": dropout_p, "is_causal": is_causal, "scale": scale, "enable_gqa": enable_gqa}
    attributes |= {"window": window, "query_offset": query_offset}
    return call("scaled_dot_product_attention", (query, key, value, attn_mask), attributes)[0]


def rope(
    input: Any,
    offset: Any = 0,
    *,
    dims: int | None = None,
    interleaved: bool = False,
    base: float = 10000.0,
    scale: float = 1.0,
    frequencies: Any = None,
) -> Tensor:
    """Rotary position embedding of (batch, heads, positions, features), from position `offset` on.

    Pair i of the first `dims` features turns by `scale * position * base ** (-2 * i / dims)`, or by
    `scale * position * frequencies[i]`. `offset` may be an array, with an integer for each entry of the batch.
    """
    attributes = {"dims": dims, "interleaved": interleaved, "base": base, "scale": scale}
    return call("rope", (input, offset, frequencies), attributes)[0]
