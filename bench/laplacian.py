"""Measure one call for eight Laplacian eigenvectors of each of three large graphs.

Prints Markdown. Graphs come from the folder GNNKERN_DATA (default ../shared/data).
"""

import time

import torch
from measuring import load, table, table_line

import gnnkern as gk

GRAPHS, VECTORS = ("pubmed", "github", "road_ny"), 8


def cells(workload, normalized):
    """The time, and the largest norm of `L u - λ u`."""
    start = time.perf_counter()
    values, vectors, _ = gk.encodings.laplacian(workload.graph, VECTORS, normalized)
    seconds = time.perf_counter() - start

    degree = workload.graph.in_degree().double()[:, None]
    scale = degree.clamp(min=1).rsqrt() if normalized else 1
    scaled = scale * vectors.double()
    product = (degree * scaled).index_add_(0, workload.dst, scaled[workload.src], alpha=-1)
    residual = (scale * product - values * vectors.double()).norm(dim=0).max()
    return f"{seconds:.1f} s", f"{residual:.0e}"


def main():
    torch.set_num_threads(2)
    print(table(["Graph", "Plain", "Residual", "Normalised", "Residual"], []))
    for name in GRAPHS:
        workload = load(name, torch.device("cpu"), sort_edges=False)
        print(table_line([name, *cells(workload, False), *cells(workload, True)]), flush=True)


if __name__ == "__main__":
    main()
