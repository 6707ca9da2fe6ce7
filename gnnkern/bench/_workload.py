"""The graph under test, with the structures that each side gets ready-made."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

import gnnkern as gk


@dataclass(frozen=True, eq=False)
class Csr:
    """A sparse pattern as plain torch wants it. Entry `i` lies at `(row[i], col[i])`."""

    ptr: Tensor
    row: Tensor
    col: Tensor
    num_cols: int
    value_dtype: torch.dtype = torch.float32

    @property
    def num_rows(self) -> int:
        return len(self.ptr) - 1

    @property
    def device(self) -> torch.device:
        return self.ptr.device

    @cached_property
    def counts(self) -> Tensor:
        return self.ptr.diff()

    @cached_property
    def ones(self) -> Tensor:
        return self.matrix(torch.ones(len(self.col), dtype=self.value_dtype, device=self.device))

    def matrix(self, values: Tensor) -> Tensor:
        size = (self.num_rows, self.num_cols)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
            return torch.sparse_csr_tensor(self.ptr, self.col, values, size, device=self.device)

    def indexed_by(self, dtype: torch.dtype) -> Csr:
        return replace(self, ptr=self.ptr.to(dtype), row=self.row.to(dtype), col=self.col.to(dtype))


class Workload:
    """One graph: a `Graph` over the edges as they came, and sorted patterns for the peers."""

    def __init__(
        self, name: str, edge_index: Tensor, num_nodes: int | tuple[int, int] | None = None
    ) -> None:
        self.name = name
        self.device = edge_index.device
        self.graph = gk.Graph.from_edge_index(edge_index, num_nodes)
        self.num_src: int = self.graph.num_src
        self.num_dst: int = self.graph.num_dst
        self.num_edges: int = self.graph.num_edges
        self.src, self.dst = edge_index.long()
        # Derived in torch rather than from the Graph, so that the peers also check its builder.
        self.order = (self.dst * self.num_src + self.src).argsort(stable=True)
        row = self.dst[self.order]
        ptr = torch.searchsorted(row, torch.arange(self.num_dst + 1, device=self.device))
        self.adjacency = Csr(ptr, row, self.src[self.order], self.num_src)

    @property
    def num_nodes(self) -> int:
        return self.graph.num_nodes

    @classmethod
    def of(cls, name: str, graph: gk.Graph, device: torch.device | str) -> Workload:
        return cls(name, graph.edge_index.to(device), (graph.num_src, graph.num_dst))

    @classmethod
    def load(cls, path: Path, device: torch.device | str = "cpu") -> Workload:
        return cls.of(path.stem, gk.read_graph(path), device)

    @classmethod
    def generate(
        cls,
        num_nodes: int = 12_000,
        mean_degree: int = 10,
        skew: float = 2 / 3,
        device: torch.device | str = "cpu",
    ) -> Workload:
        """An undirected Chung-Lu graph whose degrees follow a power law of exponent 1 + 1 / skew.

        Without skew all nodes are alike.
        """
        generator = torch.Generator(device).manual_seed(0)
        popularity = (torch.randperm(num_nodes, generator=generator, device=device) + 1.0) ** -skew
        ends = torch.multinomial(popularity, num_nodes * mean_degree, True, generator=generator)
        src, dst = ends, ends.roll(len(ends) // 2)
        pairs = (src * num_nodes + dst)[src != dst].unique()
        return cls("generated", torch.stack([pairs // num_nodes, pairs % num_nodes]), num_nodes)

    # Segment reductions, edge reductions and gathers are products with these patterns,
    # so one set of peers serves them all.

    def segments(self) -> Csr:
        """Consecutive runs of rows, as long as the nodes' in-degrees."""
        rows = torch.arange(self.num_edges, device=self.device)
        return replace(self.adjacency, col=rows, num_cols=self.num_edges)

    def incidence(self) -> Csr:
        """Each destination's edges, by their position in the file."""
        return replace(self.adjacency, col=self.order, num_cols=self.num_edges)

    def sources(self) -> Csr:
        return self._selection(self.src, self.num_src)

    def destinations(self) -> Csr:
        return self._selection(self.dst, self.num_dst)

    def _selection(self, nodes: Tensor, num_nodes: int) -> Csr:
        """One row for each of `nodes`, with that node as its only entry."""
        ptr = torch.arange(len(nodes) + 1, device=self.device)
        return Csr(ptr, ptr[:-1], nodes, num_nodes)
