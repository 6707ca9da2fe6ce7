import copy
import re
import runpy
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import gnnkern as gk
from gnnkern.encodings import anchor_distances, anchor_sets

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SIZES, WIDTH = (9, 1, 0, 17, 4), 3


@pytest.fixture
def members():
    """Sparse and directed, so that some sets are out of reach."""
    return [gk.Graph.from_edge_index(torch.randint(max(n, 1), (2, n)), n) for n in SIZES]


@pytest.fixture
def graph(members):
    return gk.Graph.batch(members)


@pytest.fixture
def x():
    return torch.randn(sum(SIZES), WIDTH, dtype=torch.float64, requires_grad=True)


def randomized(module):
    """With biases that are not zero, which would hide messages from padding."""
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    return module.double()


def naive_layer(layer, x, ptr, sets, anchors):
    weight = torch.cat([layer.lin_node.weight, layer.lin_anchor.weight], 1)
    positions, features = x.new_zeros(sets.shape), x.new_zeros(len(x), len(weight))
    for begin, end in pairwise(ptr.tolist()):
        used = [s for s in range(sets.shape[1]) if sets[begin:end, s].any()]
        for v in range(begin, end):
            for s in used:
                message, distance = layer.bias, int(anchors.distance[v, s])
                if distance >= 0:
                    both = torch.cat([x[v], x[anchors.nearest[v, s]]])
                    message = message + weight @ (both / (distance + 1))
                positions[v, s] = layer.lin_position.weight[0] @ message.relu()
                features[v] += message.relu() / len(used)
    return positions, features


def test_layer_equals_a_loop(graph, x):
    layer, sets = randomized(gk.nn.PGNNConv(WIDTH, 5)), anchor_sets(graph)
    sets[-SIZES[-1] :] = False  # a member without any anchor
    anchors = anchor_distances(graph, sets)
    assert (anchors.distance[: SIZES[0], anchors.mask[0]] < 0).any()
    got, expected = layer(x, graph, anchors), naive_layer(layer, x, graph.ptr, sets, anchors)
    assert_close(got, expected)
    inputs, seeds = [x, *layer.parameters()], [torch.randn_like(out) for out in got]
    assert_close(*(torch.autograd.grad(outputs, inputs, seeds) for outputs in (got, expected)))


def test_model_adds_its_layers_positions(graph, x):
    model, anchors = gk.nn.PGNN(WIDTH, 5).double(), anchor_distances(graph, anchor_sets(graph))
    first, hidden = model.convs[0](x, graph, anchors)
    second, features = model.convs[1](hidden, graph, anchors)
    assert_close(model(x, graph, anchors), (first + second, features))


def test_permuting_sets_permutes_positions_and_keeps_predictions(graph, x):
    model, sets = randomized(gk.nn.PGNN(WIDTH, 5, 3)), anchor_sets(graph, 2)
    order = torch.randperm(sets.shape[1])
    z, features = model(x, graph, anchor_distances(graph, sets))
    permuted, same_features = model(x, graph, anchor_distances(graph, sets[:, order]))
    assert not torch.allclose(permuted, z)
    assert_close(permuted, z[:, order])
    assert_close(same_features, features)
    assert_close(permuted @ permuted.T, z @ z.T)
    assert_close(torch.pdist(permuted), torch.pdist(z))


def test_batch_mates_change_nothing_even_with_nan(members, graph, x):
    model = randomized(gk.nn.PGNN(WIDTH, 5, copies=2))
    x = x.detach().index_fill(0, torch.tensor(0), torch.nan)
    torch.manual_seed(3)
    z, features = model(x, graph)
    for member, (begin, end) in zip(members[1:], pairwise(graph.ptr[1:]), strict=True):
        torch.manual_seed(3)
        own_z, own_features = model(x[begin:end], member)
        assert_close(z[begin:end], torch.nn.functional.pad(own_z, (0, 32 - own_z.shape[1])))
        assert_close(features[begin:end], own_features)


def test_separates_the_nodes_of_a_ring_with_new_sets_at_each_call(device):
    nodes = torch.arange(16, device=device)
    ring = gk.Graph.from_edge_index(torch.stack([nodes, nodes.roll(1)]))
    model, x = gk.nn.PGNN(1, 8, copies=2).to(device), torch.ones(16, 1, device=device)
    z = model(x, ring)[0]
    assert torch.pdist(z).min() > 1e-3
    assert not torch.equal(z, model(x, ring)[0])


def test_reset_parameters_draws_all_afresh():
    model = randomized(gk.nn.PGNN(WIDTH, 5))
    before = copy.deepcopy(model)
    model.reset_parameters()
    assert not any(map(torch.equal, model.parameters(), before.parameters()))


def test_bad_arguments(members, graph, x):
    model = gk.nn.PGNN(WIDTH, 5).double()
    with pytest.raises(ValueError, match=r"x of shape \[31, 3\], got \[30, 3\]"):
        model(x[1:], graph)
    with pytest.raises(TypeError, match=r"anchors from encodings\.anchor_distances, got Tensor"):
        model(x, graph, anchor_sets(graph))
    with pytest.raises(ValueError, match=r"anchors\.distance of shape \[31, sets\], got \[9, 9\]"):
        model(x, graph, anchor_distances(members[0], anchor_sets(members[0])))
    with pytest.raises(ValueError, match="PGNN: expected num_layers from 1"):
        gk.nn.PGNN(WIDTH, 5, 0)


def test_example(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["position_aware.py", "--seeds", "1", "--epochs", "20"])
    example = runpy.run_path(str(EXAMPLES / "position_aware.py"), run_name="__main__")
    gin, pgnn = map(float, re.findall(r"mean .* test (\S+)", capsys.readouterr().out))
    assert gin < 0.6 and pgnn > 0.9  # chance: 0.5

    pairs = torch.cat(list(example["split_pairs"](torch.arange(40) // 8).values()), 1)
    assert (pairs[0] < pairs[1]).all()
    assert pairs.unique(dim=1).shape == pairs.shape  # no held-out pair is trained on
