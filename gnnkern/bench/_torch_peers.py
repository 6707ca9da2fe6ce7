"""The numeric ops in plain torch, written for speed. Each takes a `Csr` first."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnkern.bench._case import FORWARD_ONLY, Pass, Peer
from gnnkern.bench._workload import Csr

NEGATIVE_SLOPE = 0.2


def _either_index(name: str, function: Callable[..., Tensor], **options: Any) -> list[Peer]:
    return [Peer(name, function, dtype, **options) for dtype in (torch.int32, torch.int64)]


def _bag(csr: Csr, x: Tensor, weight: Tensor | None = None, *, mode: str = "sum") -> Tensor:
    return F.embedding_bag(
        csr.col, x, csr.ptr, mode=mode, per_sample_weights=weight, include_last_offset=True
    )


def _sparse_mm(csr: Csr, x: Tensor, matrix: Tensor | None = None, *, reduce: str) -> Tensor:
    return torch.sparse.mm(csr.ones if matrix is None else matrix, x, reduce)


def _csr_product(csr: Csr, x: Tensor, matrix: Tensor | None = None) -> Tensor:
    return (csr.ones if matrix is None else matrix) @ x


def _scatter(csr: Csr, x: Tensor, reduce: str = "sum") -> Tensor:
    """Reduce one row of `x` per entry. An expanded index takes torch's threaded path."""
    index = csr.row.view(-1, *[1] * (x.dim() - 1)).expand_as(x)
    out = x.new_zeros(csr.num_rows, *x.shape[1:])
    if reduce == "sum":
        return out.scatter_add_(0, index, x)
    return out.scatter_reduce_(0, index, x, reduce, include_self=False)


def _at_cols(csr: Csr, x: Tensor) -> Tensor:
    return x.index_select(0, csr.col)


def _at_rows(csr: Csr, x: Tensor) -> Tensor:
    return x.index_select(0, csr.row)


def _gathered_max(csr: Csr, x: Tensor) -> Tensor:
    return _scatter(csr, _at_cols(csr, x), "amax")


def _sampled_dot(csr: Csr, query: Tensor, key: Tensor) -> Tensor:
    return torch.sparse.sampled_addmm(csr.ones, query, key.T, beta=0).values()


def _softmax(csr: Csr, scores: Tensor) -> Tensor:
    exp = (scores - _at_rows(csr, _scatter(csr, scores.detach(), "amax"))).exp_()
    return exp / _at_rows(csr, _scatter(csr, exp))


def _attend(csr: Csr, scores: Tensor, messages: Tensor) -> Tensor:
    return _scatter(csr, _softmax(csr, scores).unsqueeze(-1) * messages)


def _attend_by_head(csr: Csr, scores: Tensor, value: Tensor) -> Tensor:
    weights = _softmax(csr, scores).T.contiguous()
    values = value.transpose(0, 1).contiguous()
    return torch.stack([_bag(csr, *head) for head in zip(values, weights, strict=True)], dim=1)


def _gat_scores(csr: Csr, score_src: Tensor, score_dst: Tensor) -> Tensor:
    return F.leaky_relu(_at_cols(csr, score_src) + _at_rows(csr, score_dst), NEGATIVE_SLOPE)


Attend = Callable[[Csr, Tensor, Tensor], Tensor]


def gat(attend: Attend, csr: Csr, score_src: Tensor, score_dst: Tensor, value: Tensor) -> Tensor:
    return attend(csr, _gat_scores(csr, score_src, score_dst), _at_cols(csr, value))


def gatv2(attend: Attend, csr: Csr, x_src: Tensor, x_dst: Tensor, att: Tensor) -> Tensor:
    messages = _at_cols(csr, x_src)
    hidden = F.leaky_relu(messages + _at_rows(csr, x_dst), NEGATIVE_SLOPE)
    return attend(csr, (hidden * att).sum(-1), messages)


def dot(attend: Attend, csr: Csr, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    scores = (_at_rows(csr, query) * _at_cols(csr, key)).sum(-1) * query.size(-1) ** -0.5
    return attend(csr, scores, _at_cols(csr, value))


def _gat_by_head(csr: Csr, score_src: Tensor, score_dst: Tensor, value: Tensor) -> Tensor:
    return _attend_by_head(csr, _gat_scores(csr, score_src, score_dst), value)


def _gatv2_by_head(csr: Csr, x_src: Tensor, x_dst: Tensor, att: Tensor) -> Tensor:
    hidden = F.leaky_relu_(_at_cols(csr, x_src).add_(_at_rows(csr, x_dst)), NEGATIVE_SLOPE)
    scores = hidden.flatten(1) @ torch.block_diag(*att).T
    return _attend_by_head(csr, scores, x_src)


def _dot_by_head(csr: Csr, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    queries = (query * query.size(-1) ** -0.5).transpose(0, 1).contiguous()
    keys = key.transpose(0, 1).contiguous()
    scores = [_sampled_dot(csr, *head) for head in zip(queries, keys, strict=True)]
    return _attend_by_head(csr, torch.stack(scores, dim=1), value)


def _reductions(reduce: str) -> list[Peer]:
    function = partial(_sparse_mm, reduce=reduce)
    return _either_index("sparse.mm", function, takes_matrix=True, devices=["cpu"])


def _attentions(
    gathered: Callable[..., Tensor], by_head: Callable[..., Tensor], messages: int = 0
) -> list[Peer]:
    # Gathering whole messages only competes once embedding_bag's backward has to sort per head.
    return [
        Peer("bag per head", by_head, messages=messages),
        Peer("gather+scatter", partial(gathered, _attend), passes=[Pass.BACKWARD], messages=8),
    ]


_BAG_SUM = _either_index("embedding_bag", _bag)

# `matrix @ x` would form the matrix's gradient densely, so it only runs forward.
SUM = [
    *_BAG_SUM,
    *_reductions("sum"),
    *_either_index("CSR product", _csr_product, takes_matrix=True, passes=FORWARD_ONLY),
]
_CSR_WITHOUT_WEIGHTS = _either_index("CSR product", _csr_product, passes=[Pass.BACKWARD])
UNWEIGHTED_SUM = [*SUM, *_CSR_WITHOUT_WEIGHTS]
MEAN = [*_either_index("embedding_bag", partial(_bag, mode="mean")), *_reductions("mean")]
# torch.sparse.mm takes a reduction only on the CPU, where scatter_reduce is no match for it.
MAX = [*_reductions("amax"), Peer("gather+scatter", _gathered_max, devices=["cuda"], messages=6)]
SEGMENT_SUM = [*_BAG_SUM, Peer("scatter_add", _scatter)]
_scatter_max = partial(_scatter, reduce="amax")
SEGMENT_MAX = [
    *_reductions("amax"),
    Peer("scatter_reduce", _scatter_max, passes=FORWARD_ONLY),
    Peer("scatter_reduce", _scatter_max, passes=[Pass.BACKWARD], devices=["cuda"], messages=4),
]
GATHER = [Peer("index_select", _at_cols), *_BAG_SUM]
SDDMM = _either_index("sampled_addmm", _sampled_dot)
SOFTMAX = [Peer("gather+scatter", _softmax)]
GAT = _attentions(gat, _gat_by_head)
GATV2 = _attentions(gatv2, _gatv2_by_head, messages=4)
DOT = _attentions(dot, _dot_by_head)
