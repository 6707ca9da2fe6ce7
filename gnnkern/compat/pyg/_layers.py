"""PyG's layers on the kernels. Each has the name and the signature of the one it replaces."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gnnkern import nn
from gnnkern.compat.pyg._message_passing import Layer, has_hooks
from gnnkern.nn._attention import Attended
from gnnkern.nn._conv import REDUCTIONS, Features, Size, along_nodes
from gnnkern.ops._aggregate import spmm
from gnnkern.ops._op import is_recorded


def _refuse_promotion(x: Tensor, edge_weight: Tensor | None) -> None:
    if edge_weight is not None and edge_weight.dtype == torch.float64 != x.dtype:
        raise TypeError("edge_weight is more precise than x")


class GCNConv(Layer, pyg.GCNConv):
    _counterpart = nn.GCNConv
    _cached_edge_index: tuple[Tensor, Tensor] | None

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return self._dispatch(x, edge_index, edge_weight)

    def _on_kernels(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> Tensor:
        if not isinstance(x, Tensor):
            raise TypeError("x is not one tensor")
        twin = self._twin(cached=False, _pinned=None)
        # The cache stays PyG's, which a later fallback reads and `reset_parameters` clears.
        if self.normalize and self.cached and self._cached_edge_index is None:
            options = self.improved, self.add_self_loops, self.flow, x.dtype
            num_nodes = self._graph(x, edge_index).num_nodes
            self._cached_edge_index = gcn_norm(edge_index, edge_weight, num_nodes, *options)
        if self.normalize and self._cached_edge_index is not None and torch.is_tensor(edge_index):
            edge_index, edge_weight = self._cached_edge_index
            twin.normalize = twin.add_self_loops = False
        _refuse_promotion(x, edge_weight)
        return twin.forward(x, self._graph(x, edge_index), edge_weight)


class _Aggregating(Layer):
    """Layers whose messages are the sources' features, so that one SpMM replaces `propagate`."""

    def _neighbours(
        self, x: Features, edge_index: Tensor, size: Size, weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """What each destination receives, and its own features."""
        graph = self._graph(x, edge_index, size)
        if size is not None:
            self._twin()._check_counts("size", size, graph)
        x_src, x_dst = (x, x) if isinstance(x, Tensor) else x
        return along_nodes(spmm, graph, x_src, weight=weight, reduce=self._reduce), x_dst


def _add_root(out: Tensor, lin: Any, x: Tensor | None) -> Tensor:
    """`out + lin(x)`, in one product where nobody can tell the difference."""
    if x is None:
        return out
    plain = type(lin) is pyg.Linear and lin.bias is None and not has_hooks(lin)
    if plain and x.dim() == out.dim() == 2:
        return torch.addmm(out, x, lin.weight.t())
    return out + lin(x)


class SAGEConv(_Aggregating, pyg.SAGEConv):
    lin: pyg.Linear
    lin_l: pyg.Linear

    def forward(self, x: Features, edge_index: Tensor, size: Size = None) -> Tensor:
        return self._dispatch(x, edge_index, size)

    def _on_kernels(self, x: Features, edge_index: Tensor, size: Size) -> Tensor:
        if self.project:
            x_src, x_dst = (x, x) if isinstance(x, Tensor) else x
            x = self.lin(x_src).relu(), x_dst
        neighbours, x_dst = self._neighbours(x, edge_index, size)
        out = self.lin_l(neighbours)
        out = _add_root(out, self.lin_r, x_dst) if self.root_weight else out
        return F.normalize(out, dim=-1) if self.normalize else out


class GraphConv(_Aggregating, pyg.GraphConv):
    lin_rel: pyg.Linear

    def forward(
        self, x: Features, edge_index: Tensor, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        return self._dispatch(x, edge_index, edge_weight, size)

    def _on_kernels(
        self, x: Features, edge_index: Tensor, edge_weight: Tensor | None, size: Size
    ) -> Tensor:
        weight = None if edge_weight is None else edge_weight.flatten()
        neighbours, x_dst = self._neighbours(x, edge_index, size, weight)
        return _add_root(self.lin_rel(neighbours), self.lin_root, x_dst)


class GINConv(_Aggregating, pyg.GINConv):
    nn: Callable[[Tensor], Tensor]
    eps: Tensor

    def forward(self, x: Features, edge_index: Tensor, size: Size = None) -> Tensor:
        return self._dispatch(x, edge_index, size)

    def _on_kernels(self, x: Features, edge_index: Tensor, size: Size) -> Tensor:
        out, x_dst = self._neighbours(x, edge_index, size)
        if x_dst is None:
            return self.nn(out)
        eps = self.eps
        if eps.is_cpu and eps.dtype == out.dtype and not is_recorded(eps):
            return self.nn(out.add(x_dst, alpha=1 + eps.item()))  # spares a product each way
        return self.nn(out.addcmul(x_dst, 1 + eps))


class _Attention(Layer):
    def _attend(
        self, x: Features, edge_index: Tensor, edge_attr: Tensor | None, wanted: Any, **size: Size
    ) -> Attended:
        graph = self._graph(x, edge_index, **size)
        result = self._twin().forward(x, graph, edge_attr, return_attention_weights=wanted, **size)
        if wanted and self._reversed:
            out, (edges, weights) = result
            return out, (edges.flip(0), weights)
        return result


class _AdditiveAttention(_Attention):
    def _obstacle(self) -> str | None:
        # gnnkern calls these two in another order, or on other inputs. A lazy size is a hook too.
        for name in ("res", "lin_edge"):
            if (child := self._modules.get(name)) is not None and has_hooks(child):
                return f"hooks on {name}, or its size is still unknown"
        return super()._obstacle()

    def _check_fill(self, edge_attr: Tensor | None) -> None:
        if edge_attr is None or not self.add_self_loops:
            return
        fill: Any = self.fill_value
        # PyG reduces by the second row of `edge_index`, whatever the flow.
        if fill is None or (isinstance(fill, str) and (fill not in REDUCTIONS or self._reversed)):
            raise ValueError(f"fill_value={fill!r} with flow={self.flow!r}")


class GATConv(_AdditiveAttention, pyg.GATConv):
    _counterpart = nn.GATConv

    def forward(
        self,
        x: Features,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        return self._dispatch(x, edge_index, edge_attr, size, return_attention_weights)

    def _on_kernels(
        self, x: Features, edges: Tensor, edge_attr: Tensor | None, size: Size, wanted: bool | None
    ) -> Attended:
        self._check_fill(edge_attr)
        return self._attend(x, edges, edge_attr, wanted, size=size)


class GATv2Conv(_AdditiveAttention, pyg.GATv2Conv):
    _counterpart = nn.GATv2Conv

    def forward(
        self,
        x: Features,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        return self._dispatch(x, edge_index, edge_attr, return_attention_weights)

    def _on_kernels(
        self, x: Features, edges: Tensor, edge_attr: Tensor | None, wanted: bool | None
    ) -> Attended:
        self._check_fill(edge_attr)
        return self._attend(x, edges, edge_attr, wanted)


class TransformerConv(_Attention, pyg.TransformerConv):
    _counterpart = nn.TransformerConv

    def forward(
        self,
        x: Features,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        return self._dispatch(x, edge_index, edge_attr, return_attention_weights)

    def _on_kernels(
        self, x: Features, edges: Tensor, edge_attr: Tensor | None, wanted: bool | None
    ) -> Attended:
        # PyG returns this layer's weights for False as well.
        return self._attend(x, edges, edge_attr, isinstance(wanted, bool))


LAYERS = (GCNConv, SAGEConv, GraphConv, GINConv, GATConv, GATv2Conv, TransformerConv)
