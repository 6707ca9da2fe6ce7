"""Arguments spoiled at random, and the structure's bits at each thread count."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import graphs
from support.catalog import OPS
from support.problem import Problem

import gnnkern as gk

ERRORS = (ValueError, IndexError, TypeError)
SPOILERS = {
    "extra row": lambda x: torch.cat([x, x.new_zeros(1, *x.shape[1:])]),
    "scalar": lambda x: x.new_zeros(()),
    "integers": lambda x: x.long(),
    "complex": lambda x: x.cfloat(),
    "sparse": lambda x: x.to_sparse(),
    "list": lambda x: x.tolist(),
    "masked array": lambda x: np.ma.masked_array(x.numpy()),
}
small_integers = st.lists(st.integers(-1, 5), max_size=6)


@settings(max_examples=200)
@given(
    op=st.sampled_from(OPS),
    edges=graphs.multigraphs(),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 9)),
    spoiler=st.sampled_from(list(SPOILERS)),
    data=st.data(),
)
def test_a_spoiled_tensor_is_refused_by_name(op, edges, shape, spoiler, data):
    arguments = Problem(op, edges, shape).arguments("cpu")
    name = data.draw(st.sampled_from(list(op.inputs)))
    arguments[name] = SPOILERS[spoiler](arguments[name])
    with pytest.raises(ERRORS, match=rf"{op.name}: .*\b{name}\b|{op.name}: .*\bptr\b"):
        getattr(gk, op.name)(**arguments)


@settings(max_examples=200)
@given(ptr=small_integers | small_integers.map(lambda ends: [0, *sorted(ends), 5]))
def test_any_ptr_is_followed_or_refused(ptr):
    x, offsets = 2.0 ** torch.arange(5), torch.tensor(ptr, dtype=torch.int64)
    if ptr[:1] == [0] and ptr[-1] == len(x) and ptr == sorted(ptr):
        sums = [float(part.sum()) for part in x.split(offsets.diff().tolist())]
        assert gk.segment_sum(x, offsets).tolist() == sums
    else:
        with pytest.raises(ValueError, match="ptr"):
            gk.segment_sum(x, offsets)


@given(pairs=st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 5)), max_size=4))
def test_any_edges_are_kept_or_refused(pairs):
    edges = graphs.Edges.of(pairs, 4, 5)
    if all(0 <= source < 4 and 0 <= destination < 5 for source, destination in pairs):
        assert torch.equal(edges.graph("cpu").edge_index, edges.edge_index)
    else:
        with pytest.raises(IndexError, match="edge_index"):
            edges.graph("cpu")


def test_building_and_extraction_give_the_same_bits_at_any_thread_count():
    edge_index = torch.randint(3000, (2, 600_000))
    edge_index[1, ::7] = 0
    roots = torch.arange(60)

    def everything():
        graph = gk.Graph.from_edge_index(edge_index, 3000)
        batches = [
            gk.extract.khop(graph, roots, fanout=4, seed=0),
            gk.extract.ppr(graph, roots, k=30, eps=1e-4),
            gk.extract.induced(graph, torch.arange(600), torch.arange(0, 601, 10)),
        ]
        wholes = [graph, graph.reverse(), *(batch.graph for batch in batches)]
        return [
            [each._adjacency.arrays() for each in wholes],
            [(each.node_id, each.edge_id, each.root, each.hop, each.score) for each in batches],
        ]

    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 7):
            torch.set_num_threads(threads)
            results.append(everything())
    finally:
        torch.set_num_threads(before)
    for other in results[1:]:
        torch.testing.assert_close(other, results[0], rtol=0, atol=0)
