"""Pairs of roots, for link prediction."""

from functools import partial
from itertools import permutations

import pytest
import torch
from extract_oracles import Oracle, heavy_tailed, members_of, star, undirected
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import Edges, multigraphs

import gnnkern as gk
from gnnkern import _native


def as_tensor(pairs, device):
    return torch.tensor(pairs, dtype=torch.int64, device=device).view(-1, 2)


def united(oracle, pairs, select):
    return [oracle.around(pair, [select(end) for end in pair]) for pair in pairs]


def some_pairs(edges):
    return list(permutations(range(edges.num_dst), 2))[::5]


@given(multigraphs(square=True), st.sampled_from([[], [None], [2, 1]]))
def test_khop(device, edges, fanouts):
    oracle, pairs = Oracle(edges), some_pairs(edges)
    roots = as_tensor(pairs, device)
    subgraphs = gk.extract.khop(edges.graph(device), roots, len(fanouts), fanouts, seed=3)
    assert subgraphs.root.shape == roots.shape
    select = partial(oracle.select_khop, fanouts=fanouts, seed=3)
    assert members_of(subgraphs) == united(oracle, pairs, select)


@given(multigraphs(square=True), st.integers(1, 5))
def test_ppr(device, edges, k):
    oracle, pairs = Oracle(edges), some_pairs(edges)
    subgraphs = gk.extract.ppr(edges.graph(device), as_tensor(pairs, device), k, eps=0.05)
    select = partial(oracle.select_ppr, k=k, alpha=0.15, eps=0.05)
    assert members_of(subgraphs) == united(oracle, pairs, select)


@given(multigraphs(square=True), st.data())
def test_induced(device, edges, data):
    order = data.draw(st.permutations(range(edges.num_dst)))
    lists = [order[first:] for first in range(len(order) - 1)]
    nodes = torch.tensor([node for listed in lists for node in listed], device=device).long()
    ptr = torch.tensor([0, *map(len, lists)], device=device).cumsum(0)
    subgraphs = gk.extract.induced(edges.graph(device), nodes, ptr, pairs=True)
    assert subgraphs.root.shape == (len(lists), 2)
    assert members_of(subgraphs) == [Oracle(edges).induced(listed, roots=2) for listed in lists]


@pytest.mark.skipif(_native.ISA == "emulated", reason="these extractors have no CUDA kernel")
@pytest.mark.parametrize("extract", [gk.extract.katz, partial(gk.extract.simrank, seed=1)])
def test_similarities(extract):
    """With an edge between any two nodes, a single root's member shows all that it selected."""
    everything = torch.tensor(list(permutations(range(12), 2))).T
    edges = Edges(torch.cat([everything, heavy_tailed(12, 150).edge_index], 1), 12, 12)
    graph, pairs = edges.graph("cpu"), some_pairs(edges)
    alone = members_of(extract(graph, torch.arange(12), 4))
    selections = [dict(zip(member.nodes, member.scores, strict=True)) for member in alone]
    expected = united(Oracle(edges), pairs, selections.__getitem__)
    assert members_of(extract(graph, torch.tensor(pairs), 4)) == expected


def test_only_the_edges_between_the_ends_go(device):
    edges = Edges.of([(0, 1), (1, 0), (0, 1), (1, 1), (2, 0), (1, 2)], 3, 3)
    (member,) = members_of(gk.extract.khop(edges.graph(device), as_tensor([(1, 0)], device), 1))
    assert (member.nodes, member.hops) == ([1, 0, 2], [0, 0, 1])
    assert member.edges == [[0, 0, 3], [2, 1, 4], [0, 2, 5]]


def test_ends_in_different_components_keep_their_own_hops(device):
    graph = undirected([(0, 1), (1, 2), (3, 4)], 5).graph(device)
    (member,) = members_of(gk.extract.khop(graph, as_tensor([(4, 0)], device), 2))
    assert (member.nodes, member.hops) == ([4, 0, 1, 2, 3], [0, 0, 1, 2, 1])


@pytest.mark.parametrize("fanout", [2, None])  # a row that is searched; ends that outgrow a table
def test_a_hub_as_an_end(device, fanout):
    edges, pairs = Edges(star(300).edge_index, 2**12, 2**12), [(0, 9), (9, 0), (1, 2)]
    oracle, roots = Oracle(edges), as_tensor(pairs, device).int().T.contiguous().T
    subgraphs = gk.extract.khop(edges.graph(device), roots, 1, fanout, seed=0)
    select = partial(oracle.select_khop, fanouts=[fanout])
    assert members_of(subgraphs) == united(oracle, pairs, select)
