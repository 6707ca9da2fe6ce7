"""The graphs built from an index tensor, kept while that tensor lives and stays the same."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from gnnkern._runtime import untransformed
from gnnkern.graph import Graph
from gnnkern.graph._memo import Memo


class _Built:
    """Holds no reference to the tensor, which would keep both alive."""

    def __init__(self, index: Tensor) -> None:
        # The version counter misses writes through NumPy, and inference tensors have none.
        # Comparing values misses nothing, but makes the host wait for a GPU.
        by_value = index.is_cpu or index.is_inference()
        self._copy = index.clone() if by_value else None
        self._stamp = None if by_value else _stamp(index)
        self.graphs = Memo(index.device)

    def describes(self, index: Tensor) -> bool:
        if self._copy is None:
            return self._stamp == _stamp(index)
        return self._copy.device == index.device and torch.equal(self._copy, index)


def _stamp(index: Tensor) -> tuple[object, ...]:
    return index._version, index.data_ptr(), index.shape, index.stride()


_BUILT = WeakTensorKeyDictionary()


@untransformed
def graph_of(
    index: Tensor,
    counts: tuple[int, int],
    build: Callable[[Tensor, tuple[int, int]], Graph] = Graph.from_edge_index,
) -> Graph:
    """`build(index, counts)`, called once for each content of `index` and pair of node counts."""
    built = _BUILT.get(index)
    if built is None or not built.describes(index):
        built = _BUILT[index] = _Built(index)
    return built.graphs.get(counts, lambda: build(index, counts))
