from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from torch import nn

import gnnkern as gk

NODES, EDGES, WIDTH = 30, 70, 4

LAYERS = {
    "gin": lambda: gk.nn.GINConv(nn.Linear(WIDTH, WIDTH)),
    "gine": lambda: gk.nn.GINEConv(nn.Linear(WIDTH, WIDTH)),
    "gcn": lambda: gk.nn.GCNConv(WIDTH, WIDTH),
    "sage": lambda: gk.nn.SAGEConv(WIDTH, WIDTH),
    "gat": lambda: gk.nn.GATConv(WIDTH, 2, heads=2),
    "gatv2": lambda: gk.nn.GATv2Conv(WIDTH, 2, heads=2),
    "transformer": lambda: gk.nn.TransformerConv(WIDTH, 2, heads=2),
}
READOUTS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}


@pytest.fixture
def graph(device):
    return gk.Graph.from_edge_index(torch.randint(NODES, (2, EDGES)).to(device), NODES)


@pytest.fixture
def x(device):
    return torch.randn(NODES, WIDTH, dtype=torch.float64).to(device).requires_grad_()


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "gcn"])  # GCN reads degrees
def test_as_many_hops_as_layers_reproduces_the_whole_graph_network(name, graph, x):
    layers = [LAYERS[name]().to(x) for _ in range(2)]
    roots = torch.tensor([7, 0, 7, 29], device=x.device)
    subgraphs = gk.extract.khop(graph, roots, hops=2)
    edge_inputs = [torch.randn(EDGES, WIDTH, dtype=torch.float64).to(x)] if name == "gine" else []

    model = gk.nn.ShadowGNN(layers, activation=torch.tanh)
    actual = model(x[subgraphs.node_id], subgraphs, *(e[subgraphs.edge_id] for e in edge_inputs))
    hidden = x
    for layer in layers:
        hidden = layer(hidden, graph, *edge_inputs).tanh()

    torch.testing.assert_close(actual, hidden[roots])
    leaves = [x, *model.parameters()]
    gradients = [torch.autograd.grad(out.sum(), leaves) for out in (actual, hidden[roots])]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("pool", READOUTS)
def test_a_deep_network_sees_each_subgraph_alone(pool, graph, x):
    model = gk.nn.ShadowGNN([LAYERS["gcn"]() for _ in range(5)], pool=pool, activation=nn.ELU())
    roots = torch.arange(0, NODES, 5, device=x.device)
    subgraphs = gk.extract.ppr(graph, roots, k=6)
    actual = model.to(x)(x[subgraphs.node_id], subgraphs)

    for root, row in zip(roots, actual, strict=True):
        alone = gk.extract.ppr(graph, root[None], k=6)
        hidden = x[alone.node_id]
        for layer in model.layers:
            hidden = model.activation(layer(hidden, alone.graph))
        torch.testing.assert_close(row, torch.cat([hidden[0], READOUTS[pool](hidden, 0)]))


def test_dropout_acts_only_in_training(graph, x):
    model = gk.nn.ShadowGNN([LAYERS["sage"]()], dropout=0.5).to(x)
    subgraphs = gk.extract.khop(graph, torch.arange(NODES, device=x.device))
    x = x[subgraphs.node_id]
    assert not torch.equal(model(x, subgraphs), model(x, subgraphs))
    model.eval()
    assert torch.equal(model(x, subgraphs), model(x, subgraphs))


def test_no_roots(graph, x):
    subgraphs = gk.extract.khop(graph, torch.arange(0, device=x.device))
    model = gk.nn.ShadowGNN([LAYERS["gat"]()], pool="max").to(x)
    assert model(x[subgraphs.node_id], subgraphs).shape == (0, 2 * WIDTH)


def test_bad_arguments(graph, x):
    with pytest.raises(ValueError, match=r"ShadowGNN: expected pool to be one of .* got 'median'"):
        gk.nn.ShadowGNN([], pool="median")
    model = gk.nn.ShadowGNN([LAYERS["sage"]()])
    with pytest.raises(TypeError, match=r"ShadowGNN: expected subgraphs .* got Graph"):
        model(x, graph)
    with pytest.raises(ValueError, match=r"x to be features\[subgraphs.node_id\]"):
        model(x, gk.extract.ppr(graph, torch.tensor([0], device=x.device), k=3))


