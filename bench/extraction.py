"""Measure roots per second for each extractor, and how that holds on a larger graph.

Prints Markdown. Graphs come from the folder GNNKERN_DATA (default ../shared/data). Needs PyG.
"""

from functools import partial

import torch
from measuring import DATA, FILES, table
from torch_geometric.utils import k_hop_subgraph

import gnnkern as gk
from gnnkern.bench._case import Case, Entrant, WrongResultError
from gnnkern.bench._extraction import draw_roots
from gnnkern.bench._timing import race
from gnnkern.bench._workload import Workload

ROOTS = 256
EXTRACTORS = {
    "`khop`, 2 hops, fan-out 20": partial(gk.extract.khop, hops=2, fanout=20, seed=0),
    "`ppr`": gk.extract.ppr,
    "`katz`": gk.extract.katz,
    "`simrank`": partial(gk.extract.simrank, seed=0),
}


def entrant(name, extractor, workload, roots):
    return Entrant(name, partial(extractor, workload.graph, roots), lambda result: result)


def rates(entrants, compare=lambda ours, theirs: None):
    """Roots per second for each entrant, timed in turns."""
    first, *others = entrants
    result = race(Case(first.name, first, others, compare, torch.device("cpu")), seconds_each=0.5)
    return [ROOTS / seconds for seconds in (result.ours, *result.peers.values())]


def beside_pyg(workload):
    roots, edge_index = draw_roots(workload, ROOTS), workload.graph.edge_index

    def per_root():
        options = {"relabel_nodes": True, "num_nodes": workload.num_nodes}
        return [k_hop_subgraph(root, 2, edge_index, **options)[0] for root in roots.tolist()]

    def is_a_sample(ours, theirs):
        if isinstance(theirs, list):
            samples = ours.node_id.split(ours.graph.ptr.diff().tolist())
            if not all(torch.isin(*pair).all() for pair in zip(samples, theirs, strict=True)):
                raise WrongResultError("a sampled node is not within two hops")

    ours = [entrant(*item, workload, roots) for item in EXTRACTORS.items()]
    *ours, theirs = rates([*ours, Entrant("PyG", per_root, list)], is_a_sample)
    return [*(f"{rate:,.0f}" for rate in (*ours, theirs)), f"{ours[0] / theirs:.0f}x"]


def on_roads(extractor, roads):
    small, large = rates([entrant(w.name, extractor, w, draw_roots(w, ROOTS)) for w in roads])
    return [f"{small:,.0f}", f"{large:,.0f}", f"{small / large:.2f}x"]


def main():
    torch.set_num_threads(2)
    lines = [
        [name, *beside_pyg(Workload.load(DATA / FILES[name]))] for name in ("pubmed", "github")
    ]
    print(table(["Graph", *EXTRACTORS, "PyG's `k_hop_subgraph`", "`khop` over PyG"], lines))
    roads = [Workload.load(DATA / f"topology/road_{name}.npz") for name in ("ny", "ne")]
    lines = [[name, *on_roads(extractor, roads)] for name, extractor in EXTRACTORS.items()]
    print("\n" + table(["Extractor", "road_ny", "road_ne", "Time per root, ne over ny"], lines))


if __name__ == "__main__":
    main()
