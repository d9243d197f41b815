"""Arrays nested in lists, tuples and dicts."""

from collections.abc import Iterable, Iterator
from typing import Any

_HOLE = object()


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        return leaves(list(tree.values()))
    if isinstance(tree, list | tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def _refill(tree: Any, supply: Iterator[Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _refill(branch, supply) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        branches = [_refill(branch, supply) for branch in tree]
        return getattr(tree, "_make", type(tree))(branches)
    return next(supply)


def with_leaves(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same structure, with other leaves."""
    return _refill(tree, iter(values))


def leaves_of_kind(tree: Any, kind: type) -> list[Any]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, kind)]


def hollow(tree: Any, kind: type) -> Any:
    """The tree with a hole in place of each leaf of that kind, so that it keeps none of them alive."""
    return with_leaves(tree, (_HOLE if isinstance(leaf, kind) else leaf for leaf in leaves(tree)))


def fill(tree: Any, values: Iterable[Any]) -> Any:
    """Undoes `hollow`."""
    supply = iter(values)
    return with_leaves(tree, (next(supply) if leaf is _HOLE else leaf for leaf in leaves(tree)))


def in_order_of(model: Any, tree: Any) -> Any:
    """Lines the keys of each dict up with those of `model`, and spreads a None over a whole branch."""
    if tree is None:
        return [None] * len(leaves(model))
    if isinstance(model, dict) and isinstance(tree, dict):
        return [in_order_of(branch, tree.get(key)) for key, branch in model.items()]
    if isinstance(model, list | tuple) and isinstance(tree, list | tuple) and len(model) == len(tree):
        return [in_order_of(*pair) for pair in zip(model, tree, strict=True)]
    return tree