def members(subgraphs):
    ptr = subgraphs.graph.ptr.tolist()
    return [range(start, stop) for start, stop in pairwise(ptr)]


def assert_close_with_gradients(actual, expected, leaves):
    torch.testing.assert_close(actual, expected)
    cotangent = torch.randn_like(actual)
    gradients = [torch.autograd.grad(out, leaves, cotangent) for out in (actual, expected)]
    torch.testing.assert_close(*gradients)


@pytest.fixture
def subgraphs(graph):
    return gk.extract.khop(graph, torch.arange(NODES, device=graph.device), hops=2)


@pytest.mark.parametrize("k", [1, 4, NODES + 1])
def test_sort_pooling_breaks_ties_by_position_and_pads(k, subgraphs, x):
    x = x.detach()[subgraphs.node_id]
    x[:, -1] = x[:, -1].round()
    x.requires_grad_()
    expected = []
    for member in members(subgraphs):
        top = sorted(member, key=lambda i: -x[i, -1].item())[:k]
        padding = x.new_zeros((k - len(top)) * WIDTH)
        expected.append(torch.cat([x[member[0]], x[top].flatten(), padding]))
    actual = gk.nn.ShadowGNN([], pool="sort", sort_k=k)(x, subgraphs)
    assert_close_with_gradients(actual, torch.stack(expected), [x])


@pytest.mark.parametrize("combine", ["sum", "max", "cat"])
def test_layers_are_combined_before_pooling(combine, subgraphs, x):
    layers = [LAYERS[name]() for name in ("gcn", "gat", "gin")]
    model = gk.nn.ShadowGNN(layers, pool="max", combine=combine, activation=torch.sin).to(x)
    hidden = [x[subgraphs.node_id]]
    for layer in layers:
        hidden.append(layer(hidden[-1], subgraphs.graph).sin())
    stack = torch.stack(hidden[1:], 1)
    nodes = stack.flatten(1) if combine == "cat" else READOUTS[combine](stack, 1)
    expected = [torch.cat([nodes[m[0]], nodes[list(m)].max(0).values]) for m in members(subgraphs)]
    actual = model(x[subgraphs.node_id], subgraphs)
    assert_close_with_gradients(actual, torch.stack(expected), [x, *model.parameters()])


def test_hop_embedding_has_rows_for_far_and_unreachable_nodes(subgraphs, x):
    table, layer = nn.Embedding(4, WIDTH), LAYERS["sage"]()
    model = gk.nn.ShadowGNN([layer], pool="sum", hop_embedding=table).to(x)
    row_of_hop = {-1: 3, 0: 0, 1: 1, 2: 2, 3: 2, 1000: 2}
    hops = [list(row_of_hop)[i % 6] for i in range(len(subgraphs.hop))]
    actual = model(x[subgraphs.node_id], replace(subgraphs, hop=subgraphs.hop.new_tensor(hops)))
    marked = x[subgraphs.node_id] + table.weight[[row_of_hop[hop] for hop in hops]]
    expected = gk.nn.ShadowGNN([layer], pool="sum")(marked, subgraphs)
    assert_close_with_gradients(actual, expected, [x, table.weight])


def test_a_pair_is_the_product_of_its_ends(subgraphs, x):
    ends = [(member[0], member[-1]) for member in members(subgraphs)]
    pairs = replace(subgraphs, root=subgraphs.root.new_tensor(ends))
    x = x[subgraphs.node_id]
    expected = [torch.cat([x[m[0]] * x[m[-1]], x[list(m)].mean(0)]) for m in members(subgraphs)]
    model = gk.nn.ShadowGNN([], pool="mean")
    assert_close_with_gradients(model(x, pairs), torch.stack(expected), [x])
    assert torch.equal(model(x, pairs), model(x, replace(pairs, root=pairs.root.flip(1))))


def test_every_option_at_once_without_roots(graph, x):
    subgraphs = gk.extract.khop(graph, torch.arange(0, device=x.device))
    options = {"pool": "sort", "sort_k": 3, "hop_embedding": nn.Embedding(2, WIDTH)}
    branch = gk.nn.ShadowGNN([LAYERS["gcn"](), LAYERS["gin"]()], combine="cat", **options)
    model = gk.nn.ShadowEnsemble([branch, branch], 8 * WIDTH).to(x)
    assert model([x[:0]] * 2, [subgraphs] * 2).shape == (0, 8 * WIDTH)


