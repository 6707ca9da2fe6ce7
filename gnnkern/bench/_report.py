"""The text that the command prints. Columns are fixed so that rows can appear as they finish."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

import torch

import gnnkern as gk
from gnnkern.bench._case import Spec
from gnnkern.bench._timing import Result
from gnnkern.bench._workload import Workload

_COLUMNS = "{:<16}{:>9}  {:<8}{:>10}{:>10}{:>9}  {}"


def facts(info: Mapping[str, object]) -> str:
    width = max(map(len, info))
    return "\n".join(f"{key:<{width}}  {_readable(value)}" for key, value in info.items())


def setting(device: torch.device) -> str:
    if device.type == "cuda":
        return f"float32, {torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    info = gk.info()
    return f"float32, {info['isa']}, threads: {info['threads']}, torch {torch.__version__}"


def heading(workload: Workload) -> str:
    titles = ("kernel", "shape", "pass", "ours ms", "torch ms", "speed-up", "best torch way")
    return (
        f"{workload.name}: {workload.num_nodes:,} nodes, {workload.num_edges:,} edges, "
        f"largest in-degree {int(workload.adjacency.counts.max()):,}\n"
        f"{setting(workload.device)}\n\n{_COLUMNS.format(*titles)}"
    )


def row(spec: Spec, result: Result) -> str:
    best = min(result.peers, key=result.peers.__getitem__)
    times = (f"{seconds * 1e3:.3f}" for seconds in (result.ours, result.peers[best]))
    speedup = f"{result.peers[best] / result.ours:.2f}x"
    return _COLUMNS.format(spec.op, spec.size, spec.pass_.value, *times, speedup, best)


def summary(results: Sequence[Result]) -> str:
    speedups = [min(result.peers.values()) / result.ours for result in results]
    return (
        f"\nEvery result verified. Speed-up {geometric_mean(speedups):.2f}x in geometric mean; "
        f"slower than torch in {sum(speedup < 1 for speedup in speedups)} of {len(speedups)}."
    )


def _readable(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)
