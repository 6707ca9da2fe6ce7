"""Readouts: one row per member graph of a batch."""

import torch
from torch import Tensor

from gnnkern import _checks
from gnnkern.graph import Graph
from gnnkern.nn._conv import along_nodes
from gnnkern.ops._aggregate import Reduce, segment_reduce, spmm

Batch = Graph | Tensor | None


def global_add_pool(x: Tensor, batch: Batch, size: int | None = None) -> Tensor:
    """Sums the nodes of each member graph: `[N,F]` to `[G,F]`.

    `batch` is a batched `Graph` (fastest), each node's graph id in any order, or None for a single
    graph. `size` is the number of graphs, where the ids do not show it.
    """
    return _pool("global_add_pool", x, batch, size, "sum")


def global_mean_pool(x: Tensor, batch: Batch, size: int | None = None) -> Tensor:
    """Averages the nodes of each member graph. See `global_add_pool`."""
    return _pool("global_mean_pool", x, batch, size, "mean")


def global_max_pool(x: Tensor, batch: Batch, size: int | None = None) -> Tensor:
    """Takes the maximum over the nodes of each member graph. See `global_add_pool`."""
    return _pool("global_max_pool", x, batch, size, "max")


def _pool(op: str, x: Tensor, batch: Batch, size: int | None, reduce: Reduce) -> Tensor:
    _checks.tensor(op, "x", x, _checks.FLOATS, None)
    _checks.shape(op, "x", x, ("N", "*"))
    num_nodes = x.shape[-2 if x.dim() > 1 else 0]
    if isinstance(batch, Tensor):
        return along_nodes(spmm, _membership(op, batch, num_nodes, size), x, reduce=reduce)
    if batch is None:
        ptr = torch.tensor([0, num_nodes], device=x.device)
    elif isinstance(batch, Graph):
        ptr = batch.ptr
        if num_nodes != batch.num_nodes:
            raise ValueError(f"{op}: expected x to have {batch.num_nodes} nodes, got {num_nodes}")
        if size is not None and size != len(ptr) - 1:
            raise ValueError(f"{op}: expected size to be {len(ptr) - 1}, as in batch, got {size}")
    else:
        got = type(batch).__name__
        raise TypeError(f"{op}: expected batch to be a Graph, a tensor or None, got {got}")
    out = along_nodes(lambda ptr, x: segment_reduce(x, ptr, reduce), ptr, x)
    return out.squeeze(-2) if batch is None and x.dim() > 2 else out  # PyG's shape


def _membership(op: str, batch: Tensor, num_nodes: int, size: int | None) -> Graph:
    """The bipartite graph with an edge from each node to its member graph."""
    batch = _checks.indices(op, "batch", batch)
    _checks.shape(op, "batch", batch, (num_nodes,))
    low, high = map(int, batch.aminmax()) if num_nodes else (0, -1)
    size = high + 1 if size is None else _checks.count(op, "size", size, 0, _checks.INT32_MAX)
    if low < 0 or high >= size:
        raise IndexError(f"{op}: expected batch to hold ids in [0, {size}), got {low} to {high}")
    nodes = torch.arange(num_nodes, device=batch.device)
    return Graph.from_edge_index(torch.stack([nodes, batch]), (num_nodes, size))
