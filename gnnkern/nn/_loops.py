"""Self-loops as PyG's GCN and GAT layers have them.

Those drop every existing loop and append one per node, so duplicates collapse and the edge order
changes. `Graph.with_self_loops` keeps what is there. Everything here is built once per graph.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gnnkern.graph._graph import Graph, derived
from gnnkern.nn._conv import REDUCTIONS
from gnnkern.ops._aggregate import edge_reduce


class _EdgeSplit(NamedTuple):
    links: Tensor  # ids of the edges that are not loops, ascending
    last_loop: Tensor  # per node that can have a loop, the id of its last one, or -1


@derived
def _split_edges(graph: Graph) -> _EdgeSplit:
    src, dst = graph.edge_index
    loops = (src == dst).nonzero().flatten()
    last_loop = loops.new_full((min(graph.num_src, graph.num_dst),), -1)
    last_loop.scatter_reduce_(0, src[loops], loops, "amax")
    return _EdgeSplit((src != dst).nonzero().flatten(), last_loop)


def _links_and_loops(graph: Graph, num_loops: int) -> Graph:
    """The edges that are not loops, then a loop for each of the first `num_loops` nodes."""
    links = graph.edge_index
    is_link = links[0] != links[1]
    if not is_link.all():
        links = links[:, is_link]
    loops = torch.arange(num_loops, device=graph.device).expand(2, -1)
    return Graph.from_edge_index(torch.cat([links, loops], 1), (graph.num_src, graph.num_dst))


@derived
def _remove_loops(graph: Graph) -> Graph:
    return _links_and_loops(graph, 0)


@derived
def replace_loops(graph: Graph) -> Graph:
    """The graph with one loop, at the end, for each id that is both a source and a destination."""
    return _links_and_loops(graph, min(graph.num_src, graph.num_dst))


def replace_loop_weights(graph: Graph, weight: Tensor, fill: float) -> Tensor:
    """Weights for `replace_loops(graph)`: a loop keeps its last weight, and a new one is `fill`."""
    links, last_loop = _split_edges(graph)
    padded = torch.cat([weight, weight.new_full((1,), fill)])  # so that id -1 reads `fill`
    return torch.cat([weight.index_select(0, links), padded[last_loop]])


def replace_loop_features(graph: Graph, features: Tensor, fill: float | Tensor | str) -> Tensor:
    """Features for `replace_loops(graph)`: `fill`, or that reduction of a node's other edges."""
    links, last_loop = _split_edges(graph)
    num_loops = last_loop.shape[0]
    features = features.index_select(0, links)
    if isinstance(fill, str):
        loops = edge_reduce(_remove_loops(graph), features, REDUCTIONS[fill])[:num_loops]
    elif isinstance(fill, Tensor):
        loops = fill.to(features)
    else:
        loops = features.new_full((), fill)  # a copy from the host would synchronise a GPU
    return torch.cat([features, loops.expand(num_loops, features.shape[1])])
