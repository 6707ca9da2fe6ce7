"""The three results of Zeng et al. (2021) on decoupling depth from scope, against dense algebra."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import gnnkern as gk

NODES, WIDTH = 24, 4


def undirected(pairs, nodes):
    """The dense adjacency of a simple graph."""
    adjacency = torch.zeros(nodes, nodes, dtype=torch.float64)
    for u, v in pairs:
        adjacency[u, v] = adjacency[v, u] = u != v
    return adjacency


def ring(nodes, steps=(1,)):
    return [(u, (u + step) % nodes) for u in range(nodes) for step in steps]


def graph_of(adjacency, device):
    return gk.Graph.from_edge_index(adjacency.nonzero().T.to(device), len(adjacency))


def ball(adjacency, root, hops):
    """The nodes within `hops` of `root`, itself first, and the adjacency among them."""
    reached = torch.linalg.matrix_power(adjacency + torch.eye(len(adjacency)), hops)[root] > 0
    nodes = [root, *(u for u in reached.nonzero()[:, 0].tolist() if u != root)]
    return nodes, adjacency[nodes][:, nodes]


def shadow(layers, adjacency, x, hops, device, activation=F.relu):
    """Every node's embedding from its own subgraph."""
    roots = torch.arange(len(adjacency), device=device)
    subgraphs = gk.extract.khop(graph_of(adjacency, device), roots, hops)
    model = gk.nn.ShadowGNN(layers, activation=activation).to(device)
    return model(x.to(device)[subgraphs.node_id], subgraphs).cpu()


def whole(layers, adjacency, x, device, activation=F.relu):
    graph, x = graph_of(adjacency, device), x.to(device)
    for layer in layers:
        x = activation(layer.to(device)(x, graph))
    return x.cpu()


@pytest.fixture
def connected():
    return undirected(ring(NODES) + torch.randint(NODES, (14, 2)).tolist(), NODES)


@pytest.fixture
def x():
    """Not negative, as after a ReLU."""
    return torch.rand(NODES, WIDTH, dtype=torch.float64)


# 1. Smoothing stays local.


def smoothing(depth):
    layer = gk.nn.GCNConv(WIDTH, WIDTH, bias=False).double().requires_grad_(False)
    nn.init.eye_(layer.lin.weight)
    return [layer] * depth


def smoothed_for_ever(adjacency, x):
    degree = adjacency.sum(1) + 1
    e = (degree / degree.sum()).sqrt()
    return torch.outer(e, e @ x)


@pytest.mark.large
def test_on_the_whole_graph_only_the_degree_survives_smoothing(connected, x, device):
    out = whole(smoothing(512), connected, x, device)
    torch.testing.assert_close(out, smoothed_for_ever(connected, x))
    directions = F.normalize(out)
    torch.testing.assert_close(directions, directions[:1].expand_as(out))


@pytest.mark.large
def test_on_subgraphs_each_target_keeps_a_limit_of_its_own(connected, x, device):
    out = shadow(smoothing(512), connected, x, 2, device)
    balls = [ball(connected, root, 2) for root in range(NODES)]
    limits = [smoothed_for_ever(inside, x[nodes])[0] for nodes, inside in balls]
    torch.testing.assert_close(out, torch.stack(limits))
    directions = F.normalize(out)
    for u, v in itertools.combinations(range(NODES), 2):
        same_scope = set(balls[u][0]) == set(balls[v][0])
        assert torch.allclose(directions[u], directions[v], atol=1e-4) == same_scope


def normalised(graph):
    """The edges and weights of `(D + I)^-1/2 (A + I) (D + I)^-1/2`."""
    looped = graph.with_self_loops()
    scale = looped.in_degree().float().rsqrt()
    return looped, gk.gather_src(looped, scale) * gk.gather_dst(looped, scale)


def smooth_whole(graph, x, targets, depths):
    """By the spectrum, since a thousand products at this width would take too long."""
    looped, weight = normalised(graph)
    values, vectors = torch.linalg.eigh(gk.spmm(looped, torch.eye(len(x)), weight))
    spectrum = vectors.T @ x
    powers = [values.double() ** depth for depth in depths]
    # Subnormal numbers would slow the product a hundredfold.
    return [vectors[targets] * F.threshold(p, 1e-12, 0).float() @ spectrum for p in powers]


def smooth_subgraphs(graph, x, targets, depths):
    """The matrix is symmetric, so smoothing the root's indicator gives the root's row of it."""
    subgraphs = gk.extract.khop(graph, targets, hops=2)
    looped, weight = normalised(subgraphs.graph)
    node_to_target = gk.Graph.from_csr(subgraphs.graph.ptr, subgraphs.node_id, len(x))
    row = (subgraphs.hop == 0).float()
    for depth in range(1, max(depths) + 1):
        row = gk.spmm(looped, row, weight)
        if depth in depths:
            yield gk.spmm(node_to_target, x, row)


def linear_accuracy(features, labels, known):
    """Ridge regression from the first `known` rows to their classes, scored in % on the rest."""
    features = F.normalize(features).double()
    train, test = features[:known], features[known:]
    gram = train @ train.T + torch.eye(known)
    scores = test @ train.T @ torch.linalg.solve(gram, F.one_hot(labels[:known]).double())
    return 100 * float((scores.argmax(1) == labels[known:]).float().mean())


