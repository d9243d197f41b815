"""The op library, with PyTorch's names and meaning. Ops take any array, and return tensors on its device."""

from .._core import Operand, Plan, Planner
from .._layout import Layout, Problem
from ._call import call, options
from ._registry import names, plan, register_op, register_variant, variants

# isort: split
# elementwise

# reduce

# norm

# pool

# layout

# quantize

# matmul

# conv

# linalg

# Every public name above.
__all__ = [name for name in dir() if not name.startswith("_")]
