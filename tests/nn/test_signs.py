import runpy
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import gnnkern as gk

K, WIDTH = 4, 6


def path(num_nodes):
    ids = torch.arange(num_nodes)
    edges = torch.stack([ids[:-1], ids[1:]])
    return gk.Graph.from_edge_index(torch.cat([edges, edges.flip(0)], 1), num_nodes)


@pytest.fixture
def members(device):
    return [path(num_nodes).to(device) for num_nodes in (7, 0, 1, 3, 9)]


def sign_net(message_passing, device):
    phi = nn.Sequential(nn.Linear(1, WIDTH), nn.BatchNorm1d(WIDTH), nn.Tanh(), nn.Dropout(0.3))
    phi = gk.nn.GINConv(phi) if message_passing else phi
    return gk.nn.SignNet(phi, nn.Linear(K * WIDTH, 5), message_passing=message_passing).to(device)


def test_flips_are_fair_and_per_member_and_vector(device):
    graph = gk.Graph.batch([path(3)] * 2000).to(device)
    vectors = torch.rand(6000, K, device=device) + 1
    flip = gk.nn.RandomSignFlip()
    signs = (flip(vectors, graph) / vectors).view(2000, 3, K).cpu()
    assert (signs.abs() == 1).all()
    assert (signs == signs[:, :1]).all()
    torch.testing.assert_close(signs[:, 0].T @ signs[:, 0] / 2000, torch.eye(K), atol=0.1, rtol=0)
    assert signs.mean((0, 1)).abs().max() < 0.1
    assert flip.eval()(vectors, graph) is vectors


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("message_passing", [False, True])
def test_signs_change_no_bit(message_passing, training, members, device):
    graph = gk.Graph.batch(members)
    _, vectors, mask = gk.encodings.laplacian(graph, K)
    vectors[0, :2] = 0  # a leading zero has no sign to go by
    model = sign_net(message_passing, device).train(training)

    def run(vectors):
        torch.manual_seed(1)
        out = model(vectors, graph, mask)
        return out, *torch.autograd.grad(out.square().sum(), list(model.parameters()))

    for flipped in [-vectors, *(gk.nn.RandomSignFlip()(vectors, graph) for _ in range(5))]:
        assert all(map(torch.equal, run(flipped), run(vectors)))


@pytest.mark.parametrize("message_passing", [False, True])
def test_matches_the_formula_on_each_member_alone(message_passing, members, device):
    graph = gk.Graph.batch(members)
    mask = gk.encodings.laplacian(graph, K).mask
    vectors = torch.randn(graph.num_nodes, K, device=device, requires_grad=True)
    model = sign_net(message_passing, device).eval()
    rows = []
    for member, own, present in zip(
        members, vectors.split(graph.ptr.diff().tolist()), mask, strict=True
    ):
        extra = [member] if message_passing else []
        even = [model.phi(u, *extra) + model.phi(-u, *extra) for u in own.split(1, 1)]
        rows.append(model.rho(torch.cat(even, 1) * present.repeat_interleave(WIDTH)))
    results = model(vectors, graph, mask), torch.cat(rows)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), vectors) for out in results))


def test_graph_without_nodes():
    assert sign_net(True, "cpu").eval()(torch.empty(0, K), path(0)).shape == (0, 5)


def test_bad_arguments():
    model, vectors = sign_net(False, "cpu"), torch.ones(3, K)
    with pytest.raises(ValueError, match=r"RandomSignFlip: expected vectors of shape \[4, k\]"):
        gk.nn.RandomSignFlip()(vectors, path(4))
    with pytest.raises(ValueError, match=r"SignNet: expected mask of shape \[1, 4\]"):
        model(vectors, path(3), vectors.bool())
    with pytest.raises(TypeError, match="SignNet: expected graph to be"):
        model(vectors, path(3).edge_index)
    with pytest.raises(ValueError, match="SignNet: expected the result of phi"):
        gk.nn.SignNet(torch.flatten, nn.Identity())(vectors, path(3))


@pytest.mark.large
def test_csl_example(monkeypatch, capsys):
    examples = Path(__file__).resolve().parents[2] / "examples"
    monkeypatch.syspath_prepend(examples)
    monkeypatch.setattr(sys, "argv", ["csl.py", "--epochs", "4"])
    runpy.run_path(str(examples / "csl.py"), run_name="__main__")
    none, walks, signnet = (
        float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()
    )
    assert none == 0.1
    assert min(walks, signnet) > 0.2