@pytest.mark.large
def test_cora_stays_classifiable_on_subgraphs_alone(dataset):
    cora = {name: torch.from_numpy(array) for name, array in dataset("node/cora").items()}
    x = cora["x"].float()
    graph = gk.Graph.from_edge_index(cora["edge_index"], len(x))
    train, test = (cora[f"{split}_mask"].nonzero()[:, 0] for split in ("train", "test"))
    targets = torch.cat([train, test])
    (whole_2, whole_1024), (local_2, local_1024) = (
        [
            linear_accuracy(features, cora["y"][targets], len(train))
            for features in smooth(graph, x, targets, (2, 1024))
        ]
        for smooth in (smooth_whole, smooth_subgraphs)
    )
    print(f"whole: {whole_2:.1f}, {whole_1024:.1f}; subgraphs: {local_2:.1f}, {local_1024:.1f}")
    assert min(whole_2, local_2) > 79
    assert local_1024 > 72
    assert whole_1024 < 100 * cora["y"][test].bincount().max() / len(test)  # a constant guess


# 2. More functions than GraphSAGE.


def sage(depth):
    return [gk.nn.SAGEConv(WIDTH, WIDTH).double() for _ in range(depth)]


def dense_sage(layers, adjacency, x, activation=F.relu):
    mean = F.normalize(adjacency, p=1)
    for layer in layers:
        own, others = layer.lin_r.weight.cpu(), layer.lin_l.weight.cpu()
        x = activation(x @ own.T + mean @ x @ others.T + layer.lin_l.bias.cpu())
    return x


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_deep_shadow_sage_with_identities_is_graphsage(hops, connected, x, device):
    layers, (identity,) = sage(hops), sage(1)
    nn.init.eye_(identity.lin_r.weight)
    for parameter in identity.lin_l.parameters():
        nn.init.zeros_(parameter)
    expected = dense_sage(layers, connected, x)
    assert expected.std(0).max() > 1e-3  # the ReLUs have left something to compare
    actual = shadow([*layers, *[identity] * 4], connected, x, hops, device)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_deep_shadow_sage_sees_an_edge_at_the_last_hop(hops, x, device):
    """A path with the root in the middle, and the ring made by joining its two ends."""
    nodes = 2 * hops + 1
    pair = undirected(ring(nodes)[:-1], nodes), undirected(ring(nodes), nodes)
    root, x, layers = hops, x[:nodes], sage(hops + 1)

    blind = [whole(layers[:hops], each, x, device, torch.tanh)[root] for each in pair]
    assert torch.equal(*blind)
    seeing = [shadow(layers, each, x, hops, device, torch.tanh)[root] for each in pair]
    torch.testing.assert_close(seeing, [dense_sage(layers, a, x, torch.tanh)[root] for a in pair])
    assert not torch.allclose(*seeing)


# 3. Beyond 1-WL.


def refine(adjacency):
    """Stable 1-WL colours."""
    colours = torch.zeros(len(adjacency), dtype=torch.int64)
    for _ in adjacency:
        counts = (adjacency @ F.one_hot(colours).double()).long()
        _, colours = torch.column_stack([colours, counts]).unique(dim=0, return_inverse=True)
    return colours


def dense_gin(layers, adjacency, x):
    for layer in layers:
        x = layer.cpu().nn(x + adjacency @ x).tanh()
    return x


REGULAR = {
    "hexagon and triangle": (undirected(ring(6), 6), undirected(ring(3), 3), 1),
    "K33 and prism": (undirected(ring(6, (1, 3)), 6), undirected(ring(6, (2, 3)), 6), 1),
    "skip links of 2 and 3": (*(undirected(ring(41, (1, skip)), 41) for skip in (2, 3)), 2),
}


@pytest.mark.parametrize("name", REGULAR)
def test_shadow_gin_separates_nodes_of_a_regular_graph(name, device):
    first, second, hops = REGULAR[name]
    adjacency = torch.block_diag(first, second)
    x = torch.ones(len(adjacency), WIDTH, dtype=torch.float64)
    layers = [gk.nn.GINConv(nn.Linear(WIDTH, WIDTH)).double() for _ in range(3)]

    assert not refine(adjacency).any()
    plain = whole(layers, adjacency, x, device, torch.tanh)
    torch.testing.assert_close(plain, plain[:1].expand_as(plain))

    out = shadow(layers, adjacency, x, hops, device, torch.tanh)
    balls = [ball(adjacency, root, hops) for root in range(len(adjacency))]
    expected = [dense_gin(layers, inside, x[nodes])[0] for nodes, inside in balls]
    torch.testing.assert_close(out, torch.stack(expected))
    # All nodes of one component are alike, so two classes is the most that is right.
    in_first = torch.arange(len(adjacency)) < len(first)
    alike = torch.isclose(out[:, None], out[None], atol=1e-6).all(2)
    assert torch.equal(alike, in_first[:, None] == in_first[None])
