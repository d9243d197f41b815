"""Matrix decompositions, as in torch.linalg."""

from typing import Any, NamedTuple

from .._core import Tensor
from ._call import call


class SvdResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def svd(A: Any, full_matrices: bool = True) -> SvdResult:
    """A = U @ diag(S) @ Vh for each matrix. It waits, so that NaN, infinity or a failure to converge raises here."""
    result = SvdResult(*call("svd", (A,), {"full_matrices": full_matrices}))
    result.S.synchronize()
    return result


def svdvals(A: Any) -> Tensor:
    """The S of `svd` alone."""
    values = call("svdvals", (A,))[0]
    values.synchronize()
    return values
