"""Classifies nodes with shaDow-GNN: a deep network on a small subgraph around each node."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from common import SPLITS, NodeTask, fit, make_parser, positive, report_seeds
from torch import Tensor, nn

import gnnkern as gk
from gnnkern.extract import Subgraphs

EPOCHS, BATCH_SIZE, WIDTH = 60, 64, 32

EXTRACTORS: dict[str, Callable[[gk.Graph, Tensor, int], Subgraphs]] = {
    "ppr": lambda graph, roots, k: gk.extract.ppr(graph, roots, k),
    "khop": lambda graph, roots, _: gk.extract.khop(graph, roots, hops=2, fanout=20, seed=0),
    "katz": lambda graph, roots, k: gk.extract.katz(graph, roots, k),
    "simrank": lambda graph, roots, k: gk.extract.simrank(graph, roots, k, seed=0),
}
CPU_ONLY = ("katz", "simrank")
ENSEMBLE = ("ppr", "khop")

LAYERS: dict[str, Callable[[], nn.Module]] = {
    "gcn": lambda: gk.nn.GCNConv(WIDTH, WIDTH),
    "sage": lambda: gk.nn.SAGEConv(WIDTH, WIDTH),
    "gat": lambda: gk.nn.GATConv(WIDTH, WIDTH // 4, heads=4),
}


class Batch:
    """Some roots' subgraphs, by each extractor. They are extracted once for all epochs."""

    def __init__(self, subgraphs: list[Subgraphs], y: Tensor) -> None:
        self.subgraphs, self.y = subgraphs, y
        # A node can be in many subgraphs, but its wide features need encoding only once.
        node_ids = [each.node_id for each in subgraphs]
        self.distinct_nodes, copies = torch.cat(node_ids).unique(return_inverse=True)
        self.copies = copies.split([len(node_id) for node_id in node_ids])

    def encode(self, encoder: nn.Module, features: Tensor) -> list[Tensor]:
        """`encoder(features[node_id])` for each extractor's subgraphs."""
        x = encoder(features.index_select(0, self.distinct_nodes))
        return [x.index_select(0, copies) for copies in self.copies]


def make_batches(
    task: NodeTask, extractors: Sequence[str], k: int, batch_size: int
) -> dict[str, list[Batch]]:
    device = task.graph.device
    graph = task.graph.to("cpu") if set(extractors) & set(CPU_ONLY) else task.graph

    def batch(roots: Tensor) -> Batch:
        found = [EXTRACTORS[name](graph, roots.to(graph.device), k) for name in extractors]
        return Batch([subgraphs.to(device) for subgraphs in found], task.y[roots])

    return {split: list(map(batch, task.nodes[split].split(batch_size))) for split in SPLITS}


class Classifier(nn.Module):
    def __init__(self, features: int, classes: int, layer: str, depth: int, branches: int) -> None:
        def branch() -> nn.Module:
            layers = [LAYERS[layer]() for _ in range(depth)]
            return gk.nn.ShadowGNN(layers, pool="mean", activation=F.elu, dropout=0.2)

        super().__init__()
        self.encoder = nn.Linear(features, WIDTH)
        gnns = [branch() for _ in range(branches)]
        self.gnn = gk.nn.ShadowEnsemble(gnns, 2 * WIDTH) if branches > 1 else gnns[0]
        self.head = nn.Linear(2 * WIDTH, classes)

    def forward(self, features: Tensor, batch: Batch) -> Tensor:
        x = batch.encode(self.encoder, features)
        if len(x) > 1:
            return self.head(self.gnn(x, batch.subgraphs))
        return self.head(self.gnn(x[0], batch.subgraphs[0]))


def train(
    model: nn.Module, task: NodeTask, batches: dict[str, list[Batch]], epochs: int
) -> tuple[float, float]:
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)

    def train_epoch() -> None:
        for i in torch.randperm(len(batches["train"])).tolist():
            batch = batches["train"][i]
            optimiser.zero_grad()
            F.cross_entropy(model(task.x, batch), batch.y).backward()
            optimiser.step()

    def evaluate(split: str) -> float:
        return task.score(torch.cat([model(task.x, batch) for batch in batches[split]]), split)

    return fit(model, train_epoch, evaluate, epochs, validate_every=5)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--extractor",
        choices=[*EXTRACTORS, "ensemble"],
        default="ppr",
        help=f"default: ppr; the ensemble is of {' and '.join(ENSEMBLE)}",
    )
    parser.add_argument(
        "--k", type=positive, default=100, help="nodes per subgraph, except khop's (default: 100)"
    )
    parser.add_argument("--model", choices=LAYERS, default="gcn", help="default: %(default)s")
    parser.add_argument("--depth", type=positive, default=5, help="layers (default: %(default)s)")
    parser.add_argument("--seeds", type=positive, default=3, help="runs (default: %(default)s)")
    args = parser.parse_args()

    task = NodeTask(args.dataset, args.device)
    extractors = ENSEMBLE if args.extractor == "ensemble" else (args.extractor,)
    batches = make_batches(task, extractors, args.k, BATCH_SIZE)

    def run() -> tuple[float, float]:
        model = Classifier(task.x.shape[1], task.classes, args.model, args.depth, len(extractors))
        return train(model.to(args.device), task, batches, args.epochs or EPOCHS)

    report_seeds(run, args.seeds, task.metric)


if __name__ == "__main__":
    main()
