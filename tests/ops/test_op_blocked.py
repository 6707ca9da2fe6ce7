"""SpMM on a graph dense enough for the CPU's source blocking, whatever the size of its cache."""

import pytest
import torch
from support.compare import assert_within_rounding
from support.graphs import Edges

import gnnkern as gk
from gnnkern import _native

NODES, DEGREE = 4200, 55

pytestmark = pytest.mark.skipif(_native.ISA == "emulated", reason="CUDA has no such path")


def dense_edges(order):
    """With an empty row and a hub. "loops" leaves the last edge of each row out of order."""
    source, destination = torch.randint(1, NODES, (2, NODES * DEGREE))
    destination[:2000] = 7
    keys = destination * NODES + source if order == "rows" else source
    edge_index = torch.stack([source, destination])[:, keys.argsort()]
    if order == "loops":
        edge_index = torch.cat([edge_index, torch.arange(1, NODES).expand(2, -1)], 1)
    return Edges(edge_index, NODES, NODES)


def product(graph, x, weight, reduce, upstream):
    x = x.detach().requires_grad_()
    out = gk.spmm(graph, x, weight, reduce)
    return out.detach().cpu(), torch.autograd.grad(out, x, upstream)[0].cpu()


@pytest.mark.parametrize(
    ("order", "weighted", "reduce", "dtype", "width"),
    [
        ("sources", True, "sum", torch.float32, 61),
        ("rows", True, "mean", torch.float32, 83),
        ("loops", True, "mean", torch.float64, 35),
        ("loops", False, "sum", torch.float32, 64),
    ],
)
def test_values_gradients_and_repeatability(device, order, weighted, reduce, dtype, width):
    edges = dense_edges(order)
    x, upstream = torch.randn(2, NODES, width + 3, dtype=dtype)[..., 3:]
    weight = torch.randn(edges.num_edges, dtype=dtype) if weighted else None
    values = weight.double() if weighted else torch.ones(edges.num_edges, dtype=torch.float64)
    if reduce == "mean":
        values = values / edges.in_degree[edges.edge_index[1]]
    size = NODES, NODES
    matrix = torch.sparse_coo_tensor(edges.edge_index.flip(0), values, size, check_invariants=True)

    on_device = [None if t is None else t.to(device) for t in (x, weight, upstream)]
    arguments = edges.graph(device), *on_device[:2], reduce, on_device[2]
    out, grad = product(*arguments)
    assert_within_rounding(out, matrix @ x.double(), int(edges.in_degree.max()))
    assert_within_rounding(grad, matrix.T @ upstream.double(), int(edges.out_degree.max()))

    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert all(map(torch.equal, product(*arguments), (out, grad)))
    finally:
        torch.set_num_threads(threads)
