"""The CPU backend on kernels written by hand: its functions, roundings, tails, hubs and threads."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from gnnkern.custom._kernel import FUNCTIONS, Array, Kernel
from gnnkern.graph._adjacency import Adjacency

pytest.importorskip("numba")
from gnnkern.custom._cpu import launch
from gnnkern.custom._cpu_math import functions

F32, F64 = torch.float32, torch.float64
SPECIAL = [0.0, 1.0, 0.5, 20.0, 88.7, 89.0, 100.0, 104.0, 709.7, 710.0, 745.0, 1e30, math.inf]


def run(kernel, adjacency, width, operands, constants=()):
    """The outputs, then any winners. The memory after each must stay as it was."""
    arrays = list(kernel.outputs)
    has_winners = kernel.reduce in ("max", "min")
    arrays += [Array("row", torch.int32, False)] * has_winners
    rows = {"row": adjacency.num_rows, "edge": adjacency.num_edges}
    padded = [
        torch.full((rows[a.place] + 16, 1 if a.narrow else width), 7, dtype=a.dtype) for a in arrays
    ]
    written = [tensor[:-16] for tensor in padded]
    outputs, winner = (written[:1], written[1]) if has_winners else (written, None)
    launch(kernel, adjacency, width, operands, constants, outputs, winner)
    assert all((tensor[-16:] == 7).all() for tensor in padded)
    return written


def elementwise(expressions, x, compute, dtypes):
    outputs = tuple(Array("edge", dtype, False) for dtype in dtypes)
    names = tuple(f"v{i}" for i in range(len(expressions)))
    kernel = Kernel(compute, (Array("edge", x.dtype, False),), 0, expressions, names, outputs)
    loop = torch.zeros(1, dtype=torch.long)
    adjacency = Adjacency.from_edges("test", loop, loop, 1, 1)
    return [out[0] for out in run(kernel, adjacency, len(x), [x[None]])]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def graph_with_hubs():
    """Shuffled edges: two hubs, short rows and empty ones."""
    generator = torch.Generator().manual_seed(0)
    degrees = torch.tensor([0, 5000, 513, 512, 0, *range(40), 0])
    row = torch.repeat_interleave(degrees)[torch.randperm(int(degrees.sum()), generator=generator)]
    column = torch.randint(300, row.shape, generator=generator)
    return Adjacency.from_edges("test", column, row, 300, len(degrees)), row, column, generator


def test_every_function_is_defined():
    assert set(functions(None, None)) == set(FUNCTIONS)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_functions_are_within_three_ulp(dtype):
    integer = np.int32 if dtype == F32 else np.int64
    patterns = np.random.default_rng(0).integers(np.iinfo(integer).max, size=20000, dtype=integer)
    ranges = (torch.linspace(0, end, 10001, dtype=dtype) for end in (2, 20, 110, 750))
    special = torch.tensor([*SPECIAL, math.nan, torch.finfo(dtype).max], dtype=dtype)
    x = torch.cat([torch.from_numpy(patterns).view(dtype), *ranges, special])
    x = torch.cat([x, -x])
    names = ("exp", "log", "log1p", "tanh", "sqrt", "sin", "cos")
    results = elementwise(tuple(f"{name}(x0)" for name in names), x, dtype, [dtype] * len(names))
    for name, result in zip(names, results, strict=True):
        actual = result.numpy()
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(x.numpy().astype(np.longdouble))
            nearest = exact.astype(actual.dtype)
            ulps = np.abs(actual - exact) / np.spacing(np.abs(nearest))
        finite, zero = np.isfinite(nearest), nearest == 0
        np.testing.assert_array_equal(actual[~finite], nearest[~finite], name)
        np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(nearest[zero]), name)
        assert ulps[finite].max() <= 3, name


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_convert_as_in_torch(dtype):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    assert_identical(elementwise(("x0",), every, F32, [F32])[0], every.float())
    ties = ((every[1:].double() + every[:-1].double()) / 2).float()
    beyond = torch.tensor([65519.9, 65520, 65536, -1e9, torch.finfo(F32).max, 1e-40])
    x = torch.cat([every.float(), ties, ties.nextafter(2 * ties), ties.nextafter(ties / 2), beyond])
    assert_identical(elementwise(("x0",), x, F32, [dtype])[0], x.to(dtype))


def mixed(dtype, reduce):
    """Every kind of output. Lanes beyond the width hold NaN, which must reach no sum."""
    operands = (Array("row", dtype, False), Array("column", dtype, False))
    return Kernel(
        dtype,
        (*operands, Array("edge", dtype, True)),
        1,
        ("cos(x2) * c0", "tanh(x0 / x1) * v0"),
        ("v1",) * 4,
        tuple(Array(place, dtype, narrow) for place in ("row", "edge") for narrow in (False, True)),
        reduce,
    )


@pytest.mark.parametrize("width", [1, 8, 63])
def test_every_kind_of_output(width):
    adjacency, row, column, generator = graph_with_hubs()
    shapes = (adjacency.num_rows, width), (300, width), (len(row), 1)
    a, b, w = (torch.randn(shape, generator=generator, dtype=F64) for shape in shapes)
    messages = torch.tanh(a[row] / b[column]) * w.cos() * 0.3
    mean = torch.zeros_like(a).index_add(0, row, messages) / adjacency.degree().clamp(1)[:, None]
    expected = [mean, mean.sum(1, True), messages, messages.sum(1, True)]
    actual = run(mixed(F64, "mean"), adjacency, width, [a, b, w], (0.3,))
    torch.testing.assert_close(actual, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("reduce", "dtype"), [("max", F32), ("min", F64)])
def test_the_first_extreme_wins(reduce, dtype):
    adjacency, row, _, generator = graph_with_hubs()
    x = torch.randint(-900, 900, (len(row), 119), generator=generator).to(dtype)
    x[:, 0], x[:, 1], x[::700, 2] = math.inf, -math.inf, math.nan
    operand, output = Array("edge", dtype, False), Array("row", dtype, False)
    kernel = Kernel(dtype, (operand,), 0, (), ("x0",), (output,), reduce)
    out, winner = run(kernel, adjacency, 119, [x])
    for node in range(adjacency.num_rows):
        (edges,) = torch.where(row == node)
        if len(edges):
            first = edges[getattr(np, f"arg{reduce}")(x[edges].numpy(), 0)]
            assert_identical(winner[node].long(), first)
            assert_identical(out[node], x.gather(0, first[None])[0])
        else:
            assert (out[node] == 0).all() and (winner[node] == -1).all()


@pytest.mark.parametrize("rows", [0, 3])
def test_no_edges(rows):
    none = torch.zeros(0, dtype=torch.long)
    adjacency = Adjacency.from_edges("test", none, none, 0, rows)
    operands = [torch.ones(shape, dtype=F64) for shape in ((rows, 5), (0, 5), (0, 1))]
    assert not any(out.any() for out in run(mixed(F64, "mean"), adjacency, 5, operands, (1.0,)))


def test_results_do_not_depend_on_threads():
    adjacency, row, _, generator = graph_with_hubs()
    shapes = (adjacency.num_rows, 200), (300, 200), (len(row), 1)
    operands = [torch.randn(shape, generator=generator) for shape in shapes]

    def run_on(threads):
        torch.set_num_threads(threads)
        return run(mixed(F32, "sum"), adjacency, 200, operands, (0.3,))

    before = torch.get_num_threads()
    try:
        expected = run_on(1)
        assert_identical(run_on(3), expected)
        with ThreadPoolExecutor(3) as pool:
            assert_identical(list(pool.map(run_on, (1, 2, 4))), [expected] * 3)
    finally:
        torch.set_num_threads(before)
