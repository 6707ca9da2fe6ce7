"""The figures of one graph and of one case, as the records that a report's JSON holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import gnnkern as gk
from gnnkern.bench import _machine
from gnnkern.bench._case import (
    Case,
    Entrant,
    Peer,
    Spec,
    WrongPeerError,
    WrongResultError,
    dtype_name,
)
from gnnkern.bench._timing import Timing, race
from gnnkern.bench._workload import Workload

Record = dict[str, Any]


def graph_record(workload: Workload, seconds: float) -> Record:
    edge_index = torch.stack([workload.src, workload.dst])
    fresh: list[gk.Graph] = []  # a graph keeps its transpose, so each call needs another

    def build() -> gk.Graph:
        return gk.Graph.from_edge_index(edge_index, (workload.num_src, workload.num_dst))

    def renew() -> None:
        fresh[:] = [build()]

    def cost(entrant: Entrant) -> Record:
        case = Case(entrant.name, entrant, [], lambda ours, theirs: None, workload.device)
        return _figures(race(case, seconds).timings[0], workload.device)

    return {
        "name": workload.name,
        "num_src": workload.num_src,
        "num_dst": workload.num_dst,
        "num_edges": workload.num_edges,
        "max_in_degree": int(workload.adjacency.counts.max()),
        "build": cost(Entrant("gnnkern", build, id)),
        "transpose": cost(Entrant("gnnkern", lambda: fresh[0].reverse(), id, renew)),
    }


def case_record(spec: Spec, workload: Workload, peers: Sequence[Peer], seconds: float) -> Record:
    """Raises `WrongResultError` if ours is wrong. What befalls a peer goes into the record."""
    least, gathered = spec.kernel.traffic(spec, workload)
    record: Record = {"op": spec.op, "shape": spec.size, "dtype": dtype_name(spec.dtype)}
    record |= {"pass": spec.pass_.value, "least_bytes": least, "gathered_bytes": gathered}
    record |= {"checked": False, "speedup": None, "peers": []}
    if obstacle := spec.kernel.obstacle(spec, workload):
        return record | {"ours": {"name": "gnnkern", "status": "skipped", "reason": obstacle}}
    try:
        return record | _raced(spec, workload, peers, seconds)
    except (MemoryError, RuntimeError) as error:
        if not _machine.is_out_of_memory(error):
            raise
        return record | {"ours": _failure("gnnkern", error)}


def _raced(spec: Spec, workload: Workload, peers: Sequence[Peer], seconds: float) -> Record:
    device, failures, fitting = workload.device, {}, []

    def fail(peer: Peer | Entrant, error: Exception) -> None:
        failures[peer.name] = _failure(peer.name, error)

    _machine.require_memory(spec.kernel.footprint(spec, workload, None), device)
    for peer in peers:
        try:
            _machine.require_memory(spec.kernel.footprint(spec, workload, peer), device)
            fitting.append(peer)
        except MemoryError as error:
            fail(peer, error)
    result = race(spec.build(workload, fitting), seconds, fail)
    ours, theirs = _figures(result.timings[0], device), []
    for timing in result.timings[1:]:
        try:
            theirs.append(_figures(timing, device))  # which calls it once more
        except Exception as error:
            fail(timing.entrant, error)
    theirs.sort(key=lambda figures: figures["median"])
    speedup = theirs[0]["median"] / ours["median"] if theirs else None
    # A variant that cannot run is no news where another of its peer can. A wrong one is.
    ran = {figures["name"] for figures in theirs}
    theirs += [
        failure
        for name, failure in failures.items()
        if name not in ran or failure["status"] == "wrong"
    ]
    checked = speedup is not None or _checked_alone(spec, workload)
    return {"ours": ours, "peers": theirs, "speedup": speedup, "checked": checked}


def _checked_alone(spec: Spec, workload: Workload) -> bool:
    """With no peer left in the race, the first plain-torch way checks ours, if it fits."""
    reference = spec.peers(workload.device)[0]
    try:
        _machine.require_memory(spec.kernel.footprint(spec, workload, reference), workload.device)
        case = spec.build(workload, [reference])
        if case.verify:
            case.verify(case.ours.canonical(case.ours.run()))
        else:
            case.check(case.ours.run(), case.peers[0], case.peers[0].run())
    except (MemoryError, RuntimeError) as error:
        if not _machine.is_out_of_memory(error):
            raise
        return False
    except WrongResultError as error:
        raise WrongResultError(f"{spec} on {workload.name}: {error}") from None
    return True


def _figures(timing: Timing, device: torch.device) -> Record:
    timing.entrant.prepare()
    low, high = np.quantile(timing.seconds, [0.25, 0.75]).tolist()
    return {
        "name": timing.entrant.name,
        "status": "ok",
        "median": timing.median,
        "quartiles": [low, high],
        "seconds": timing.seconds,
        # Nothing is seen of a peer that allocates outside torch.
        "peak_bytes": _machine.peak_bytes(timing.entrant.run, device)[0] or None,
    }


def _failure(name: str, error: Exception) -> Record:
    reason = str(error).strip().partition("\n")[0]
    if isinstance(error, WrongPeerError):
        status, reason = "wrong", reason.split(f", beside {name}: ")[-1]
    elif _machine.is_out_of_memory(error):
        status = "out of memory"
    elif isinstance(error, NotImplementedError | TypeError):
        status = "unsupported"
    else:
        status, reason = "failed", f"{type(error).__name__}: {reason}"
    return {"name": name, "status": status, "reason": reason}
