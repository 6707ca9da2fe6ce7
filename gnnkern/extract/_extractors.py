"""The extractors. All walk edges backward, toward the nodes whose messages reach the root."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from gnnkern import _checks, _native
from gnnkern._runtime import untransformed, where
from gnnkern.extract._subgraphs import Subgraphs
from gnnkern.graph._adjacency import Adjacency
from gnnkern.graph._graph import Graph, adjacency_of

_INT64_MAX = 2**63 - 1


@untransformed
def khop(
    graph: Graph,
    roots: Tensor,
    hops: int = 2,
    fanout: int | Sequence[int | None] | None = None,
    *,
    seed: int | None = None,
) -> Subgraphs:
    """The subgraph induced by the nodes within `hops` edges of each root, or by a sample of them.

    Each node reached follows at most `fanout` of its incoming edges, drawn without replacement.
    `fanout` is one number or one per hop; None follows all edges. A root's sample depends only on
    the graph, its id and `seed`, which defaults to a draw from torch's CPU generator.
    """
    op = "extract.khop"
    roots = _roots(op, graph, roots)
    hops = _checks.count(op, "hops", hops, 0, _INT64_MAX)
    if isinstance(fanout, Sequence) and len(fanout) != hops:
        raise ValueError(f"{op}: expected one fanout for each of {hops} hops, got {fanout!r}")
    given = fanout if isinstance(fanout, Sequence) else [fanout]
    fanouts = [
        _INT64_MAX if size is None else _checks.count(op, "fanout", size, 0, _INT64_MAX)
        for size in given
    ]
    samples = any(size is not None for size in given)
    seed = _seed(op, seed) if samples or seed is not None else 0
    return _extract(op, _native.khop, graph, roots, hops, fanouts, seed)


@untransformed
def ppr(
    graph: Graph, roots: Tensor, k: int = 200, *, alpha: float = 0.15, eps: float = 1e-5
) -> Subgraphs:
    """The subgraph induced by each root and the `k - 1` others of highest personalised PageRank.

    `alpha` is the teleport probability. Scores are never too high, and on an undirected graph fall
    short by less than `eps` times the node's degree. Ties go to the lower id. Nodes that cannot
    reach the root inside the subgraph are dropped.
    """
    op = "extract.ppr"
    roots = _roots(op, graph, roots)
    k = _checks.count(op, "k", k, 1, _native.MAX_NODES)
    alpha, eps = _real(op, "alpha", alpha), _real(op, "eps", eps)
    return _extract(op, _native.ppr, graph, roots, k, alpha, eps)


@untransformed
def induced(graph: Graph, nodes: Tensor, ptr: Tensor) -> Subgraphs:
    """The subgraph induced by each list `nodes[ptr[i]:ptr[i + 1]]` of distinct ids.

    The first node of a list is its root. All nodes stay, in the order given; those that cannot
    reach the root have hop -1.
    """
    op = "extract.induced"
    nodes = _checks.indices(op, "nodes", nodes, adjacency_of(op, graph).device)
    ptr = _checks.offsets(op, "ptr", ptr, len(nodes), nodes.device)
    return _extract(op, _native.induced, graph, nodes, Adjacency(ptr, None, None, 0, len(nodes)))


def _roots(op: str, graph: Graph, roots: Tensor) -> Tensor:
    return _checks.indices(op, "roots", roots, adjacency_of(op, graph).device)


def _seed(op: str, seed: int | None) -> int:
    if seed is None:
        return int(torch.randint(_INT64_MAX, (), device="cpu"))
    return _checks.count(op, "seed", seed, 0, 2**64 - 1)


def _real(op: str, name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{op}: expected {name} to be a number, got {value!r}")
    return float(value)


def _extract(
    op: str, extractor: Callable[..., dict[str, Tensor]], graph: Graph, ids: Tensor, *options: Any
) -> Subgraphs:
    out = extractor(where(op, ids), graph._adjacency.sorted, _native.MAX_NODES, ids, *options)
    node_id, edge_id, ptr = out["node_id"], out["edge_id"], out["ptr"]
    batch = Graph._wrap(
        Adjacency(out["rowptr"], out["column"], None, len(node_id), len(edge_id)), ptr
    )
    return Subgraphs(batch, node_id, edge_id, ptr[:-1].clone(), out["hop"], out["score"])
