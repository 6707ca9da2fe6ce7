import pytest
import torch
from extract_oracles import Oracle, exact_ppr, heavy_tailed, members_of, star, undirected
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import Edges, multigraphs

import gnnkern as gk

ALPHAS = st.sampled_from([0.15, 0.5, 1.0])
FLOAT32_ROUNDING = 1e-7


def ppr(edges, roots, device, *args, **kwargs):
    roots = torch.as_tensor(roots, device=device)
    return members_of(gk.extract.ppr(edges.graph(device), roots, *args, **kwargs))


def dense_scores(members, num_nodes):
    scores = torch.zeros(len(members), num_nodes, dtype=torch.float64)
    for row, member in zip(scores, members, strict=True):
        row[member.nodes] = torch.tensor(member.scores, dtype=torch.float64)
    return scores


@given(multigraphs(square=True), ALPHAS)
def test_scores_converge_to_the_exact_ones(device, edges, alpha):
    members = ppr(edges, range(edges.num_dst), device, alpha=alpha, eps=1e-10)
    scores = dense_scores(members, edges.num_dst)
    torch.testing.assert_close(scores, exact_ppr(edges, alpha), atol=FLOAT32_ROUNDING, rtol=0)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("eps", [1e-2, 1e-4])
def test_scores_meet_the_stated_bound(device, symmetric, eps):
    edges, roots = heavy_tailed(300, 900, symmetric), list(range(0, 300, 30))
    exact = exact_ppr(edges, 0.15)
    shortfall = exact[roots] - dense_scores(ppr(edges, roots, device, 300, eps=eps), 300)
    degree = edges.in_degree.double()
    assert (shortfall > -FLOAT32_ROUNDING).all()
    assert (shortfall < eps * (degree if symmetric else degree @ exact) + FLOAT32_ROUNDING).all()


@pytest.mark.parametrize("num_nodes", [9, 100, 1000])  # swept at once, after some rounds, never
@given(multigraphs(square=True), st.integers(1, 9), ALPHAS, st.sampled_from([2, 0.05, 1e-3]))
def test_subgraphs_follow_the_rule(device, num_nodes, edges, k, alpha, eps):
    roots, edges = range(edges.num_dst), Edges(edges.edge_index, num_nodes, num_nodes)
    expected = [Oracle(edges).ppr(root, k, alpha, eps) for root in roots]
    assert ppr(edges, roots, device, k, alpha=alpha, eps=eps) == expected


@pytest.mark.parametrize("k", [5, 200, 5000])
def test_hubs(device, k):
    edges = heavy_tailed(3000, 9000, symmetric=True)
    roots = [int(edges.in_degree.argmax()), 5, 6, 7]
    oracle = Oracle(edges)
    expected = [oracle.ppr(root, k, 0.15, 1e-4) for root in roots]
    assert ppr(edges, roots, device, k, eps=1e-4) == expected


def test_ties_go_to_the_lower_id(device):
    assert ppr(star(50).ordered("shuffled"), [0], device, 4)[0].nodes == [0, 1, 2, 3]


def test_the_root_stays_though_others_outrank_it(device):
    (member,) = ppr(star(50), [7], device, 2)
    assert member.nodes == [7, 0]
    assert member.scores[0] < member.scores[1]
    assert ppr(star(50), [7], device, 1)[0].nodes == [7]


def test_a_top_node_cut_off_from_the_root_is_dropped(device):
    # Walks from 0 fan out over 1, 2 and 3, and pile up on the loop at 4.
    edges = Edges.of([(1, 0), (2, 0), (3, 0), (4, 1), (4, 2), (4, 3), (4, 4)], 5, 5)
    assert ppr(edges, [0], device, 2)[0].nodes == [0]
    (member,) = ppr(edges, [0], device, 3)
    assert (member.nodes, member.hops) == ([0, 1, 4], [0, 1, 2])


def test_an_isolated_root_and_a_dead_end_stand_alone(device):
    isolated, dead_end = ppr(Edges.of([(1, 2)], 3, 3), [0, 1], device)
    assert (isolated.nodes, dead_end.nodes) == ([0], [1])
    assert isolated.scores == dead_end.scores == [pytest.approx(0.15)]


def test_a_double_edge_carries_twice_the_score(device):
    (member,) = ppr(Edges.of([(1, 0), (2, 0), (1, 0)], 3, 3), [0], device)
    assert member.scores[1] == 2 * member.scores[2]
    assert member.edges == [[1, 0, 0], [1, 0, 2], [2, 0, 1]]


def test_a_root_of_degree_past_one_over_eps_still_has_neighbours(device):
    assert len(ppr(star(50), [0], device, 10, eps=0.1)[0].nodes) == 10


