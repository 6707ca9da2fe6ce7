import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import Edges, multigraphs

import gnnkern as gk


@settings(max_examples=30)
@given(st.lists(multigraphs(square=True), min_size=1, max_size=3))
def test_it_is_the_same_batch_with_edges_by_destination(device, members):
    graph = gk.Graph.batch(edges.graph(device) for edges in members)
    result, node_id, edge_id = graph.reordered()
    assert torch.equal(node_id[result.edge_index], graph.edge_index[:, edge_id])
    assert sorted(edge_id.tolist()) == list(range(graph.num_edges))
    assert torch.equal(result.ptr, graph.ptr)
    by_member = [part.sort().values for part in node_id.split(graph.ptr.diff().tolist())]
    assert torch.cat(by_member).tolist() == list(range(graph.num_nodes))
    assert (result.edge_index[1].diff() >= 0).all()


def test_a_shuffled_path_is_straightened(device):
    ids = torch.randperm(100, device=device)
    result, _, _ = gk.Graph.from_edge_index(torch.stack([ids[:-1], ids[1:]])).reordered()
    assert (result.edge_index.diff(dim=0).abs() == 1).all()


def test_a_bipartite_graph_is_refused(device):
    with pytest.raises(ValueError, match=r"Graph\.reordered.*bipartite"):
        Edges.of([(0, 3)], 2, 4).graph(device).reordered()
