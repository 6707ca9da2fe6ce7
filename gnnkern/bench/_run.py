"""A whole run: check the choices, then measure the machine, the graph and each case."""

import os
import sys
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

import gnnkern as gk
from gnnkern import _checks
from gnnkern.bench import _machine, _measure, _peers, _table
from gnnkern.bench._case import Pass, Spec
from gnnkern.bench._catalog import DEFAULT_HEADS, DEFAULT_WIDTHS, KERNELS, specs
from gnnkern.bench._numeric import NumericKernel
from gnnkern.bench._peers import FAMILIES, SLOW_TO_START, Contender
from gnnkern.bench._report import FORMAT, VERSION, Report
from gnnkern.bench._workload import Workload

PASSES = {"forward": Pass.FORWARD, "backward": Pass.BACKWARD}
SECONDS = 0.1
_OP = "bench"
_LARGEST = 2**31 - 1
_BYTES_PER_NODE, _BYTES_PER_EDGE = 64, 96  # of the patterns and graphs that a run builds


def run(
    graph: gk.Graph | str | os.PathLike[str] | None = None,
    *,
    name: str | None = None,
    ops: Sequence[str] | None = None,
    widths: Sequence[int] = DEFAULT_WIDTHS,
    heads: Sequence[tuple[int, int]] = DEFAULT_HEADS,
    dtypes: Sequence[torch.dtype] = (torch.float32,),
    passes: Sequence[str] | None = None,
    peers: Sequence[str] | None = None,
    contenders: Sequence[Contender] = (),
    device: torch.device | str | None = None,
    threads: int | None = None,
    seconds: float = SECONDS,
    show: str | None = "fastest",
) -> Report:
    """Checks and times gnnkern's kernels beside their peers, on a graph, a file or a generated one.

    The choices are those of `gnnkern bench`. `ops` defaults to those of the `contenders`, or
    else to all. `show` prints the table as it grows, with the "fastest" peer or "all", or is None.
    Raises `WrongResultError` if one of gnnkern's results is wrong.
    """
    _check_contenders(contenders)
    if ops is None:
        ops = [contender.op for contender in contenders] or list(KERNELS)
    cases = specs(
        _chosen("ops", ops, KERNELS),
        [_checks.count(_OP, "widths", width, 1, _LARGEST) for width in widths],
        [_head_shape(shape) for shape in heads],
        _chosen("dtypes", dtypes, _checks.FLOATS),
        None if passes is None else [PASSES[each] for each in _chosen("passes", passes, PASSES)],
    )
    _chosen("show", [show], ["fastest", "all", None])
    if not 0 <= seconds < float("inf"):
        raise ValueError(f"{_OP}: expected seconds to be finite and at least 0, got {seconds}")
    if device is None:
        device = graph.device if isinstance(graph, gk.Graph) else "cpu"
    device = torch.device(*_chosen("device", [str(device)], devices()))
    families, left_out = _families(peers, device)
    before = torch.get_num_threads()
    threads = before if threads is None else _checks.count(_OP, "threads", threads, 1, _LARGEST)
    torch.set_num_threads(threads)
    try:
        with torch.enable_grad():
            workload = _workload(graph, name, device)
            data = _setting(workload, seconds) | {"peers": families, "left_out": left_out}
            data["contenders"] = sorted({contender.name for contender in contenders})
            _fill(data, cases, workload, contenders, show)
    finally:
        torch.set_num_threads(before)
    return Report(data)


def devices() -> list[str]:
    """Those that torch sees and gnnkern was built for."""
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count())] if gk.info()["cuda"] else []
    return ["cpu", "cuda", *gpus] if gpus else ["cpu"]


def _setting(workload: Workload, seconds: float) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "date": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        **_machine.describe(workload.device),
        "device": str(workload.device),
        "threads": torch.get_num_threads(),
        "seconds": seconds,
        "ceiling": _machine.bandwidth(workload.device),
        "graph": _measure.graph_record(workload, seconds),
        "cases": [],
    }


def _fill(
    data: dict[str, Any],
    cases: Sequence[Spec],
    workload: Workload,
    contenders: Sequence[Contender],
    show: str | None,
) -> None:
    def say(text: str) -> None:
        if show:
            tqdm.write(text)
            sys.stdout.flush()

    say(_table.heading(data))
    with tqdm(cases, leave=False, unit="case", disable=None if show else True) as progress:
        for spec in progress:
            progress.set_description(str(spec))
            peers = _peers.entering(spec, workload.device, data["peers"], contenders)
            data["cases"].append(_measure.case_record(spec, workload, peers, data["seconds"]))
            say(_table.rows(data["cases"][-1], data["ceiling"], show == "all"))
    say(_table.summary(data))


def _workload(graph: Any, name: str | None, device: torch.device) -> Workload:
    if graph is None:
        graph, name = Workload.generate(device=device).graph, name or "generated"
    elif isinstance(graph, str | os.PathLike):
        graph, name = gk.read_graph(graph), name or Path(graph).stem
    elif not isinstance(graph, gk.Graph):
        raise TypeError(f"{_OP}: expected a Graph or a path, got {type(graph).__name__}")
    name, nodes, edges = name or "graph", max(graph.num_src, graph.num_dst), graph.num_edges
    if edges == 0:
        raise ValueError(f"{_OP}: expected a graph with edges, but {name} has no edges")
    hint = " (relabel=True numbers sparse ids from 0)" if nodes > 2 * edges else ""
    what = f"{_OP}: the {nodes:,} nodes{hint} and {edges:,} edges of {name} need"
    _machine.require_memory(_BYTES_PER_NODE * nodes + _BYTES_PER_EDGE * edges, device, what)
    return Workload.of(name, graph, device)


def _families(
    asked: Sequence[str] | None, device: torch.device
) -> tuple[list[str], dict[str, str]]:
    """The families of peers that join, and why others that could have are left out."""
    chosen = None if asked is None else _chosen("peers", asked, [*FAMILIES, "all"])
    if chosen is not None and "all" not in chosen:
        for family in (family for family in chosen if not _peers.installed(family)):
            raise ValueError(f"{_OP}: the peer {family} needs {FAMILIES[family]} to be installed")
        return chosen, {}
    elsewhere = ["cupy"] if device.type == "cpu" else ["scipy", "numba"]
    possible = [family for family in FAMILIES if family not in elsewhere]
    left_out = {} if chosen else {SLOW_TO_START: "slow to compile; ask with --peers all"}
    left_out |= {family: "not installed" for family in possible if not _peers.installed(family)}
    return [family for family in possible if family not in left_out], left_out


def _chosen(name: str, values: Iterable[Any], allowed: Collection[Any]) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{_OP}: expected {name} to be a list, got {values!r}")
    chosen = list(dict.fromkeys(values))
    for value in (value for value in chosen if value not in allowed):
        among = ", ".join(map(str, allowed))
        raise ValueError(f"{_OP}: expected {name} among {among}, got {value!r}")
    return chosen


def _head_shape(shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, Sequence) or len(shape) != 2:
        raise ValueError(f"{_OP}: expected heads as (count, width) pairs, got {shape!r}")
    return tuple(_checks.count(_OP, "heads", size, 1, _LARGEST) for size in shape)


def _check_contenders(contenders: Sequence[Contender]) -> None:
    numeric = [op for op, kernel in KERNELS.items() if isinstance(kernel, NumericKernel)]
    for contender in contenders:
        if not isinstance(contender, Contender):
            raise TypeError(f"{_OP}: expected a Contender, got {type(contender).__name__}")
        _chosen("a contender's op", [contender.op], numeric)
