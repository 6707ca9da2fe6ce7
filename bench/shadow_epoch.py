"""Measure the share of a shaDow-SAGE training epoch that extraction takes, on two threads.

Five layers of width 256, PPR with k=200, scores reused, no workers. Prints Markdown.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from measuring import DATA, table

import gnnkern as gk

DEPTH, WIDTH, K, BATCH_SIZE = 5, 256, 200, 64
DATASETS = [DATA / "node" / f"{name}.npz" for name in ("pubmed", "amazon_photo", "tolokers")]


class Stopwatch:
    """A function that adds up the seconds spent in it."""

    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *args):
        start = time.perf_counter()
        result = self.function(*args)
        self.seconds += time.perf_counter() - start
        return result


def measure(path, num_roots):
    with np.load(path, allow_pickle=False) as arrays:
        edge_index, x, y = (torch.from_numpy(arrays[name]) for name in ("edge_index", "x", "y"))
    graph, x = gk.Graph.from_edge_index(edge_index, len(x)), x.float()
    roots = torch.randperm(len(x))[:num_roots]

    precompute = Stopwatch(partial(gk.extract.Precomputed, progress=False))
    extract = Stopwatch(precompute(graph, roots, partial(gk.extract.ppr, k=K)))
    loader = gk.extract.Loader(
        graph, roots, extract, x=x, y=y[roots].long(), batch_size=BATCH_SIZE, shuffle=True
    )
    layers = [gk.nn.SAGEConv(WIDTH if i else x.shape[1], WIDTH) for i in range(DEPTH)]
    gnn, head = gk.nn.ShadowGNN(layers), torch.nn.Linear(WIDTH, int(y.max()) + 1)
    optimiser = torch.optim.Adam([*gnn.parameters(), *head.parameters()])

    def step(batch):
        optimiser.zero_grad()
        F.cross_entropy(head(gnn(batch.x, batch.subgraphs)), batch.y).backward()
        optimiser.step()
        return len(batch.x)

    step(next(iter(loader)))  # what happens only once would flatter the share
    train, extract.seconds = Stopwatch(step), 0.0
    epoch = Stopwatch(lambda: sum(map(train, loader)))
    nodes = epoch()
    return [
        path.stem,
        f"{nodes / len(roots):.0f}",
        f"{precompute.seconds:.2f}",
        f"{epoch.seconds:.2f}",
        f"{extract.seconds / epoch.seconds:.1%}",
        f"{1 - train.seconds / epoch.seconds:.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", type=Path, default=DATASETS, help=".npz files")
    parser.add_argument("--roots", type=int, default=512, help="per epoch (default: %(default)s)")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(2)
    titles = ["Graph", "Nodes a root", "Scoring, s", "Epoch, s", "Extraction", "Whole loader"]
    print(table(titles, [measure(path, args.roots) for path in args.datasets]))


if __name__ == "__main__":
    main()
