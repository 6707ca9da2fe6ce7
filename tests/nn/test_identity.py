"""Identity-aware GNNs, against loops over each node's ego network."""

import pytest
import torch

import gnnkern as gk

AGGREGATE = {"add": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}
NODES = 12


def graph_of(edges, nodes, device):
    return gk.Graph.from_edge_index(torch.tensor(edges, device=device).T, nodes)


def random_edges():
    """Directed, with a loop, a parallel edge and an isolated last node."""
    return [*torch.randint(NODES - 1, (24, 2)).tolist(), [0, 0], [1, 2], [1, 2]]


def rings(*sizes, device):
    edges = [[(u, (u + step) % n) for u in range(n) for step in (1, -1)] for n in sizes]
    return gk.Graph.batch(graph_of(*ring, device) for ring in zip(edges, sizes, strict=True))


def naive_layer(layer, states, edges, roots):
    """One message per edge. `states` maps the nodes that take part to their features."""
    out = {}
    for v, state in states.items():
        messages = [
            (layer.lin_root if u in roots else layer.lin_other).weight @ states[u]
            for u, end in edges
            if end == v and u in states
        ]
        gathered = AGGREGATE[layer.aggr](torch.stack(messages), 0) if messages else 0
        out[v] = layer.lin_self.weight @ state + layer.lin_self.bias + gathered
    return out


def naive_embedding(layers, x, edges, roots, hops):
    ego = set(roots)
    for _ in range(hops):
        ego |= {u for u, v in edges if v in ego}
    states = {v: x[v] for v in ego}
    edges = [(u, v) for u, v in edges if u == v or {u, v} != set(roots)]  # a pair's link is hidden
    for layer in layers:
        states = {v: h.tanh() for v, h in naive_layer(layer, states, edges, roots).items()}
    return torch.stack([states[root] for root in roots]).prod(0)


def assert_same_with_gradients(got, expected, inputs):
    torch.testing.assert_close(got, expected)
    seed = torch.randn_like(got)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, seed) for y in (got, expected)))


@pytest.mark.parametrize("aggr", AGGREGATE)
@pytest.mark.parametrize("targets", [[[v] for v in range(NODES)], [[0, 1], [5, 2], [3, 11]]])
def test_full_form_matches_loops(aggr, targets, device):
    edges = random_edges()
    x = torch.randn(NODES, 3, dtype=torch.float64, device=device, requires_grad=True)
    layers = [gk.nn.IdentityConv(width, 5, aggr=aggr) for width in (3, 5, 5)]
    model = gk.nn.IdentityGNN(layers, activation=torch.tanh).to(x)
    roots = torch.tensor(targets, device=device).squeeze(1)
    egos = gk.extract.khop(graph_of(edges, NODES, device), roots, hops=2)
    expected = torch.stack([naive_embedding(layers, x, edges, ends, 2) for ends in targets])
    assert_same_with_gradients(model(x[egos.node_id], egos), expected, [x, *model.parameters()])


def test_the_full_form_can_be_a_branch_of_an_ensemble():
    egos = gk.extract.khop(graph_of(random_edges(), NODES, "cpu"), torch.arange(2))
    model, x = gk.nn.IdentityGNN([gk.nn.IdentityConv(3, 5)]), torch.randn(len(egos.node_id), 3)
    torch.testing.assert_close(gk.nn.ShadowEnsemble([model], 5)([x], [egos]), model(x, egos))


def test_a_repeated_root_counts_once(device):
    edges, roots = random_edges(), [1, 4, 1]
    x = torch.randn(NODES, 3, dtype=torch.float64, device=device, requires_grad=True)
    layer = gk.nn.IdentityConv(3, 2).to(x)
    got = layer(x, torch.tensor(edges, device=device).T, torch.tensor(roots, device=device))
    expected = torch.stack([*naive_layer(layer, dict(enumerate(x)), edges, roots).values()])
    assert_same_with_gradients(got, expected, [x, *layer.parameters()])


def test_root_weights_separate_a_hexagon_from_two_triangles(device):
    """Three hops reach the whole ring, so every ego network is 2-regular: only the root differs."""
    egos = gk.extract.khop(rings(6, 3, 3, device=device), torch.arange(12, device=device), hops=3)
    x = torch.ones(len(egos.node_id), 8, dtype=torch.float64, device=device)
    layers = [gk.nn.IdentityConv(8, 8) for _ in range(3)]
    model = gk.nn.IdentityGNN(layers, activation=torch.tanh).to(x)
    assert torch.dist(*model(x, egos).view(2, 6, 8).sum(1)) > 0.01

    for layer in layers:
        layer.lin_root = layer.lin_other
    torch.testing.assert_close(*model(x, egos).view(2, 6, 8).sum(1))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_fast_form_appends_the_diagonals_of_powers(dtype, device):
    edges = random_edges() * 3  # counts pass the largest float16
    adjacency = torch.zeros(NODES, NODES, dtype=torch.float64)
    for u, v in edges:
        adjacency[v, u] += 1
    counts = torch.stack([adjacency.matrix_power(k).diag() for k in range(1, 12)], 1)
    x = torch.randn(NODES, 2, dtype=dtype)
    got = gk.nn.identity_features(x.to(device), graph_of(edges, NODES, device), 11)
    torch.testing.assert_close(got.cpu(), torch.cat([x, counts.log1p().to(dtype)], 1))


@pytest.mark.parametrize(("max_length", "separates"), [(2, False), (3, True)])
def test_fast_form_separates_a_hexagon_from_two_triangles(max_length, separates, device):
    graph = rings(6, 3, 3, device=device)
    x = gk.nn.identity_features(torch.ones(12, 1, device=device), graph, max_length)
    layer = gk.nn.GINConv(torch.nn.Linear(1 + max_length, 8)).to(device)
    assert (torch.dist(*layer(x, graph).view(2, 6, 8).sum(1)) > 0.01) == separates


def test_bad_input(device):
    graph, x = rings(3, device=device), torch.ones(3, 2, device=device)
    layer = gk.nn.IdentityConv(2, 2).to(device)
    with pytest.raises(IndexError, match=r"IdentityConv: .*root .*\[0, 3\), got 3"):
        layer(x, graph, torch.tensor([3], device=device))
    with pytest.raises(TypeError, match=r"IdentityConv: expected root of dtype .*got torch\.bool"):
        layer(x, graph, x[:, 0].bool())
    with pytest.raises(TypeError, match=r"IdentityGNN: expected subgraphs .*got Graph"):
        gk.nn.IdentityGNN([layer])(x, graph)
    with pytest.raises(ValueError, match=r"identity_features: .*x of shape \[3, F\], got \[2, 2\]"):
        gk.nn.identity_features(x[:2], graph, 3)