def test_the_default_state_is_that_of_the_layers():
    assert list(gk.nn.ShadowGNN([nn.PReLU()]).state_dict()) == ["layers.0.weight"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"pool": "sort"}, ValueError, "sort_k with pool='sort' and only then"),
        ({"activation": "relu"}, TypeError, "activation to be callable, got 'relu'"),
        ({"sort_k": 3}, ValueError, "got pool='root' and sort_k=3"),
        ({"pool": "sort", "sort_k": 0}, ValueError, "sort_k from 1"),
        ({"pool": "sort", "sort_k": 0.5}, TypeError, "sort_k to be an integer"),
        ({"combine": "mean"}, ValueError, "combine to be one of"),
        ({"combine": "cat", "layers": []}, ValueError, "layers for combine='cat'"),
        ({"combine": "sum"}, ValueError, r"one output width .* got \[1, 4\]"),
        ({"hop_embedding": 3}, TypeError, "nn.Embedding, got int"),
        ({"hop_embedding": nn.Embedding(1, WIDTH)}, ValueError, "at least 2 rows"),
        ({"hop_embedding": nn.Embedding(3, 1)}, ValueError, "as wide as hop_embedding, 1, got 4"),
        ({"dropout": 2}, ValueError, "dropout from 0 to 1"),
    ],
)
def test_bad_options(options, error, message, subgraphs, x):
    layers = [gk.nn.GCNConv(WIDTH, 1), gk.nn.GCNConv(1, WIDTH)]
    with pytest.raises(error, match=f"ShadowGNN: .*{message}"):
        gk.nn.ShadowGNN(**{"layers": layers, **options}).to(x)(x[subgraphs.node_id], subgraphs)


def test_ensemble_follows_its_formula(graph, subgraphs, x):
    batches = [subgraphs, gk.extract.ppr(graph, torch.arange(NODES, device=x.device), k=3)]
    branches = [gk.nn.ShadowGNN([LAYERS[name]()], activation=torch.tanh) for name in ("gin", "gcn")]
    model = gk.nn.ShadowEnsemble(branches, WIDTH, negative_slope=0.3).to(x)
    edge_attr = [None, torch.rand(len(batches[1].edge_id)).to(x)]

    z = [f(x[b.node_id], b, e) for f, b, e in zip(branches, batches, edge_attr, strict=True)]
    keys = [embedding @ model.key.weight.T + model.key.bias for embedding in z]
    odds = [(torch.maximum(key, 0.3 * key) @ model.query.weight.T).exp() for key in keys]
    expected = (odds[0] * z[0] + odds[1] * z[1]) / sum(odds)
    actual = model([x[batch.node_id] for batch in batches], batches, edge_attr)
    assert_close_with_gradients(actual, expected, [x, *model.parameters()])


def test_reset_reaches_the_hop_embedding_and_the_attention():
    branch = gk.nn.ShadowGNN([LAYERS["sage"]()], hop_embedding=nn.Embedding(3, WIDTH))
    model = gk.nn.ShadowEnsemble([branch], WIDTH)
    before = [parameter.clone() for parameter in model.parameters()]
    model.reset_parameters()
    assert not any(map(torch.equal, before, model.parameters()))


def test_bad_ensembles(graph, subgraphs, x):
    with pytest.raises(ValueError, match="ShadowEnsemble: expected at least one branch"):
        gk.nn.ShadowEnsemble([], WIDTH)
    with pytest.raises(ValueError, match="ShadowEnsemble: expected channels from 1"):
        gk.nn.ShadowEnsemble([gk.nn.ShadowGNN([])], 0)
    model = gk.nn.ShadowEnsemble([gk.nn.ShadowGNN([])] * 2, WIDTH).to(x)
    rows = x[subgraphs.node_id]
    with pytest.raises(TypeError, match="expected x to be a list, got Tensor"):
        model(rows, subgraphs)
    with pytest.raises(ValueError, match="expected subgraphs for each of 2 branches, got 1"):
        model([rows, rows], [subgraphs])
    with pytest.raises(ValueError, match=r"output of branch 1 of shape \[targets, 4\]"):
        model([rows, rows[:, :2]], [subgraphs, subgraphs])
    backwards = gk.extract.khop(graph, torch.arange(NODES, device=x.device).flip(0))
    with pytest.raises(ValueError, match="the same roots in the same order"):
        model([rows, x[backwards.node_id]], [subgraphs, backwards])
