"""The parallel loops that one would first write in Numba. Each compiles on its first call."""

from functools import partial
from typing import Any

import numba
import torch
from torch import Tensor

from gnnkern.bench._case import FORWARD_ONLY, Peer
from gnnkern.bench._workload import Csr

_parallel = numba.njit(parallel=True, fastmath={"contract", "reassoc"})


def use_torch_threads() -> None:
    numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))


@_parallel
def _sum(ptr: Any, col: Any, x: Any, weight: Any, mean: bool, out: Any) -> None:
    for row in numba.prange(len(out)):
        total, count = out[row], ptr[row + 1] - ptr[row]
        total[:] = 0
        for edge in range(ptr[row], ptr[row + 1]):
            source, factor = x[col[edge]], weight[edge]
            for i in range(len(total)):
                total[i] += factor * source[i]
        if mean and count:
            total /= count


@_parallel
def _max(ptr: Any, col: Any, x: Any, out: Any) -> None:
    for row in numba.prange(len(out)):
        best = out[row]
        best[:] = -torch.inf if ptr[row] < ptr[row + 1] else 0
        for edge in range(ptr[row], ptr[row + 1]):
            source = x[col[edge]]
            for i in range(len(best)):
                best[i] = max(best[i], source[i])


def _reduce(csr: Csr, x: Tensor, weight: Tensor | None = None, *, reduce: str) -> Tensor:
    use_torch_threads()
    out = x.new_empty(csr.num_rows, x.size(1))
    operands = csr.ptr.numpy(), csr.col.numpy(), x.numpy()
    if reduce == "max":
        _max(*operands, out.numpy())
    else:
        weight = csr.ones.values() if weight is None else weight
        _sum(*operands, weight.numpy(), reduce == "mean", out.numpy())
    return out


def peer(reduce: str) -> Peer:
    function = partial(_reduce, reduce=reduce)
    return Peer("Numba", function, torch.int32, passes=FORWARD_ONLY, devices=["cpu"])
