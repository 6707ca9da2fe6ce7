"""The extractors that rank nodes by a similarity to the root. Both run on the CPU only."""

from torch import Tensor

from gnnkern import _checks, _native
from gnnkern._arrays import takes_arrays
from gnnkern._runtime import untransformed
from gnnkern.extract._extractors import _INT64_MAX, _extract, _real, _roots, _seed
from gnnkern.extract._subgraphs import Subgraphs
from gnnkern.graph._graph import Graph, derived


@takes_arrays
@untransformed
def katz(
    graph: Graph, roots: Tensor, k: int = 200, *, beta: float | None = None, hops: int = 4
) -> Subgraphs:
    """The subgraph induced by each root and the `k - 1` others of highest Katz index.

    A node's score sums `beta ** length` over its walks of 1 to `hops` edges to the root, exactly
    up to rounding. `beta` defaults to 1 / (1 + the largest in-degree), at which the full series
    converges on any graph. Ties and unreachable nodes are treated as in `ppr`.
    """
    op = "extract.katz"
    roots = _roots(op, graph, roots)
    k = _checks.count(op, "k", k, 1, _native.MAX_NODES)
    hops = _checks.count(op, "hops", hops, 0, _INT64_MAX)
    beta = 1 / (1 + _largest_in_degree(graph)) if beta is None else _real(op, "beta", beta)
    return _extract(op, _native.katz, graph, roots, k, beta, hops)


@takes_arrays
@untransformed
def simrank(
    graph: Graph,
    roots: Tensor,
    k: int = 200,
    *,
    decay: float = 0.6,
    seed: int | None = None,
    samples: int = 4096,
) -> Subgraphs:
    """The subgraph induced by each root and the `k - 1` others of highest estimated SimRank.

    The error shrinks as `samples ** -0.5`, and a root's work grows with `samples`. Its scores
    depend only on the graph, its id and `seed`, which defaults to a draw from torch's CPU
    generator. Ties and unreachable nodes are treated as in `ppr`.
    """
    op = "extract.simrank"
    roots = _roots(op, graph, roots)
    k = _checks.count(op, "k", k, 1, _native.MAX_NODES)
    samples = _checks.count(op, "samples", samples, 1, _INT64_MAX)
    options = k, _real(op, "decay", decay), samples, _seed(op, seed)
    return _extract(op, _native.simrank, graph, roots, graph._adjacency.transposed, *options)


@derived
def _largest_in_degree(graph: Graph) -> int:
    """In pieces: each worker on a large mapped graph would otherwise hold all the degrees."""
    rowptr = graph._adjacency.rowptr
    pieces = zip(rowptr[:-1].split(1 << 20), rowptr[1:].split(1 << 20), strict=True)
    return max(int((end - begin).max()) if len(end) else 0 for begin, end in pieces)
