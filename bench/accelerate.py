"""Measure a training step of PyG models before and after `gk.compat.pyg.accelerate`.

Prints Markdown. Graphs come from the folder GNNKERN_DATA (default ../shared/data).
"""

import argparse
import copy
import statistics
import time
from itertools import pairwise, repeat

import numpy as np
import torch
import torch.nn.functional as F
from measuring import DATA, cell, table, table_line
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from gnnkern.compat.pyg import accelerate, skipped

WIDTH, HEADS = 64, 4
LAYERS = {
    "GCN": lambda n: pyg.GCNConv(n, WIDTH),
    "SAGE": lambda n: pyg.SAGEConv(n, WIDTH),
    "GraphConv": lambda n: pyg.GraphConv(n, WIDTH),
    "GIN": lambda n: pyg.GINConv(pyg.MLP([n, WIDTH, WIDTH], norm=None)),
    "GAT": lambda n: pyg.GATConv(n, WIDTH // HEADS, HEADS),
    "GATv2": lambda n: pyg.GATv2Conv(n, WIDTH // HEADS, HEADS),
    "Transformer": lambda n: pyg.TransformerConv(n, WIDTH // HEADS, HEADS),
}


class Model(nn.Module):
    def __init__(self, layer, features):
        super().__init__()
        self.layers = nn.ModuleList([layer(features), layer(WIDTH)])
        self.pool = pyg.MeanAggregation()
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, data):
        x = data.x
        for layer in self.layers:
            x = layer(x, data.edge_index).relu()
        return self.head(x if data.batch is None else self.pool(x, data.batch, dim_size=len(data)))


def tensors(name):
    arrays = np.load(DATA / name)
    x, edges, y = (torch.from_numpy(arrays[key]) for key in ("x", "edge_index", "y"))
    return x.float(), edges.long(), y, arrays


def whole_graph():
    x, edges, y, _ = tensors("node/tolokers.npz")
    return Data(x, edges, y=y)


def molecules():
    x, edges, y, arrays = tensors("graph/nci1.npz")
    ptr = arrays["graph_ptr"].tolist()
    own_edges = edges.tensor_split(np.searchsorted(edges[0], ptr[1:-1]).tolist(), 1)
    members = zip(own_edges, pairwise(ptr), y.split(1), strict=True)
    return [Data(x[first:end], own - first, y=label) for own, (first, end), label in members]


def compare(layer, features, stream):
    """Median milliseconds per step, accelerated and original, taking turns on the same data."""
    torch.manual_seed(0)
    original = Model(layer, features)
    models = [accelerate(copy.deepcopy(original)), original]
    optimisers = [torch.optim.Adam(model.parameters()) for model in models]
    times = [[], []]
    for step, data in enumerate(stream):
        losses = []
        for turn in (step % 2, 1 - step % 2):
            start = time.perf_counter()
            optimisers[turn].zero_grad()
            loss = F.cross_entropy(models[turn](data), data.y)
            loss.backward()
            optimisers[turn].step()
            times[turn].append(time.perf_counter() - start)
            losses.append(loss.detach())
        if step == 0:
            torch.testing.assert_close(*losses, rtol=1e-4, atol=1e-5)
    assert not skipped(models[0])
    return [statistics.median(seconds[1:]) * 1e3 for seconds in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["tolokers", "nci1"])
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[32, 128], help="for nci1")
    options = parser.parse_args()
    torch.set_num_threads(2)

    if options.dataset == "tolokers":
        data = whole_graph()
        streams = {"Whole graph": lambda: repeat(data, 4)}
    else:
        graphs = molecules()
        data = graphs[0]
        streams = {
            f"Batches of {size}": DataLoader(graphs, size, shuffle=True, drop_last=True).__iter__
            for size in options.batch_sizes
        }
    print(table(["Layer", *(f"{name} (PyG / ours, ms)" for name in streams)], []))
    for name in options.layers:
        results = [compare(LAYERS[name], data.num_features, steps()) for steps in streams.values()]
        print(table_line([name, *(cell(*result) for result in results)]), flush=True)


if __name__ == "__main__":
    main()
