"""Which graphs each method tells apart: exact counts on five benchmarks, and the limit of GIN."""

from collections import Counter
from functools import partial
from itertools import combinations, pairwise

import pytest
import torch
from scipy.spatial import KDTree
from torch import nn

import gnnkern as gk


def refined(graph, walks=None):
    colors = None if walks is None else gk.encodings.closed_walks(graph, walks)
    return gk.encodings.wl_hash(graph, colors=colors).tolist()


def refined_egos(graph, hops, walks=None):
    """Each member's multiset of refined ego networks, whose roots are marked."""
    egos = gk.extract.khop(graph, torch.arange(graph.num_nodes, device=graph.device), hops)
    colors = (egos.hop == 0).long()[:, None]
    if walks is not None:
        colors = torch.cat([colors, gk.encodings.closed_walks(egos.graph, walks)], 1)
    hashes = gk.encodings.wl_hash(egos.graph, colors=colors).tolist()
    return [tuple(sorted(hashes[first:end])) for first, end in pairwise(graph.ptr.tolist())]


def pairs_left(names):
    return sum(size * (size - 1) // 2 for size in Counter(names).values())


def classes(names):
    return len(set(names))


def pairs_split(names):
    return sum(first != second for first, second in zip(names[::2], names[1::2], strict=True))


SCORES = {
    "graph8c": pairs_left,
    "csl": classes,
    "exp": pairs_split,
    "sr25": classes,
    "brec": pairs_split,
}
# A method names each member graph. Its counts are in the order of SCORES; None has no reference.
METHODS = {
    "1-WL": (refined, [312, 1, 0, 1, 0]),
    "walks 3": (partial(refined, walks=3), [20, 2, 0, 1, 105]),
    "walks 8": (partial(refined, walks=8), [0, 10, 600, 1, 209]),
    "ego 2": (partial(refined_egos, hops=2), [0, 5, 600, 1, 210]),
    "ego 4": (partial(refined_egos, hops=4), [None, 10, 600, 1, 222]),
    "ego 1, walks 3": (partial(refined_egos, hops=1, walks=3), [3216, 2, 0, 15, 216]),
}


@pytest.fixture
def benchmark_graphs(dataset, device):
    def load(name):
        arrays = dataset(f"expressiveness/{name}")
        edges, ptr = (torch.from_numpy(arrays[key]) for key in ("edge_index", "graph_ptr"))
        return gk.Graph.from_edge_index(edges, ptr=ptr).to(device)

    return load


@pytest.mark.large
@pytest.mark.parametrize(
    ("method", "name", "expected"),
    [
        pytest.param(method, name, count, id=f"{label} on {name}")
        for label, (method, counts) in METHODS.items()
        for name, count in zip(SCORES, counts, strict=True)
        if count is not None
    ],
)
def test_exact_counts(method, name, expected, benchmark_graphs):
    assert SCORES[name](method(benchmark_graphs(name))) == expected


@torch.no_grad()
def untrained_gin(graph, depth=6, width=16):
    """The sum of all readouts, from constant features. float64 keeps rounding below real gaps."""
    x = torch.ones(graph.num_nodes, width, dtype=torch.float64, device=graph.device)
    readouts = []
    for _ in range(depth):
        mlp = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width))
        x = gk.nn.GINConv(mlp, eps=0.1).to(x)(x, graph)
        readouts.append(gk.nn.global_add_pool(x, graph))
    return sum(readouts).cpu()


def assert_gin_confuses_what_wl_confuses(graph):
    """Both ways: GIN never exceeds 1-WL, and it separates all other pairs."""
    members = {}
    for member, name in enumerate(refined(graph)):
        members.setdefault(name, []).append(member)
    equivalent = {pair for group in members.values() for pair in combinations(group, 2)}
    assert KDTree(untrained_gin(graph)).query_pairs(1e-10) == equivalent
    return equivalent


@pytest.mark.large
@pytest.mark.parametrize("name", SCORES)
def test_gin_equals_wl_on_the_benchmarks(name, benchmark_graphs):
    assert assert_gin_confuses_what_wl_confuses(benchmark_graphs(name))


def test_gin_equals_wl_on_small_graphs(device):
    hexagon = torch.eye(6).roll(1, 0)
    triangles = torch.block_diag(*[torch.eye(3).roll(1, 0)] * 2)
    drawn = (torch.rand(300, 6, 6) < 0.5).triu(1)
    graph = gk.Graph.batch(
        gk.Graph.from_edge_index((half + half.T).nonzero().T, 6)
        for half in [hexagon, triangles, *drawn]
    ).to(device)
    assert (0, 1) in assert_gin_confuses_what_wl_confuses(graph)
    assert classes(refined(graph)) > 50
