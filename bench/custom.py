"""Measure forward + backward of a gated message: fused, unfused, and under `torch.compile`.

Prints Markdown. First calls start from empty caches, and the first graph's also load the compilers.
"""

import argparse
import os
import tempfile
import time

import torch
from measuring import FILES, cell, load, measure_memory, measure_time, table

import gnnkern as gk
from gnnkern.bench._case import Case, Entrant

CPU = torch.device("cpu")


def gated(k, q, v):
    return torch.sigmoid(k + q) * v


def unfused(src, dst, k, q, v):
    messages = gated(k.index_select(0, dst), q.index_select(0, src), v.index_select(0, src))
    return torch.zeros_like(k).index_add_(0, dst, messages)


def agree(ours, theirs):
    for mine, other in zip(ours, theirs, strict=True):
        assert (mine - other).norm() <= 1e-5 * other.norm()


def gated_case(workload, width, with_compiled):
    """The peers get their edges sorted by destination, which suits them best."""
    inputs = [torch.randn(workload.num_nodes, width, requires_grad=True) for _ in "kqv"]
    upstream = torch.randn(workload.num_nodes, width)
    edges = workload.adjacency.col, workload.adjacency.row

    def fused(k, q, v):
        return gk.custom.aggregate(workload.graph, gated, dst={"k": k}, src={"q": q, "v": v})

    def entrant(name, function, *leading):
        def step():
            out = function(*leading, *inputs)
            return out.detach(), *torch.autograd.grad(out, inputs, upstream)

        return Entrant(name, step, lambda result: result)

    peers = [entrant("unfused", unfused, *edges)]
    if with_compiled:
        peers.append(entrant("`torch.compile`", torch.compile(unfused, dynamic=False), *edges))
    return Case(workload.name, entrant("ours", fused), peers, agree, CPU)


def seconds_of(entrant):
    start = time.perf_counter()
    entrant.run()
    return time.perf_counter() - start


def report(graphs, widths, with_compiled):
    lines = []
    for graph in graphs:
        workload = load(graph, CPU, sort_edges=False)
        for width in widths:
            case = gated_case(workload, width, with_compiled)
            first, *their_first = map(seconds_of, [case.ours, *case.peers])
            ours, theirs = measure_time(case, seconds_each=1)
            peak, their_peak = measure_memory(case)
            for name, seconds in zip(theirs, their_first, strict=True):
                cells = cell(ours, theirs[name], 1), cell(peak, their_peak[name], 0)
                lines.append([graph, str(width), name, *cells, f"{seconds:.2f} / {first:.2f}"])
    measures = (f"{name} (peer / ours)" for name in ("Time, ms", "Peak, MB", "First call, s"))
    return table(["Graph", "Width", "Peer", *measures], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=FILES, default=["github", "tolokers"])
    parser.add_argument("--widths", nargs="+", type=int, default=[64])
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(2)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        print(report(options.graphs, options.widths, not options.no_compile))


if __name__ == "__main__":
    main()
