"""Time and peak memory per edge as graphs grow, as a Markdown table. Needs Linux."""

import argparse
import ctypes
import re
import tempfile
import time
from pathlib import Path

import torch

import gnnkern as gk

MEAN_DEGREE = 16
HEADS, HEAD_WIDTH = 2, 8


def uniform(nodes, edges):
    return torch.randint(nodes, (2, edges), dtype=torch.int32)


def star(nodes, edges):
    """Half the edges enter node 0 and half leave it, so that both passes meet a hub."""
    leaves = torch.randint(1, nodes, (edges // 2,), dtype=torch.int32)
    inward = torch.stack([leaves, torch.zeros_like(leaves)])
    return torch.cat([inward, inward.flip(0)], 1)


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(step):
    """The result, the seconds, and how far the resident memory rose."""
    ctypes.CDLL(None).malloc_trim(0)  # reused memory would not count as a rise
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = resident("VmRSS"), time.perf_counter()
    result = step()
    return result, time.perf_counter() - start, resident("VmHWM") - before


def costs(family, edges):
    nodes = edges // MEAN_DEGREE
    edge_index = family(nodes, edges)
    value = torch.rand(nodes, HEADS, HEAD_WIDTH)
    inputs = [x.requires_grad_() for x in (*torch.rand(2, nodes, HEADS), value.clone())]
    graph, *build = measure(lambda: gk.Graph.from_edge_index(edge_index, nodes))
    steps = [
        graph.reverse,
        lambda: gk.spmm(graph, value),
        lambda: torch.autograd.grad(gk.gat_attention(graph, *inputs), inputs, value),
    ]
    figures = [build, *(measure(step)[1:] for step in steps)]
    with tempfile.TemporaryDirectory() as folder:
        graph.save(path := Path(folder, "graph.gk"))
        return [*figures, measure(lambda: gk.Graph.load(path, mmap=True))[1:]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[4, 40], help="edge counts")
    millions = parser.parse_args().millions
    torch.manual_seed(0)
    costs(uniform, 100_000)  # starts threads and loads code
    print("| Graph | Edges | Build | Transpose | SpMM | GAT, forward + backward | Mapped load |")
    print("|---|---|---|---|---|---|---|")
    for family in (uniform, star):
        for size in millions:
            edges = size * 10**6
            cells = [
                f"{1e9 * seconds / edges:.1f} ns, {peak / edges:.0f} B"
                for seconds, peak in costs(family, edges)
            ]
            print(f"| {family.__name__} | {size}M | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
