"""Conversions between graphs and sparse matrices."""

import numpy as np
import pytest
import torch
from scipy import sparse

import gnnkern as gk

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta")

# Out of order, with a duplicate, a stored zero, and empty last rows and columns.
ROW, COL, VALUES = [2, 0, 2, 1, 0], [1, 3, 1, 0, 2], [1.0, 2, 4, 0, -3]
SHAPE = (4, 6)
DENSE = np.zeros(SHAPE)
np.add.at(DENSE, (ROW, COL), VALUES)
X = np.arange(18.0).reshape(6, 3)


def of_torch(device, **options):
    options = {"dtype": torch.float64, "check_invariants": True, **options}
    return torch.sparse_coo_tensor([ROW, COL], VALUES, SHAPE, device=device, **options)


@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("dtype", [float, int])
def test_from_scipy(kind, form, dtype):
    graph, weight = gk.Graph.from_sparse(kind((VALUES, (ROW, COL)), SHAPE, dtype).asformat(form))
    np.testing.assert_array_equal(gk.spmm(graph, X, weight), DENSE @ X)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "bsc"])
def test_from_torch(form, device):
    matrix = of_torch(device)
    if form != "coo":
        blocks = (2, 2) if form[0] == "b" else None
        matrix = matrix.to_sparse(layout=getattr(torch, f"sparse_{form}"), blocksize=blocks)
    graph, weight = gk.Graph.from_sparse(matrix)
    got = gk.spmm(graph, torch.tensor(X, device=device), weight)
    np.testing.assert_array_equal(got.cpu(), DENSE @ X)


def test_round_trips_keep_every_entry_in_order(device):
    for matrix in (sparse.coo_array((VALUES, (ROW, COL)), SHAPE), of_torch(device)):
        graph, weight = gk.Graph.from_sparse(matrix)
        back = graph.to_sparse(weight)
        weight *= 0  # neither matrix shares its memory
        for each in (matrix, back):
            dense = each.to_dense().cpu() if torch.is_tensor(each) else each.toarray()
            np.testing.assert_array_equal(dense, DENSE)
        assert type(back) is type(matrix)
        graph, weight = gk.Graph.from_sparse(back)
        assert (graph.edge_index.tolist(), weight.tolist()) == ([COL, ROW], VALUES)


def test_default_weights_count_edges(device):
    graph, _ = gk.Graph.from_sparse(of_torch(device))
    counts = np.zeros(SHAPE)
    np.add.at(counts, (ROW, COL), 1)
    np.testing.assert_array_equal(graph.to_sparse().to_dense().cpu(), counts)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (2, 5)])
def test_empty(shape):
    graph, weight = gk.Graph.from_sparse(sparse.csr_array(shape))
    assert graph.to_sparse(weight).shape == graph.to_sparse().shape == shape


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_gradients_pass_both_ways(layout, device):
    matrix = of_torch(device).to_sparse(layout=layout).requires_grad_()
    graph, weight = gk.Graph.from_sparse(matrix)
    (graph.to_sparse(weight).to_dense() @ torch.tensor(X, device=device)).sum().backward()
    np.testing.assert_array_equal(matrix.grad.to_dense().cpu()[ROW, COL], X.sum(1)[COL])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: DENSE, TypeError, "got ndarray"),
        (lambda: torch.eye(2), TypeError, "got a dense tensor"),
        (lambda: sparse.eye(2, dtype=complex), TypeError, "a real matrix"),
        (lambda: torch.ones(2, 2, 2).to_sparse(), ValueError, "matrix of shape"),
        (lambda: torch.eye(2).to_sparse(1), ValueError, "both axes"),
        (lambda: sparse.coo_array((1, 2**31)), ValueError, "longer side"),
    ],
)
def test_bad_matrices(make, error, message):
    with pytest.raises(error, match=f"Graph.from_sparse: .*{message}"):
        gk.Graph.from_sparse(make())


def test_bad_weights():
    graph, weight = gk.Graph.from_sparse(sparse.eye(3))
    with pytest.raises(ValueError, match=r"Graph\.to_sparse: expected weight of shape \[3\]"):
        graph.to_sparse(weight[:2])