@pytest.mark.parametrize("eps", [5e-324, 1e308])
def test_extreme_eps(device, eps):
    (member,) = ppr(undirected([(0, 1)], 2), [0], device, alpha=0.5, eps=eps)
    assert member.scores == pytest.approx([2 / 3, 1 / 3] if eps < 1 else [1 / 2, 1 / 4])


@pytest.mark.parametrize("num_nodes", [51, 1000])
@pytest.mark.parametrize("threshold", [0.01, 0.3, 1])
def test_the_threshold_drops_low_scores(device, num_nodes, threshold):
    edges = Edges(heavy_tailed(51, 100, symmetric=True).edge_index, num_nodes, num_nodes)
    expected = [Oracle(edges).ppr(root, 20, 0.15, 1e-3, threshold) for root in range(8)]
    assert ppr(edges, range(8), device, 20, eps=1e-3, threshold=threshold) == expected


def test_a_score_at_the_threshold_stays(device):
    path = Edges.of([(1, 0), (2, 1), (3, 2)], 4, 4)
    (member,) = ppr(path, [0], device, alpha=0.5, threshold=0.25)
    assert member.scores == [0.5, 0.25, 0.125]


def weights_for(edges):
    values = st.sampled_from([0.0, -0.0, 0.1, 1.0, 3.0, 1e4])
    weights = st.lists(values, min_size=edges.num_edges, max_size=edges.num_edges)
    return weights.map(lambda drawn: torch.tensor(drawn, dtype=torch.float64))


@given(multigraphs(square=True), st.data())
def test_weighted_scores_converge_to_the_exact_ones(device, edges, data):
    weight = data.draw(weights_for(edges))
    members = ppr(
        edges, range(edges.num_dst), device, alpha=0.5, eps=1e-10, weight=weight.to(device)
    )
    scores = dense_scores(members, edges.num_dst)
    torch.testing.assert_close(scores, exact_ppr(edges, 0.5, weight), atol=FLOAT32_ROUNDING, rtol=0)


@pytest.mark.parametrize("symmetric", [False, True])
def test_weighted_scores_meet_the_stated_bound(device, symmetric):
    edges, roots, eps = heavy_tailed(300, 900, symmetric), list(range(0, 300, 60)), 1e-4
    weight = (0.2 + torch.rand(900)).repeat(1 + symmetric)
    exact, degree = exact_ppr(edges, 0.15, weight), edges.in_degree.double()
    members = ppr(edges, roots, device, 300, eps=eps, weight=weight.to(device))
    shortfall = exact[roots] - dense_scores(members, 300)
    total = torch.zeros(300).index_add(0, edges.edge_index[1], weight).double()
    bound = total / (total / degree)[degree > 0].min() if symmetric else degree @ exact
    assert (shortfall > -FLOAT32_ROUNDING).all()
    assert (shortfall < eps * bound + FLOAT32_ROUNDING).all()


@pytest.mark.parametrize("num_nodes", [700, 2**15])
def test_weighted_subgraphs_follow_the_rule(device, num_nodes):
    edges = Edges(heavy_tailed(700, 2000, symmetric=True).edge_index, num_nodes, num_nodes)
    weight = torch.randn(edges.num_edges, 2).relu().to(device).requires_grad_()[:, 0]
    roots = [int(edges.in_degree.argmax()), 5]
    expected = [Oracle(edges).ppr(root, 50, 0.15, 2e-4, weight=weight.tolist()) for root in roots]
    assert ppr(edges, roots, device, 50, eps=2e-4, weight=weight) == expected


@pytest.mark.parametrize("value", [5e-324, 0.3, 1.7e308])
def test_equal_weights_act_as_none(device, value):
    edges = heavy_tailed(40, 200)
    weight = torch.tensor(value, dtype=torch.float64, device=device).expand(200)
    expected = ppr(edges, range(3), device, eps=1e-3)
    assert ppr(edges, range(3), device, eps=1e-3, weight=weight) == expected


def test_an_edge_of_no_weight_is_induced_but_not_walked(device):
    edges = Edges.of([(1, 0), (2, 0), (0, 1)], 3, 3)
    weight = torch.tensor([2.0, 0, 0], device=device)
    (member,) = ppr(edges, [0], device, alpha=0.5, weight=weight)
    assert (member.nodes, member.scores) == ([0, 1], [0.5, 0.25])
    assert member.edges == [[1, 0, 0], [0, 1, 2]]


@pytest.mark.large
def test_cora(device, dataset):
    cora = dataset("node/cora")
    num_nodes = int(cora["num_nodes"])
    edges = Edges(torch.from_numpy(cora["edge_index"]).long(), num_nodes, num_nodes)
    roots, oracle = [0, 1358, 2707], Oracle(edges)
    assert ppr(edges, roots, device) == [oracle.ppr(root, 200, 0.15, 1e-5) for root in roots]
