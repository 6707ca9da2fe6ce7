"""CuPy's arrays, streams and sparse matrices."""

import numpy as np
import pytest
import torch
from scipy import sparse
from support import graphs
from support.catalog import each_op
from support.problem import Problem

import gnnkern as gk
from gnnkern import _arrays


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


def hold_up(stream):
    """For far longer than the host takes to queue an op, so that another stream would run ahead."""
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        torch.cuda._sleep(100_000_000)


@each_op()
def test_every_op(op, cupy, gpu):
    arguments = Problem(op, graphs.small()).arguments(gpu)
    arrays = {k: cupy.from_dlpack(v) if torch.is_tensor(v) else v for k, v in arguments.items()}
    expected, got = (getattr(gk, op.name)(**given) for given in (arguments, arrays))
    if len(op.outputs) == 1:
        expected, got = (expected,), (got,)
    for array, tensor in zip(got, expected, strict=True):
        np.testing.assert_array_equal(array.get(), tensor.cpu().numpy(), strict=True)


def test_layouts(cupy):
    x, ptr = cupy.arange(12.0).reshape(4, 3), cupy.array([0, 1, 4], "u4")
    assert _arrays.call("op", lambda x: x.data_ptr(), {"x": x}) == x.data.ptr
    for view in (x[::-1], x[:, ::2], x[:, :0], cupy.asfortranarray(x)):
        host = view.get()
        np.testing.assert_array_equal(gk.segment_sum(view, ptr).get(), [host[0], host[1:].sum(0)])


@pytest.mark.parametrize("mixed", [False, True])
def test_current_stream(mixed, cupy, gpu):
    edges = graphs.skewed()
    graph, wanted = edges.graph(gpu), cupy.random.rand(edges.num_src, 8, dtype="f4")
    weight = torch.ones(graph.num_edges, device=gpu) if mixed else None
    expected, x = cupy.from_dlpack(gk.spmm(graph, wanted, weight)).get(), cupy.zeros_like(wanted)
    x.fill(0)  # loading a kernel waits for the device, which would hide a race
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        hold_up(stream)
        x[...] = wanted
        out = gk.spmm(graph, x, weight)
        x.fill(0)
        got = out.cpu() if mixed else out.get()
    np.testing.assert_array_equal(got, expected)


def test_torch_does_not_reuse_a_result_that_cupy_has_yet_to_read(cupy, gpu):
    x, ptr = cupy.ones((1024, 64), "f4"), cupy.arange(1025)
    kept = cupy.zeros_like(x)
    torch.zeros(x.shape, device=gpu)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        out = gk.segment_sum(x, ptr)
        hold_up(stream)
        kept[...] = out
        del out
        others = [torch.zeros(x.shape, device=gpu) for _ in range(16)]
    torch.cuda.synchronize()
    assert kept.get().all() and not others[0].any()


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "dia"])
def test_sparse_matrices(form, cupy):
    library = pytest.importorskip("cupyx.scipy.sparse")
    host = sparse.random(20, 30, 0.2, form, random_state=0)
    matrix = getattr(library, f"{form}_matrix")(
        (cupy.array(host.data), cupy.array(host.offsets)) if form == "dia" else host, host.shape
    )
    graph, weight = gk.Graph.from_sparse(matrix)
    x = cupy.random.rand(30, 4)
    np.testing.assert_allclose(gk.spmm(graph, x, weight).get(), host @ x.get(), rtol=1e-12)
    np.testing.assert_array_equal(graph.to_sparse(weight).get().toarray(), host.toarray())
