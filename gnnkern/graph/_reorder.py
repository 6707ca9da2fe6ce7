"""Renumbering for locality."""

import torch
from torch import Tensor

from gnnkern.graph._graph import Graph


def reordered(graph: Graph) -> tuple[Graph, Tensor, Tensor]:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size, ptr, edge_index = graph._square("Graph.reordered"), graph.ptr, graph.edge_index
    node_id = torch.arange(size, device=graph.device)
    if graph.num_edges:
        present = torch.ones(graph.num_edges, dtype=torch.bool, device="cpu").numpy()
        pattern = csr_array((present, edge_index.cpu().numpy()), (size, size))
        node_id = node_id.new_tensor(reverse_cuthill_mckee(pattern).copy())
        member = torch.searchsorted(ptr, node_id, right=True)
        node_id = node_id[member.argsort(stable=True)]
    renumbered = node_id.argsort()[edge_index]
    edge_id = (renumbered[1] << 32 | renumbered[0]).argsort(stable=True)
    result = Graph.from_edge_index(renumbered[:, edge_id], size)
    result._ptr = graph._ptr
    return result, node_id, edge_id
