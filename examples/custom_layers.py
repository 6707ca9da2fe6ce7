"""Two of PyTorch Geometric's layers, each as one fused message function. Needs Numba and PyG.

Running this loads PyG's weights into them, and compares outputs and gradients.
"""

import copy

import torch
from torch import Tensor, nn

import gnnkern as gk


def gated(k: Tensor, q: Tensor, v: Tensor) -> Tensor:
    return torch.sigmoid(k + q) * v


class ResGatedGraphConv(nn.Module):
    """Bresson and Laurent 2017."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin_key = nn.Linear(in_channels, out_channels)
        self.lin_query = nn.Linear(in_channels, out_channels)
        self.lin_value = nn.Linear(in_channels, out_channels)
        self.lin_skip = nn.Linear(in_channels, out_channels, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor, graph: gk.Graph) -> Tensor:
        sources = {"q": self.lin_query(x), "v": self.lin_value(x)}
        received = gk.custom.aggregate(graph, gated, dst={"k": self.lin_key(x)}, src=sources)
        return received + self.lin_skip(x) + self.bias


class GINEConv(nn.Module):
    """Hu et al. 2020."""

    eps: Tensor

    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.nn = mlp
        self.register_buffer("eps", torch.zeros(1))

    def forward(self, x: Tensor, graph: gk.Graph, edge_attr: Tensor) -> Tensor:
        received = gk.custom.aggregate(
            graph, lambda x, e: torch.relu(x + e), src={"x": x}, edge={"e": edge_attr}
        )
        return self.nn((1 + self.eps) * x + received)


def compare(
    ours: nn.Module, theirs: nn.Module, edge_index: Tensor, x: Tensor, *rest: Tensor
) -> None:
    ours.load_state_dict(theirs.state_dict())
    results = []
    for layer, graph in (ours, gk.Graph.from_edge_index(edge_index, len(x))), (theirs, edge_index):
        out = layer(x, graph, *rest)
        weights = [weight for _, weight in sorted(layer.named_parameters())]
        results.append([out, *torch.autograd.grad(out.square().mean(), [x, *rest, *weights])])
    torch.testing.assert_close(*results)
    print(f"{type(ours).__name__}: the output and {len(results[0]) - 1} gradients match PyG's")


def main() -> None:
    from torch_geometric import nn as pyg

    torch.manual_seed(0)
    edge_index = torch.randint(200, (2, 1000))
    x, edge_attr = (torch.randn(rows, 24, requires_grad=True) for rows in (200, 1000))
    compare(ResGatedGraphConv(24, 40), pyg.ResGatedGraphConv(24, 40), edge_index, x)
    mlp = nn.Sequential(nn.Linear(24, 40), nn.ReLU(), nn.Linear(40, 40))
    compare(GINEConv(copy.deepcopy(mlp)), pyg.GINEConv(mlp), edge_index, x, edge_attr)


if __name__ == "__main__":
    main()
