"""The loader and precomputed scores take the roots that the extractors take."""

import numpy as np
import pytest
import torch

import gnnkern as gk


@pytest.mark.parametrize("values", [[4, 0, 2], [[4, 0], [1, 2]]], ids=["nodes", "pairs"])
def test_numpy_roots_are_copied(values):
    graph = gk.Graph.from_edge_index(torch.tensor([[0, 1, 2, 3], [1, 2, 3, 4]]))
    roots = np.array(values)
    stored = gk.extract.Precomputed(graph, roots, gk.extract.khop, progress=False)
    loader = gk.extract.Loader(graph, roots, stored)
    direct = stored(graph, roots.astype(np.uint32))
    roots[:] = 3
    (batch,) = loader
    for subgraphs in (direct, batch.subgraphs):
        assert subgraphs.node_id[subgraphs.root].tolist() == values
