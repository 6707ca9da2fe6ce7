"""Plots accuracy against depth for one GCN, run on the whole graph and on shaDow's subgraphs.

Each starts from random weights and from identities. A deep stack of random layers loses its
gradient on any graph, so only the identities tell what smoothing alone costs.
"""

import statistics
from collections.abc import Callable
from itertools import product
from pathlib import Path

import matplotlib as mpl
import torch
import torch.nn.functional as F
from common import NodeTask, fit, make_parser, positive
from matplotlib.figure import Figure
from shadow import Batch, make_batches
from torch import Tensor, nn

import gnnkern as gk

DEPTHS, EPOCHS, WIDTH, SUBGRAPH_NODES = (2, 4, 8, 16, 32), 100, 32, 30


class DeepGCN(nn.Module):
    """GCN layers with no skip connections, so that every layer smooths."""

    def __init__(self, features: int, classes: int, depth: int, start: str) -> None:
        super().__init__()
        self.encoder = nn.Linear(features, WIDTH, bias=False)
        layers = [gk.nn.GCNConv(WIDTH, WIDTH, bias=False) for _ in range(depth)]
        if start == "identity":
            for layer in layers:
                nn.init.eye_(layer.lin.weight)
        self.gnn = gk.nn.ShadowGNN(layers)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(WIDTH, classes))

    def on_whole_graph(self, features: Tensor, graph: gk.Graph) -> Tensor:
        x = self.encoder(features)
        for layer in self.gnn.layers:
            x = self.gnn.activation(layer(x, graph))
        return self.head(x)

    def on_subgraphs(self, features: Tensor, batch: Batch) -> Tensor:
        (x,) = batch.encode(self.encoder, features)
        return self.head(self.gnn(x, batch.subgraphs[0]))


Logits = Callable[[DeepGCN, str], Tensor]  # a row for each node of a split


def train(
    task: NodeTask, logits: Logits, start: str, depth: int, epochs: int
) -> tuple[float, float]:
    model = DeepGCN(task.x.shape[1], task.classes, depth, start).to(task.graph.device)
    # Identities all get much the same gradient, so their steps add up over the depth.
    rate = 0.01 / depth if start == "identity" else 0.01
    ends = [*model.encoder.parameters(), *model.head.parameters()]
    optimiser = torch.optim.Adam(ends, 0.01, weight_decay=5e-4)
    optimiser.add_param_group({"params": model.gnn.parameters(), "lr": rate, "weight_decay": 0})

    def train_epoch() -> None:
        optimiser.zero_grad()
        F.cross_entropy(logits(model, "train"), task.y[task.nodes["train"]]).backward()
        optimiser.step()

    def evaluate(split: str) -> float:
        return task.score(logits(model, split), split)

    return fit(model, train_epoch, evaluate, epochs, validate_every=10)


def plot(curves: dict[str, dict[int, list[float]]], metric: str, path: Path) -> None:
    """Draws each model's mean over seeds, in a band from its worst seed to its best."""
    figure = Figure(figsize=(5.5, 3.3), layout="constrained")
    axes = figure.subplots()
    for name, scores in curves.items():
        depths, runs = list(scores), scores.values()
        axes.plot(depths, list(map(statistics.mean, runs)), marker="o", label=name)
        axes.fill_between(depths, list(map(min, runs)), list(map(max, runs)), alpha=0.2)
    axes.set_xscale("log", base=2)
    axes.set_xticks(depths, list(map(str, depths)))
    axes.set(xlabel="trained GCN layers", ylabel=f"test {metric}")
    axes.legend()
    with mpl.rc_context({"svg.fonttype": "none"}):  # text stays text, which keeps an SVG small
        figure.savefig(path)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--depths", type=positive, nargs="+", default=DEPTHS, help="default: 2 4 8 16 32"
    )
    parser.add_argument("--seeds", type=positive, default=3, help="runs (default: %(default)s)")
    parser.add_argument("--output", type=Path, default="depth.svg", help="default: %(default)s")
    args = parser.parse_args()
    if not args.output.parent.is_dir():
        parser.error(f"argument --output: {args.output.parent} is not a folder")

    torch.set_flush_denormal(True)  # vanishing gradients turn subnormal, which is slow on a CPU
    task = NodeTask(args.dataset, args.device)
    batches = make_batches(task, ["ppr"], SUBGRAPH_NODES, batch_size=256)

    def whole_graph(model: DeepGCN, split: str) -> Tensor:
        return model.on_whole_graph(task.x, task.graph)[task.nodes[split]]

    def subgraphs(model: DeepGCN, split: str) -> Tensor:
        return torch.cat([model.on_subgraphs(task.x, batch) for batch in batches[split]])

    def measure(name: str, logits: Logits, start: str, depth: int) -> list[float]:
        results = []
        for seed in range(args.seeds):
            torch.manual_seed(seed)
            results.append(train(task, logits, start, depth, args.epochs or EPOCHS))
        validation, test = map(statistics.mean, zip(*results, strict=True))
        print(f"{name}, {depth} layers: validation {validation:.4f}, test {test:.4f}")
        return [test for _, test in results]

    models = {"whole-graph GCN": whole_graph, "shaDow-GCN": subgraphs}
    curves = {}
    for start, model in product(("identity", "random"), models):
        name = f"{model}, {start} start"
        curves[name] = {d: measure(name, models[model], start, d) for d in sorted(set(args.depths))}
    plot(curves, task.metric, args.output)


if __name__ == "__main__":
    main()
