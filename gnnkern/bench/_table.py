"""A report as text. Columns are fixed so that rows can appear as they finish."""

from collections.abc import Mapping
from statistics import geometric_mean
from typing import Any

Record = Mapping[str, Any]

CASE = "{:<16}{:>9} {:<9}{:<8}"
CASE_TITLES = CASE.format("op", "shape", "dtype", "pass")
_FIGURES = "{:>9}{:>6}{:>8}"
_RATES = "{:>7}{:>8}{:>9}"
_PEER = "{:>9}  {:<17}"
_LEGEND = (
    "ms: median. +-: half the interquartile range. MB: peak memory. GB/s: with each array counted\n"
    "once, then as a share of the ceiling; gathered counts a source's row once for each edge."
)


def key(case: Record) -> tuple[str, ...]:
    return case["op"], case["shape"], case["dtype"], case["pass"]


def timed(figures: Record) -> bool:
    return bool(figures["status"] == "ok")


def graph_line(data: Record) -> str:
    graph = data["graph"]
    nodes = f"{graph['num_src']:,} nodes"
    if graph["num_src"] != graph["num_dst"]:
        nodes = f"{graph['num_src']:,} sources, {graph['num_dst']:,} destinations"
    return (
        f"{graph['name']}: {nodes}, {graph['num_edges']:,} edges, "
        f"largest in-degree {graph['max_in_degree']:,}"
    )


def machine_line(data: Record) -> str:
    hardware, versions = data["hardware"], data["versions"]
    device = hardware["gpu"] or f"{hardware['cpu']}, {hardware['isa']}, threads: {data['threads']}"
    return f"{device}, gnnkern {versions['gnnkern']}, torch {versions['torch']}"


def heading(data: Record) -> str:
    build, transpose = (
        f"{1e3 * cost['median']:.3f} ms and {(cost['peak_bytes'] or 0) / 1e6:.1f} MB"
        for cost in (data["graph"]["build"], data["graph"]["transpose"])
    )
    figures = _FIGURES.format("ms", "+-", "MB")
    titles = CASE_TITLES + figures + _RATES.format("GB/s", "ceiling", "gathered")
    lines = [
        graph_line(data),
        machine_line(data),
        f"Building the graph takes {build}; its transpose, once, {transpose}.",
        f"Measured ceiling of main memory: {data['ceiling'] / 1e9:.1f} GB/s.",
        f"Peers: {', '.join(data['peers']) or 'none'}.",
        *(f"Left out: {family} ({why})." for family, why in data["left_out"].items()),
        "",
        titles + _PEER.format("speed-up", "over") + figures,
    ]
    return "\n".join(lines)


def rows(case: Record, ceiling: float, every_peer: bool) -> str:
    """Ours beside the fastest peer, and below it the peers that failed, or all the others."""
    ours, label = case["ours"], CASE.format(*key(case))
    if not timed(ours):
        return f"{label}  {ours['status']}: {ours['reason']}"
    left = label + _figures(ours) + _rates(case, ceiling)
    shown = [
        _peer(peer, ours)
        for rank, peer in enumerate(case["peers"])
        if timed(peer) and (every_peer or rank == 0)
    ]
    first, *others = shown or [
        "  no peer ran" if case["checked"] else "  NOT CHECKED: no peer fits"
    ]
    failures = [
        f"    {peer['name']}: {peer['status']}: {peer['reason']}"
        for peer in case["peers"]
        if not timed(peer)
    ]
    return "\n".join([left + first, *(" " * len(left) + other for other in others), *failures])


def summary(data: Record) -> str:
    ran = [case for case in data["cases"] if timed(case["ours"])]
    checked = sum(case["checked"] for case in ran)
    text = f"\n{_LEGEND}\nResults verified: {checked} of {len(ran)}."
    if speedups := [case["speedup"] for case in ran if case["speedup"]]:
        text += (
            f" Speed-up over the fastest peer: {geometric_mean(speedups):.2f}x in geometric mean; "
            f"slower in {sum(speedup < 1 for speedup in speedups)} of {len(speedups)}."
        )
    return text


def _figures(figures: Record) -> str:
    median, (low, high), peak = figures["median"], figures["quartiles"], figures["peak_bytes"]
    spread = f"{(high - low) / 2 / median:.0%}" if len(figures["seconds"]) > 2 else "-"
    return _FIGURES.format(f"{1e3 * median:.3f}", spread, f"{peak / 1e6:.1f}" if peak else "-")


def _rates(case: Record, ceiling: float) -> str:
    least, gathered = (
        (case[count] or 0) / case["ours"]["median"] for count in ("least_bytes", "gathered_bytes")
    )
    cells = [f"{least / 1e9:.1f}", f"{least / ceiling:.0%}"] if least else ["-", "-"]
    return _RATES.format(*cells, f"{gathered / 1e9:.1f}" if gathered else "-")


def _peer(peer: Record, ours: Record) -> str:
    return _PEER.format(f"{peer['median'] / ours['median']:.2f}x", peer["name"]) + _figures(peer)
