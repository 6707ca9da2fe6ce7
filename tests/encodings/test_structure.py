"""Colour refinement, closed walks and cycles, against plain Python and NetworkX."""

import math
from collections import Counter
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import Edges, multigraphs

import gnnkern as gk
from gnnkern import encodings

BATCHES = st.lists(multigraphs(square=True), min_size=1, max_size=4)


def from_networkx(graph, device="cpu"):
    graph = nx.convert_node_labels_to_integers(graph)
    return Edges.of(list(graph.to_directed().edges), len(graph), len(graph)).graph(device)


def batch_of(members, device):
    return gk.Graph.batch(edges.graph(device) for edges in members)


def refinement(graph, start, rounds):
    """Each round's colours, with names that never collide."""
    sources = [[] for _ in start]
    for source, destination in graph.edge_index.T.tolist():
        sources[destination].append(source)
    history, names = [list(start)], {}
    for turn in range(rounds):
        old = history[-1]
        keys = [
            (turn, own, *sorted(old[s] for s in row)) for own, row in zip(old, sources, strict=True)
        ]
        history.append([names.setdefault(key, len(names)) for key in keys])
    return history


def histograms(graph, colors):
    ptr = graph.ptr.tolist()
    return [Counter(colors[begin:end]) for begin, end in pairwise(ptr)]


def equalities(values):
    return [[a == b for b in values] for a in values]


@given(BATCHES, st.sampled_from([None, 0, 1, 3]), st.integers(1, 2))
def test_refinement_follows_the_definition(device, members, iterations, kinds):
    graph = batch_of([*members, members[0]], device)
    start = torch.arange(graph.num_nodes, device=device) % kinds
    rounds = graph.num_nodes + 1 if iterations is None else iterations
    expected = refinement(graph, start.tolist(), rounds)[-1]
    colors = encodings.wl_colors(graph, iterations, start)
    assert colors.device == device and set(colors.tolist()) == set(range(len(set(expected))))
    assert equalities(colors.tolist()) == equalities(expected)
    hashes = encodings.wl_hash(graph, iterations, start)
    assert equalities(hashes.tolist()) == equalities(histograms(graph, expected))


@settings(max_examples=30)
@given(BATCHES, st.integers(0, 3))
def test_the_kernel_multiplies_histograms(device, members, iterations):
    graph = batch_of(members, device)
    expected = sum(
        torch.tensor([[sum(a[color] * b[color] for color in a) for b in counts] for a in counts])
        for colors in refinement(graph, [0] * graph.num_nodes, iterations)
        for counts in [histograms(graph, colors)]
    )
    assert torch.equal(encodings.wl_kernel(graph, iterations).cpu(), expected.double())


def test_hashes_do_not_depend_on_the_batch_or_on_node_order():
    trees = [nx.random_labeled_tree(30, seed=seed) for seed in range(40)]
    together = encodings.wl_hash(gk.Graph.batch(map(from_networkx, trees)))
    order = torch.randperm(30)
    shuffled = (gk.Graph.from_edge_index(order[from_networkx(t).edge_index], 30) for t in trees)
    assert together.tolist() == [int(encodings.wl_hash(graph)) for graph in shuffled]
    assert len(together.unique()) == 40


def test_a_large_member_is_refined_like_a_small_one():
    colors = encodings.wl_colors(from_networkx(nx.path_graph(20_000)), 3)
    assert sorted(colors.bincount().tolist()) == [2, 2, 2, 19_994]


def test_the_pairwise_test_is_fooled_by_a_hexagon_until_it_gets_cycles():
    hexagon = from_networkx(nx.cycle_graph(6))
    triangles = from_networkx(nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3)))
    assert encodings.wl_equivalent(hexagon, triangles)
    assert not encodings.wl_equivalent(hexagon, from_networkx(nx.path_graph(6)))
    starts = encodings.cycle_counts(hexagon, 4), encodings.cycle_counts(triangles, 4)
    assert not encodings.wl_equivalent(hexagon, triangles, colors=starts)


