"""PyTorch Geometric as a peer. Importing this module needs PyG, and `ppr` Numba."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils import get_ppr, scatter, softmax

from gnnkern.bench import _torch_peers
from gnnkern.bench._case import Peer
from gnnkern.bench._extraction import ALPHA, EPS, Batch
from gnnkern.bench._workload import Csr

_MOST_COMPILATIONS = 256


def _scatter(csr: Csr, messages: Tensor, reduce: str = "sum") -> Tensor:
    return scatter(messages, csr.row, dim_size=csr.num_rows, reduce=reduce)


def _propagate(csr: Csr, x: Tensor, weight: Tensor | None = None, *, reduce: str) -> Tensor:
    messages = x.index_select(0, csr.col)
    return _scatter(csr, messages if weight is None else weight.unsqueeze(1) * messages, reduce)


def _softmax(csr: Csr, scores: Tensor) -> Tensor:
    return softmax(scores, csr.row, num_nodes=csr.num_rows)


def _attend(csr: Csr, scores: Tensor, messages: Tensor) -> Tensor:
    return _scatter(csr, _softmax(csr, scores).unsqueeze(-1) * messages)


@lru_cache(maxsize=1)
def _backward_edges(csr: Csr) -> EdgeIndex:
    """Sorted and with its offsets cached, so that `get_ppr` has no structure to build."""
    size = (csr.num_rows, csr.num_cols)
    edges = EdgeIndex(torch.stack([csr.row, csr.col]), sparse_size=size, sort_order="row")
    return edges.fill_cache_(no_transpose=True)


def _ppr(csr: Csr, roots: Tensor) -> Batch:
    from gnnkern.bench._numba_peers import use_torch_threads

    use_torch_threads()
    (root, node), score = get_ppr(_backward_edges(csr), ALPHA, EPS, roots, csr.num_rows)
    member = (node == root).cumsum(0) - 1  # each root's list begins with itself
    return Batch(member * csr.num_rows + node, score=score)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "spmm_sum": partial(_propagate, reduce="sum"),
    "spmm_weighted": partial(_propagate, reduce="sum"),
    "spmm_mean": partial(_propagate, reduce="mean"),
    "spmm_max": partial(_propagate, reduce="max"),
    "sddmm": lambda csr, a, b: (a.index_select(0, csr.row) * b.index_select(0, csr.col)).sum(-1),
    "edge_softmax": _softmax,
    "segment_sum": _scatter,
    "segment_mean": partial(_scatter, reduce="mean"),
    "segment_max": partial(_scatter, reduce="max"),
    "segment_softmax": _softmax,
    "gat_attention": partial(_torch_peers.gat, _attend),
    "gatv2_attention": partial(_torch_peers.gatv2, _attend),
    "dot_attention": partial(_torch_peers.dot, _attend),
}
PEERS = {
    op: Peer("PyG", function, messages=8 if op.endswith(("attention", "max")) else 4)
    for op, function in _FUNCTIONS.items()
}
PEERS["ppr"] = Peer("PyG", _ppr, devices=["cpu"])


def compiled(op: str) -> Peer:
    """PyG's way under `torch.compile`, anew for each shape: dynamic shapes would slow it."""
    function = _FUNCTIONS[op]
    optimised = torch.compile(lambda *arguments: function(*arguments), dynamic=False)

    def run(*arguments: Any) -> Any:
        # Past its limit, torch would fall back to eager.
        with torch._dynamo.config.patch(recompile_limit=_MOST_COMPILATIONS):
            return optimised(*arguments)

    return replace(PEERS[op], name="PyG compiled", function=run)
