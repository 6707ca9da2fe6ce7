"""Attention between all the nodes of each member graph, on torch's dense kernels.

Members of similar size are padded into one `[members, size]` group. Real nodes and pairs have
slots of their own there, so moving them in and out never adds two values, nor two gradients.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnkern.graph._graph import Graph, derived

# A group's padded pairs over its real ones. Groups then shrink geometrically, so they are few.
MAX_PADDING = 1.5


class _Groups(NamedTuple):
    real: list[Tensor]  # per group, bool [members, size]
    node_slot: Tensor  # [N], into all the groups' nodes
    row_slot: Tensor  # [N], where the node's row starts among all the groups' pairs
    row_length: Tensor  # [N], the size of its member
    num_pairs: int


def count_pairs(graph: Graph) -> int:
    return _size_groups(graph).num_pairs


def padded_masks(graph: Graph, bias: Tensor | None) -> list[Tensor]:
    """Each group's `attn_mask`, from a bias `[pairs, H]`.

    Only padded keys are hidden. A padded query sees the real keys, so no softmax is empty.
    """
    groups = _size_groups(graph).real
    visible = [real[:, None, None] for real in groups]
    if bias is None:
        return visible
    shapes = [(*real.shape, real.shape[1]) for real in groups]
    return [
        block.movedim(3, 1).masked_fill(~keys, -torch.inf)
        for block, keys in zip(_pad(bias, _pair_slots(graph), shapes), visible, strict=True)
    ]


def dense_attention(graph: Graph, qkv: Tensor, masks: list[Tensor], dropout: float) -> Tensor:
    """`[N, H, D]` from queries, keys and values stacked as `[N, 3, H, D]`."""
    groups = _size_groups(graph)
    blocks = _pad(qkv, groups.node_slot, [tuple(real.shape) for real in groups.real])
    outputs = []
    for block, mask in zip(blocks, masks, strict=True):
        query, key, value = block.permute(2, 0, 3, 1, 4).unbind()
        mask = mask.to(query.dtype) if mask.is_floating_point() else mask
        out = F.scaled_dot_product_attention(query, key, value, mask, dropout)
        outputs.append(out.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).index_select(0, groups.node_slot) if outputs else qkv[:, 2]


def _pad(rows: Tensor, slots: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    counts = [torch.Size(shape).numel() for shape in shapes]
    padded = rows.new_zeros(sum(counts), *rows.shape[1:]).index_copy(0, slots, rows)
    return [part.unflatten(0, s) for part, s in zip(padded.split(counts), shapes, strict=True)]


@derived
def _size_groups(graph: Graph) -> _Groups:
    ptr = graph.ptr.cpu()
    sizes = ptr.diff()
    waiting = sizes.argsort(descending=True, stable=True)[: int(sizes.count_nonzero())]
    width = torch.zeros_like(sizes)  # of each member's group
    order, real = waiting, []
    while len(waiting):
        size = int(sizes[waiting[0]])
        pairs = sizes[waiting].square().cumsum(0)
        padded = torch.ones_like(pairs).cumsum(0) * size**2
        members, waiting = waiting.tensor_split([int((padded <= MAX_PADDING * pairs).sum())])
        width[members] = size
        real.append((torch.arange(size, device="cpu") < sizes[members, None]).to(graph.device))

    def starts(lengths: Tensor) -> Tensor:
        """Where each member begins when they are laid out in `order`."""
        return lengths.index_put((order,), lengths[order].cumsum(0) - lengths[order])

    member = torch.repeat_interleave(sizes)
    local = torch.arange(len(member), device="cpu") - ptr[member]
    node_slot = starts(width)[member] + local
    row_slot = starts(width.square())[member] + local * width[member]
    node_slot, row_slot, row_length = (
        t.to(graph.device) for t in (node_slot, row_slot, sizes[member])
    )
    return _Groups(real, node_slot, row_slot, row_length, int(sizes.square().sum()))


@derived
def _pair_slots(graph: Graph) -> Tensor:
    """Apart from the groups, because attention without a bias needs nothing quadratic."""
    _, _, row_slot, length, pairs = _size_groups(graph)
    shift = (row_slot - length.cumsum(0) + length).repeat_interleave(length, output_size=pairs)
    return shift + torch.arange(pairs, device=graph.device)
