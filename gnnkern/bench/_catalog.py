"""Every kernel that is raced, with its plain-torch peers."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

import gnnkern as gk
from gnnkern.bench import _extraction
from gnnkern.bench import _torch_peers as peers
from gnnkern.bench._case import FORWARD_ONLY, Kernel, Pass, Peer, Shape, Spec
from gnnkern.bench._numeric import NumericKernel
from gnnkern.bench._workload import Csr, Workload

DEFAULT_WIDTHS = (64,)
DEFAULT_HEADS = ((8, 8),)


def _on_graph(op: Callable[..., Tensor], **options: str) -> Callable[..., Tensor]:
    return lambda workload, *inputs: op(workload.graph, *inputs, **options)


def _on_segments(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda workload, x: op(x, workload.adjacency.ptr)


def _gather(signature: str, op: Callable[..., Tensor], ends: Callable[..., Csr]) -> NumericKernel:
    return NumericKernel(signature, _on_graph(op), peers.GATHER, ends, FORWARD_ONLY)


def _segment(op: Callable[..., Tensor], ways: Sequence[Peer]) -> NumericKernel:
    return NumericKernel("RF->TF", _on_segments(op), ways, Workload.segments, FORWARD_ONLY)


_spmm = partial(_on_graph, gk.spmm)

# The gradient of a gather is an edge reduction, and that of a segment or edge sum is a gather,
# so their backward passes would repeat other rows.
KERNELS: dict[str, Kernel] = {
    "spmm_sum": NumericKernel("SF->TF", _spmm(), peers.UNWEIGHTED_SUM),
    "spmm_weighted": NumericKernel("SF,E->TF", _spmm(), peers.SUM),
    "spmm_mean": NumericKernel("SF->TF", _spmm(reduce="mean"), peers.MEAN),
    "spmm_max": NumericKernel("SF->TF", _spmm(reduce="max"), peers.MAX, selects=True),
    "sddmm": NumericKernel("TF,SF->E", _on_graph(gk.sddmm), peers.SDDMM),
    "edge_softmax": NumericKernel("EH->EH", _on_graph(gk.edge_softmax), peers.SOFTMAX),
    "gather_src": _gather("SF->RF", gk.gather_src, Workload.sources),
    "gather_dst": _gather("TF->RF", gk.gather_dst, Workload.destinations),
    "edge_reduce": NumericKernel(
        "RF->TF", _on_graph(gk.edge_reduce), peers.SUM, Workload.incidence, FORWARD_ONLY
    ),
    "segment_sum": _segment(gk.segment_sum, peers.SEGMENT_SUM),
    "segment_mean": _segment(gk.segment_mean, peers.MEAN),
    "segment_max": NumericKernel(
        "RF->TF", _on_segments(gk.segment_max), peers.SEGMENT_MAX, Workload.segments, selects=True
    ),
    "segment_softmax": NumericKernel("RH->RH", _on_segments(gk.segment_softmax), peers.SOFTMAX),
    "gat_attention": NumericKernel("SH,TH,SHD->THD", _on_graph(gk.gat_attention), peers.GAT),
    "gatv2_attention": NumericKernel("SHD,THD,HD->THD", _on_graph(gk.gatv2_attention), peers.GATV2),
    "dot_attention": NumericKernel("THD,SHD,SHD->THD", _on_graph(gk.dot_attention), peers.DOT),
    "khop": _extraction.KHOP,
    "ppr": _extraction.PPR,
    "induced": _extraction.INDUCED,
}


def specs(
    ops: Iterable[str] = KERNELS,
    widths: Sequence[int] = DEFAULT_WIDTHS,
    heads: Sequence[Shape] = DEFAULT_HEADS,
    dtypes: Sequence[torch.dtype] = (torch.float32,),
    passes: Sequence[Pass] | None = None,
) -> list[Spec]:
    """Each of `ops` at each of its shapes, dtypes and passes."""
    return [
        Spec(op, KERNELS[op], shape, pass_, dtype)
        for op in ops
        for shape in KERNELS[op].shapes(widths, heads)
        for dtype in (dtypes if isinstance(KERNELS[op], NumericKernel) else [torch.float32])
        for pass_ in passes or KERNELS[op].passes
    ]
