"""The graphs built from an index tensor, kept while that tensor lives and stays the same."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from gnnkern._runtime import untransformed
from gnnkern.graph import Graph
from gnnkern.graph._adjacency import Adjacency


class _Built:
    """Holds no reference to the tensor, which would keep both alive."""

    def __init__(self, index: Tensor) -> None:
        # The version counter misses writes through NumPy, and inference tensors have none.
        # Comparing values misses nothing, but makes the host wait for a GPU.
        by_value = index.is_cpu or index.is_inference()
        self._copy = index.clone() if by_value else None
        self._stamp = None if by_value else _stamp(index)
        self.graphs: dict[tuple[int, int], Graph] = {}

    def describes(self, index: Tensor) -> bool:
        if self._copy is None:
            return self._stamp == _stamp(index)
        return self._copy.device == index.device and torch.equal(self._copy, index)


def _stamp(index: Tensor) -> tuple[object, ...]:
    return index._version, index.data_ptr(), index.shape, index.stride()


def _from_edges(edge_index: Tensor, counts: tuple[int, int]) -> Graph:
    """The usual form skips the general checks, which on a mini-batch cost more than the sort."""
    if edge_index.dtype != torch.int64 or edge_index.dim() != 2 or not edge_index.is_contiguous():
        return Graph.from_edge_index(edge_index, counts)
    source, destination = edge_index.unbind()
    return Graph._wrap(Adjacency.from_edges("accelerate", source, destination, *counts))


_BUILT = WeakTensorKeyDictionary()


@untransformed
def graph_of(
    index: Tensor,
    counts: tuple[int, int],
    build: Callable[[Tensor, tuple[int, int]], Graph] = _from_edges,
) -> Graph:
    """`build(index, counts)`, called once for each content of `index` and pair of node counts."""
    built = _BUILT.get(index)
    if built is None or not built.describes(index):
        built = _BUILT[index] = _Built(index)
    if counts not in built.graphs:
        built.graphs[counts] = build(index, counts)
    return built.graphs[counts]
