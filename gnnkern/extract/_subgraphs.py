"""What every extractor returns."""

from __future__ import annotations

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from gnnkern.graph import Graph


@dataclass(frozen=True, eq=False, repr=False)
class Subgraphs:
    """One member graph per root or pair, each with its own copy of its nodes and its roots first.

    Attributes:
        graph: The batch. `graph.ptr` delimits the members.
        node_id: int64 `[N]`, each node's id in the parent graph.
        edge_id: int64 `[E]`, each edge's place in the parent's edge order.
        root: int64 `[G]`, or `[G, 2]` for pairs, each root's position in the batch.
        hop: int64 `[N]`, the length of the shortest path to a root inside the member, or -1.
        score: float32 `[N]`, what the extractor ranked by, or 1 if it does not rank.
    """

    graph: Graph
    node_id: Tensor
    edge_id: Tensor
    root: Tensor
    hop: Tensor
    score: Tensor

    def to(self, device: torch.device | str | int) -> Subgraphs:
        """The same subgraphs on `device`."""
        return Subgraphs(*(getattr(self, field.name).to(device) for field in fields(self)))

    def pin_memory(self) -> Subgraphs:
        """The same subgraphs in page-locked memory. `DataLoader(pin_memory=True)` calls this."""
        return Subgraphs(*(getattr(self, field.name).pin_memory() for field in fields(self)))

    def share_memory_(self) -> Subgraphs:
        """Moves the subgraphs into shared memory."""
        for field in fields(self):
            getattr(self, field.name).share_memory_()
        return self

    def __repr__(self) -> str:
        return (
            f"Subgraphs(members={len(self.root)}, num_nodes={len(self.node_id)}, "
            f"num_edges={len(self.edge_id)}, device={self.graph.device})"
        )