@given(BATCHES, st.booleans(), st.integers(1, 7))
def test_walks_are_the_diagonals_of_powers(device, members, symmetric, max_length):
    graph = batch_of(members, device)
    edge_index, size = graph.edge_index, graph.num_nodes
    if symmetric:
        edge_index = torch.cat([edge_index, edge_index.flip(0)], 1)
        graph = gk.Graph.from_edge_index(edge_index, size)
    counts = np.zeros((size, size), np.int64)
    np.add.at(counts, tuple(edge_index.flip(0).cpu().numpy()), 1)

    def diagonals(matrix):
        powers = [np.linalg.matrix_power(matrix, k).diagonal() for k in range(1, max_length + 1)]
        return torch.from_numpy(np.stack(powers, 1)).to(device)

    assert torch.equal(encodings.closed_walks(graph, max_length), diagonals(counts))
    chances = diagonals(counts / counts.sum(1, keepdims=True).clip(1)).float()
    got = encodings.return_probabilities(graph, max_length)
    torch.testing.assert_close(got, chances, rtol=2e-7, atol=0)


def test_walks_on_a_graph_of_many_tasks():
    walks = encodings.closed_walks(from_networkx(nx.grid_2d_graph(41, 43, periodic=True)), 30)
    assert (
        walks == torch.tensor([(k + 1) % 2 * math.comb(k, k // 2) ** 2 for k in range(1, 31)])
    ).all()


def test_walks_are_exact_until_they_overflow():
    three_loops = Edges.of([(0, 0)] * 3, 1, 1).graph("cpu")
    assert encodings.closed_walks(three_loops, 39)[0, -1] == 3**39
    for max_length in (40, 200):
        with pytest.raises(ValueError, match="overflow at length 40"):
            encodings.closed_walks(three_loops, max_length)
    never_closing = Edges.of([(i, i + 1) for i in range(80)] * 4, 81, 81).graph("cpu")
    assert not encodings.closed_walks(never_closing, 150).any()


@pytest.mark.parametrize(
    ("density", "max_length"), [(0.3, 3), (0.5, 4), (0.5, 5), (0.7, 6), (0.4, 9)]
)
def test_cycles_match_a_listing(device, density, max_length):
    members = [nx.gnp_random_graph(10, density, seed=seed) for seed in range(8)]
    expected = np.zeros((80, max_length - 2), np.int64)
    for cycle in nx.simple_cycles(nx.disjoint_union_all(members), max_length):
        expected[cycle, len(cycle) - 3] += 1
    graph = gk.Graph.batch(from_networkx(member, device) for member in members)
    assert encodings.cycle_counts(graph, max_length).tolist() == expected.tolist()
    repeated = gk.Graph.from_edge_index(graph.with_self_loops().edge_index.repeat(1, 2), 80)
    assert encodings.cycle_counts(repeated, max_length).tolist() == expected.tolist()


def test_cycles_of_a_clique_too_large_to_list():
    counts = encodings.cycle_counts(from_networkx(nx.complete_graph(150)), 6)
    assert (counts == torch.tensor([math.perm(149, k - 1) // 2 for k in range(3, 7)])).all()


def test_a_graph_without_nodes():
    graph = Edges.of([], 0, 0).graph("cpu")
    assert encodings.wl_colors(graph).shape == (0,) and encodings.wl_hash(graph).shape == (1,)
    assert encodings.wl_kernel(graph).tolist() == [[0]]
    assert (
        encodings.closed_walks(graph, 2).shape == encodings.cycle_counts(graph, 4).shape == (0, 2)
    )


ARROW = Edges.of([(0, 1)], 2, 2).graph("cpu")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: encodings.cycle_counts(ARROW, 3), ValueError, "undirected"),
        (lambda: encodings.cycle_counts(ARROW, 2), ValueError, "max_length from 3"),
        (lambda: encodings.closed_walks(ARROW, 0), ValueError, "max_length from 1"),
        (lambda: encodings.closed_walks(ARROW.edge_index, 1), TypeError, "Graph"),
        (lambda: encodings.wl_hash(Edges.of([], 1, 2).graph("cpu")), ValueError, "bipartite"),
        (lambda: encodings.wl_hash(ARROW, -1), ValueError, "iterations"),
        (lambda: encodings.wl_colors(ARROW, colors=torch.ones(2)), TypeError, "colors of dtype"),
        (lambda: encodings.wl_colors(ARROW, colors=torch.arange(3)), ValueError, "colors of shape"),
        (
            lambda: encodings.wl_equivalent(ARROW, gk.Graph.batch([ARROW] * 2)),
            ValueError,
            "members",
        ),
        (
            lambda: encodings.wl_kernel(
                gk.Graph.from_edge_index(ARROW.edge_index[:, :0], ptr=torch.arange(2_000_001))
            ),
            ValueError,
            "2,000,000 x 2,000,000.* GB",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=f"encodings.*{message}"):
        call()
