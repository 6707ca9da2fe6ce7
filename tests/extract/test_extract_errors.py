import pytest
import torch
from extract_oracles import star
from support.graphs import Edges

import gnnkern as gk
from gnnkern import _native

ROOTED = ["khop", "ppr"]


@pytest.fixture
def graph(device):
    return star(4).graph(device)


@pytest.fixture
def tensor(device):
    return lambda values: torch.tensor(values, device=device)


@pytest.mark.parametrize("name", ROOTED)
@pytest.mark.parametrize(
    ("roots", "error", "message"),
    [
        ([0, 5], IndexError, r"roots to hold ids in \[0, 5\), got 5 at position 1"),
        ([-1], IndexError, r"roots to hold ids in \[0, 5\), got -1"),
        ([2**32], IndexError, "roots .* got 4294967296"),
        ([0.0], TypeError, "roots of dtype .* got torch.float32"),
        ([True], TypeError, "roots of dtype .* got torch.bool"),
        ([[0]], ValueError, r"roots of shape \[M\] or \[M, 2\], got \[1, 1\]"),
        ([[0, 1], [2, 5]], IndexError, r"roots to hold ids in \[0, 5\), got 5 at position 1"),
        ([[0, 1], [3, 3]], ValueError, r"roots to pair distinct nodes, got \(3, 3\) at position 1"),
    ],
)
def test_bad_roots(graph, tensor, name, roots, error, message):
    with pytest.raises(error, match=f"extract.{name}: expected {message}"):
        getattr(gk.extract, name)(graph, tensor(roots))


@pytest.mark.parametrize("name", ROOTED)
def test_bad_graphs(graph, tensor, device, name):
    extract = getattr(gk.extract, name)
    with pytest.raises(TypeError, match=f"extract.{name}: expected graph to be a gnnkern.Graph"):
        extract(graph.edge_index, tensor([0]))
    with pytest.raises(ValueError, match=f"extract.{name}: .* 2 sources and 4 destinations"):
        extract(Edges.of([(1, 3)], 2, 4).graph(device), tensor([0]))
    with pytest.raises(ValueError, match=f"extract.{name}: expected roots on device .* got meta"):
        extract(graph, tensor([0]).to("meta"))


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("khop", {"hops": -1}, ValueError, "hops from 0 .* got -1"),
        ("khop", {"hops": 1.5}, TypeError, "hops to be an integer, got 1.5"),
        ("khop", {"fanout": -1}, ValueError, "fanout from 0 .* got -1"),
        ("khop", {"fanout": [2, 0.5]}, TypeError, "fanout to be an integer, got 0.5"),
        ("khop", {"fanout": [2]}, ValueError, r"one fanout for each of 2 hops, got \[2\]"),
        ("khop", {"seed": -1}, ValueError, "seed from 0 .* got -1"),
        ("ppr", {"k": 0}, ValueError, "k from 1 .* got 0"),
        ("ppr", {"alpha": 0}, ValueError, "alpha from 1e-06 to 1, got 0"),
        ("ppr", {"alpha": 1.5}, ValueError, "alpha .* got 1.5"),
        ("ppr", {"alpha": float("nan")}, ValueError, "alpha .* got nan"),
        ("ppr", {"eps": 0}, ValueError, "a positive, finite eps, got 0"),
        ("ppr", {"eps": float("nan")}, ValueError, "a positive, finite eps, got nan"),
        ("ppr", {"eps": "small"}, TypeError, "eps to be a number, got 'small'"),
        ("ppr", {"threshold": -0.5}, ValueError, "threshold from 0 to 1, got -0.5"),
        ("ppr", {"threshold": 1.5}, ValueError, "threshold from 0 to 1, got 1.5"),
        ("ppr", {"threshold": float("nan")}, ValueError, "threshold from 0 to 1, got nan"),
        ("ppr", {"weight": [1.0] * 8}, TypeError, "weight to be a tensor, got list"),
    ],
)
def test_bad_options(graph, tensor, name, options, error, message):
    with pytest.raises(error, match=f"extract.{name}: expected {message}"):
        getattr(gk.extract, name)(graph, tensor([0]), **options)


@pytest.mark.parametrize(
    ("nodes", "ptr", "error", "message"),
    [
        ([0, 5], [0, 2], IndexError, r"nodes to hold ids in \[0, 5\), got 5 at position 1"),
        ([3, 1, 3, 1], [0, 1, 4], ValueError, "nodes to be distinct .* got 1 twice in member 1"),
        ([0, 1], [0, 2, 2], ValueError, "ptr to give each member a root, .* for member 1"),
        ([0, 1], [1, 2], ValueError, "ptr to start at 0"),
        ([0, 1], [0, 1], ValueError, "ptr to end at 2, got 1"),
        ([0, 1], [0, 2, 1, 2], ValueError, "ptr never to decrease"),
    ],
)
def test_bad_lists(graph, tensor, nodes, ptr, error, message):
    with pytest.raises(error, match=f"extract.induced: expected {message}"):
        gk.extract.induced(graph, tensor(nodes), tensor(ptr))


@pytest.mark.parametrize(
    ("nodes", "ptr", "message"),
    [
        ([0, 1, 2], [0, 2, 3], "ptr to give each member a pair, .* for member 1"),
        ([0, 1, 2, 2], [0, 2, 4], "nodes to be distinct .* got 2 twice in member 1"),
    ],
)
def test_bad_lists_of_pairs(graph, tensor, nodes, ptr, message):
    with pytest.raises(ValueError, match=f"extract.induced: expected {message}"):
        gk.extract.induced(graph, tensor(nodes), tensor(ptr), pairs=True)


@pytest.mark.parametrize(
    ("weight", "error", "message"),
    [
        ([1] * 8, TypeError, "of dtype torch.float32 or torch.float64, got torch.int64"),
        ([1.0] * 7, ValueError, r"of shape \[8\], got \[7\]"),
        *(
            ([1.0] * 5 + [bad] + [1.0] * 2, ValueError, f"to be non-negative .* {bad} for edge 5")
            for bad in (-0.5, float("inf"), float("nan"))
        ),
    ],
)
def test_bad_weights(graph, tensor, weight, error, message):
    with pytest.raises(error, match=f"extract.ppr: expected weight {message}"):
        gk.extract.ppr(graph, tensor([0]), weight=tensor(weight))


def test_a_batch_past_the_node_limit(graph, tensor, monkeypatch):
    monkeypatch.setattr(_native, "MAX_NODES", 10)
    assert gk.extract.khop(graph, tensor([0, 1])).graph.num_nodes == 10
    with pytest.raises(ValueError, match=r"extract.khop: expected at most 10 nodes in all"):
        gk.extract.khop(graph, tensor([0, 1, 2]))
    with pytest.raises(ValueError, match=r"extract.induced: expected at most 10 nodes in all"):
        gk.extract.induced(graph, tensor([0] * 11), tensor(range(12)))
