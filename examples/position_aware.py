"""Tells whether two nodes share a community, from structure alone, with P-GNN and with GIN.

Where communities look alike, only a model that knows where a node is can tell them apart.
"""

import functools

import common
import torch
from torch import Tensor, nn

import gnnkern as gk

WIDTH = 32
DRAWN_PAIRS = 200_000


def generate_caves(caves: int = 12, size: int = 12) -> common.Dataset:
    """Cliques, each with an edge to the next around a ring: all look exactly alike."""
    num_nodes = caves * size
    first = size * torch.arange(caves)
    cliques = torch.triu_indices(size, size, 1)[:, None] + first[:, None]
    edges = torch.cat([cliques.flatten(1), torch.stack([first, (first - 1) % num_nodes])], 1)
    return {
        "edge_index": torch.cat([edges, edges.flip(0)], 1),
        "num_nodes": torch.tensor(num_nodes),
        "y": torch.arange(num_nodes) // size,
    }


def split_pairs(y: Tensor) -> dict[str, Tensor]:
    """Distinct unordered pairs `[2, P]`, as many inside communities as across, split 80:10:10."""
    pairs = torch.randint(len(y), (2, DRAWN_PAIRS), device=y.device).sort(0).values
    keys = (pairs[0] * len(y) + pairs[1])[pairs[0] != pairs[1]].unique()
    keys = keys[torch.randperm(len(keys))]
    same = y[keys // len(y)] == y[keys % len(y)]
    count = min(int(same.sum()), int((~same).sum()))
    if count < 10:
        raise SystemExit("the graph needs at least 10 pairs inside communities and 10 across")
    balanced = torch.stack([keys[same][:count], keys[~same][:count]])
    parts = balanced.tensor_split([count * 8 // 10, count * 9 // 10], 1)
    return {
        split: torch.stack([part // len(y), part % len(y)]).flatten(1)
        for split, part in zip(common.SPLITS, parts, strict=True)
    }


class Positions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pgnn = gk.nn.PGNN(1, WIDTH, copies=2)

    def forward(self, x: Tensor, graph: gk.Graph) -> Tensor:
        return self.pgnn(x, graph)[0]


class GIN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            gk.nn.GINConv(
                nn.Sequential(
                    nn.Linear(width, WIDTH),
                    nn.BatchNorm1d(WIDTH, track_running_stats=False),
                    nn.ReLU(),
                    nn.Linear(WIDTH, WIDTH),
                )
            )
            for width in (1, WIDTH, WIDTH)
        )

    def forward(self, x: Tensor, graph: gk.Graph) -> Tensor:
        for conv in self.convs:
            x = conv(x, graph)
        return x


class PairScorer(nn.Module):
    """A logit that falls with the distance between two embeddings, whatever their axes' order."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.threshold = nn.Parameter(torch.ones(()))

    def forward(self, graph: gk.Graph, pairs: Tensor) -> Tensor:
        z = self.encoder(torch.ones(graph.num_nodes, 1, device=graph.device), graph)
        first, second = (z.index_select(0, nodes) for nodes in pairs)
        return self.threshold - (first - second).square().sum(1)


def run(encoder: type[nn.Module], graph: gk.Graph, y: Tensor, epochs: int) -> tuple[float, float]:
    pairs = split_pairs(y)
    same = {split: (y[u] == y[v]).float() for split, (u, v) in pairs.items()}
    model = PairScorer(encoder()).to(graph.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def train_epoch() -> None:
        optimizer.zero_grad()
        logits = model(graph, pairs["train"])
        nn.functional.binary_cross_entropy_with_logits(logits, same["train"]).backward()
        optimizer.step()

    def evaluate(split: str) -> float:
        return common.roc_auc(model(graph, pairs[split]), same[split])

    return common.fit(model, train_epoch, evaluate, epochs, validate_every=10)


def main() -> None:
    models = {"gin": GIN, "pgnn": Positions}
    parser = common.make_parser(__doc__)
    parser.add_argument("--model", choices=models, help="train only this one (default: both)")
    parser.add_argument("--seeds", type=common.positive, default=3)
    args = parser.parse_args()

    data = generate_caves() if args.dataset is None else common.load(args.dataset, ("y",))
    graph = gk.Graph.from_edge_index(data["edge_index"].to(args.device), int(data["num_nodes"]))
    y = data["y"].to(args.device)
    if len(y) != graph.num_nodes:
        raise SystemExit(f"{args.dataset} has {len(y)} labels, but one per node is needed")
    for name in [args.model] if args.model else models:
        print(name)
        train = functools.partial(run, models[name], graph, y, args.epochs or 100)
        common.report_seeds(train, args.seeds, "ROC AUC")


if __name__ == "__main__":
    main()
