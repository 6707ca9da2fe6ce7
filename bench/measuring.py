"""What the CPU and GPU targets share: graphs, shapes, measures and Markdown."""

import os
from pathlib import Path

import torch

from gnnkern.bench._machine import peak_bytes
from gnnkern.bench._timing import race
from gnnkern.bench._workload import Workload

DATA = Path(os.environ.get("GNNKERN_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
FILES = {
    "pubmed": "node/pubmed.npz",
    "tolokers": "node/tolokers.npz",
    "github": "topology/github.npz",
    "slashdot0902": "topology/slashdot0902.npz",
    "cnr_2000": "topology/cnr_2000.npz",
    "road_ny": "topology/road_ny.npz",
}
WIDTHS = ((16,), (47,), (64,), (256,))
HEADS = ((8, 8), (4, 16), (3, 20))
ATTENTIONS = ("gat", "gatv2", "dot")


def load(graph, device, sort_edges):
    workload = Workload.load(DATA / FILES[graph], device)
    return in_peer_order(workload) if sort_edges else workload


def in_peer_order(workload):
    edges = torch.stack([workload.adjacency.col, workload.adjacency.row])
    return Workload(workload.name, edges, workload.num_nodes)


def measure_time(case, **options):
    """Milliseconds for ours and for each peer."""
    result = race(case, **options)
    return result.ours * 1e3, {name: seconds * 1e3 for name, seconds in result.peers.items()}


def measure_memory(case):
    """Peak megabytes for ours and for each peer."""
    case.ours.run()  # the transpose is built on first use, and belongs to the graph
    ours, result = peak_megabytes(case.ours.run, case.device)
    peaks = {}
    for peer in case.peers:
        peaks[peer.name], theirs = peak_megabytes(peer.run, case.device)
        case.check(result, peer, theirs)
    return ours, peaks


def peak_megabytes(run, device):
    peak, result = peak_bytes(run, device)
    return peak / 1e6, result


def table(titles, lines):
    return "\n".join(map(table_line, [titles, ["---"] * len(titles), *lines]))


def table_line(cells):
    return f"| {' | '.join(cells)} |"


def cell(ours, theirs, digits=2):
    ratio = f"{theirs / ours:.2f}x"
    return f"{f'**{ratio}**' if theirs < ours else ratio} ({theirs:.{digits}f} / {ours:.{digits}f})"
