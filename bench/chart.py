"""Draw the README's chart from the JSON files that targets.py wrote."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from matplotlib import rc_context
from matplotlib.figure import Figure

LABELS = {
    "ppr": "PPR subgraphs, over PyG's get_ppr",
    "gat": "GAT, over PyG",
    "gatv2": "GATv2, over PyG",
    "dot": "Dot-product attention, over PyG",
    "max_backward": "SpMM max, over torch's fastest",
    "sum_backward": "SpMM sum, over torch's fastest",
    "build": "Building a graph, over SciPy",
    "spmm": "Weighted SpMM, forward only, over embedding_bag",
}
TICKS = [0.5, 1, 2, 5, 10, 20, 50]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--output", type=Path, default="docs/speed.svg")
    args = parser.parse_args()
    rows = {}
    for path in args.files:
        rows |= json.loads(path.read_text())["rows"]

    figure = Figure(figsize=(8.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for name in reversed([name for name in LABELS if name in rows]):
        ratios = [case["ratio"] for case in rows[name]]
        mean = geometric_mean(ratios)
        label = f"{LABELS[name]}: {mean:.1f}x"
        axes.barh(label, mean - 1, left=1, color="#9cc3e6")
        axes.plot(ratios, [label] * len(ratios), "|", color="#1f3b57")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.minorticks_off()
    axes.set_xlabel("Speed-up: geometric mean (bar) and each case (mark)")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "gnnkern"}):
        figure.savefig(args.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
