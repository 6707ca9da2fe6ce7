"""What holds for every extractor."""

import copy
import pickle
from functools import partial

import pytest
import torch
from extract_oracles import Oracle, heavy_tailed, members_of
from support.graphs import Edges

import gnnkern as gk

NODES = 400
EDGES = heavy_tailed(NODES, 2000)


def following_nodes(graph, roots):
    nodes = (roots[:, None] + torch.arange(0, 200, 10, device=roots.device)) % NODES
    ptr = torch.arange(len(roots) + 1, device=roots.device) * nodes.shape[1]
    return gk.extract.induced(graph, nodes.flatten(), ptr)


def weighted_pairs(graph, roots):
    weight = (graph.edge_index.sum(0) % 5).float()
    pairs = torch.stack([roots, (roots + 7) % NODES], 1)
    return gk.extract.ppr(graph, pairs, 10, eps=1e-2, threshold=0.01, weight=weight)


EXTRACTORS = {
    "khop": partial(gk.extract.khop, hops=2, fanout=4, seed=5),
    "ppr": partial(gk.extract.ppr, k=20, eps=1e-3),
    "induced": following_nodes,
    "weighted_pairs": weighted_pairs,
}


@pytest.fixture(params=EXTRACTORS)
def extract(request):
    return EXTRACTORS[request.param]


@pytest.fixture
def graph(device):
    return EDGES.graph(device)


@pytest.fixture
def roots(device):
    return torch.randint(NODES, (12,)).to(device)


def test_batch_mates_do_not_matter(extract, graph, roots):
    roots = torch.cat([roots, roots[:2]])
    alone = [members_of(extract(graph, root[None]))[0] for root in roots]
    assert members_of(extract(graph, roots)) == alone


@pytest.mark.large
def test_threads_do_not_matter(extract, graph, device):
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            results.append(members_of(extract(graph, torch.arange(NODES, device=device))))
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1] == results[2]


def test_the_order_of_edges_does_not_change_the_nodes(extract, graph, roots, device):
    ours, theirs = extract(graph, roots), extract(EDGES.ordered("shuffled").graph(device), roots)
    assert torch.equal(ours.node_id, theirs.node_id)
    assert torch.equal(ours.score, theirs.score)
    assert torch.equal(ours.graph.edge_index, theirs.graph.edge_index)


def test_edge_ids_lead_to_the_parent_of_a_reversed_graph(extract, graph, roots):
    subgraphs = extract(graph.reverse(), roots)
    ends = subgraphs.node_id[subgraphs.graph.edge_index]
    assert torch.equal(ends, graph.edge_index[:, subgraphs.edge_id].flip(0))


def test_the_batch_is_ready_for_the_kernels(extract, graph, roots):
    batch = extract(graph, roots).graph
    x = torch.randn(batch.num_nodes, 3, dtype=torch.float64).to(batch.device).requires_grad_()
    source, destination = batch.edge_index
    results = gk.spmm(batch, x), torch.zeros_like(x).index_add(0, destination, x[source])
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), x) for out in results))


@pytest.mark.parametrize("num_nodes", [0, 3])
def test_no_roots(extract, device, num_nodes):
    graph = Edges.of([], num_nodes, num_nodes).graph(device)
    subgraphs = extract(graph, torch.arange(0, device=device))
    assert subgraphs.graph.ptr.tolist() == [0]
    assert subgraphs.graph.edge_index.shape == (2, 0)
    for name in ("node_id", "edge_id", "root", "hop", "score"):
        tensor = getattr(subgraphs, name)
        assert (len(tensor), tensor.device) == (0, device)
        assert tensor.dtype == (torch.float32 if name == "score" else torch.int64)


def test_strided_int32_roots(extract, graph, roots):
    assert members_of(extract(graph, roots.int()[::2])) == members_of(extract(graph, roots))[::2]


def test_copies_and_pickles(extract, graph, roots):
    subgraphs = extract(graph, roots)
    for other in (copy.deepcopy(subgraphs), pickle.loads(pickle.dumps(subgraphs))):
        assert members_of(other) == members_of(subgraphs)
        assert repr(other) == repr(subgraphs)


def test_forked_loader_workers(extract):
    extract_batch = partial(extract, EDGES.graph("cpu"))
    batches = torch.arange(40).split(20)
    expected = [
        members_of(extract_batch(roots)) for roots in batches
    ]  # starts the parent's threads
    loader = torch.utils.data.DataLoader(
        batches,
        batch_size=None,
        collate_fn=extract_batch,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert [members_of(subgraphs) for subgraphs in loader] == expected


def test_writing_to_root_leaves_the_graph_alone(extract, graph, roots):
    subgraphs = extract(graph, roots)
    ptr = subgraphs.graph.ptr
    subgraphs.root.zero_()
    assert torch.equal(subgraphs.graph.ptr, ptr)


@pytest.mark.large
def test_a_graph_far_larger_than_its_neighbourhoods(device):
    """Here ids are hashed and collide, and the tables grow in the middle of a root."""
    small, num_nodes = heavy_tailed(3000, 9000, symmetric=True), 2**20
    spread = torch.randperm(num_nodes)[:3000]
    edges = Edges(spread[small.edge_index], num_nodes, num_nodes)
    graph, oracle, roots = edges.graph(device), Oracle(edges), spread[:4].tolist()
    on_device = torch.tensor(roots, device=device)
    expected = [oracle.ppr(root, 200, 0.15, 3e-5) for root in roots]
    assert members_of(gk.extract.ppr(graph, on_device, eps=3e-5)) == expected
    expected = [oracle.khop(root, [None] * 3) for root in roots]
    assert members_of(gk.extract.khop(graph, on_device, 3)) == expected
