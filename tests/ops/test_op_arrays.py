"""NumPy arrays in the place of tensors."""

import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import graphs
from support.catalog import each_op
from support.problem import Problem

import gnnkern as gk
from gnnkern import _arrays

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EDGE_INDEX = np.array([[0, 2, 1, 2, 3], [1, 0, 1, 1, 0]])
X = np.arange(12.0).reshape(4, 3)
WEIGHT = np.array([1.0, -2, 3, 4, 0.5])
MATRIX = np.zeros((4, 4))
MATRIX[EDGE_INDEX[1], EDGE_INDEX[0]] = WEIGHT


@pytest.fixture
def graph():
    return gk.Graph.from_edge_index(EDGE_INDEX)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", "u1")])
    records["value"] = array
    return records["value"]


SHARED = {
    "plain": np.copy,
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, 0)[::2],
}
COPIED = {
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
    "field": field,
}


@each_op()
def test_every_op_by_keyword(op):
    arguments = Problem(op, graphs.small()).arguments("cpu")
    arrays = {k: v.numpy() if torch.is_tensor(v) else v for k, v in arguments.items()}
    expected, got = (getattr(gk, op.name)(**given) for given in (arguments, arrays))
    if len(op.outputs) == 1:
        expected, got = (expected,), (got,)
    assert type(got) is tuple
    for array, tensor in zip(got, expected, strict=True):
        np.testing.assert_array_equal(array, tensor.numpy(), strict=True)
        assert type(array) is np.ndarray


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_segment_shorthands(name):
    got = getattr(gk, f"segment_{name}")(X, np.array([0, 1, 4]))
    np.testing.assert_array_equal(got, [getattr(np, name)(part, 0) for part in (X[:1], X[1:])])


@pytest.mark.parametrize("layout", SHARED | COPIED)
def test_layouts(layout):
    lay = (SHARED | COPIED)[layout]
    graph, x = gk.Graph.from_edge_index(lay(EDGE_INDEX)), lay(X)
    np.testing.assert_array_equal(gk.spmm(graph, x, lay(WEIGHT)), MATRIX @ X)
    seen = _arrays.call("op", lambda x: x.data_ptr(), {"x": x})
    assert (seen == x.ctypes.data) == (layout in SHARED)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses(graph, tmp_path):
    np.save(tmp_path / "x.npy", X)
    for x in (np.matrix(X), np.load(tmp_path / "x.npy", mmap_mode="r")):
        got = gk.spmm(graph, x, WEIGHT)
        assert type(got) is np.ndarray
        np.testing.assert_array_equal(got, MATRIX @ X)


def test_broadcast_and_empty(graph):
    ones = np.broadcast_to(1.0, (4, 3))
    np.testing.assert_array_equal(gk.spmm(graph, ones, WEIGHT), MATRIX @ ones)
    assert gk.spmm(graph, read_only(X[:, :0])).shape == (4, 0)
    assert gk.Graph.from_edge_index(read_only(EDGE_INDEX[:, :0]), 3).num_edges == 0


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "i1", "i2", "i4", ">u4", "q"])
def test_index_dtypes(dtype):
    ptr = np.array([0, 4], dtype)
    graph = gk.Graph.from_edge_index(EDGE_INDEX.astype(dtype), ptr=ptr)
    assert graph.edge_index.tolist() == EDGE_INDEX.tolist()
    assert gk.Graph.from_csr(ptr, np.arange(4, dtype=dtype)).edge_index[0].tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(gk.segment_sum(X, ptr), X.sum(0, keepdims=True))


def test_extractors(graph):
    roots = np.array([1, 0])
    for extract, options in [
        (gk.extract.khop, {}),
        (gk.extract.ppr, {}),
        (gk.extract.katz, {}),
        (gk.extract.simrank, {"seed": 0}),
        (gk.extract.induced, {"ptr": torch.tensor([0, 2])}),
    ]:
        got, expected = (extract(graph, ids, **options) for ids in (roots, torch.tensor(roots)))
        assert torch.equal(got.node_id, expected.node_id)


def test_dropout_draws_once(graph):
    x = torch.randn(4, 2, 3)
    results = []
    for bias in (torch.zeros(5), np.zeros(5, "f4")):
        torch.manual_seed(1)
        results.append(gk.dot_attention(graph, x, x, x, bias=bias, dropout=0.5))
    assert torch.equal(*results)


def test_mixtures(graph):
    assert type(gk.segment_sum(X, graph.ptr)) is np.ndarray
    assert torch.is_tensor(gk.spmm(graph, X, torch.tensor(WEIGHT)))
    x, weight = torch.tensor(X, requires_grad=True), WEIGHT.copy()
    out = gk.spmm(graph, x, weight)
    weight[:] = 0
    out.sum().backward()
    np.testing.assert_array_equal(x.grad, MATRIX.T @ np.ones_like(X))


def test_inside_torch_func(graph):
    def loss(x):
        return (gk.spmm(graph, x, WEIGHT) * torch.tensor(gk.spmm(graph, X, WEIGHT))).sum()

    np.testing.assert_array_equal(torch.func.grad(loss)(torch.tensor(X)), MATRIX.T @ MATRIX @ X)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.ma.masked_less(X, 2), TypeError, "spmm: expected x to be an array without a mask"),
        (X.astype(object), TypeError, "spmm: expected x to hold .* got object"),
        (X.astype(complex), TypeError, "spmm: expected x to hold .* got complex128"),
        (X.astype(int), TypeError, "spmm: expected x of dtype"),
        (X[:2], ValueError, "spmm: expected x of shape"),
        (X.tolist(), TypeError, "spmm: expected x to be a tensor"),
    ],
)
def test_errors(graph, x, error, message):
    with pytest.raises(error, match=message) as caught:
        gk.spmm(graph, x, WEIGHT)
    assert caught.value.__context__ is None


def test_an_id_beyond_int64_is_refused():
    with pytest.raises(IndexError):
        gk.Graph.from_edge_index(np.array([[0], [2**64 - 1]], "u8"), 2)


def test_ops_remain_functions_of_their_own():
    assert list(inspect.signature(gk.spmm).parameters) == ["graph", "x", "weight", "reduce"]
    assert pickle.loads(pickle.dumps(gk.spmm)) is gk.spmm
    assert gk.spmm.__code__ is not gk.sddmm.__code__


def test_the_manual():
    """The page holds its own checks."""
    page = (Path(__file__).parents[2] / "docs/arrays.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {})


def test_import_loads_no_extra(tmp_path):
    """An attempt counts, so the test also holds where a package is not installed."""
    script = """
import sys, torch
class Watch:
    def find_spec(self, name, *_):
        if name in "cupy cupyx numba torch_geometric scipy pandas torch._dynamo".split():
            sys.exit(f"imported {name}")
sys.meta_path.insert(0, Watch())
import gnnkern
"""
    # In the repository's root, the source folder would hide an installed wheel.
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, cwd=tmp_path)
