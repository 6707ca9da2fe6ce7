"""The `gnnkern` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

import gnnkern as gk
from gnnkern.bench import _catalog, _report
from gnnkern.bench._case import WrongResultError
from gnnkern.bench._timing import race
from gnnkern.bench._workload import GraphFileError, Workload


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except GraphFileError as error:
        print(f"gnnkern: {error}", file=sys.stderr)
        return 2
    except WrongResultError as error:
        print(f"gnnkern: WRONG RESULT in {error}", file=sys.stderr)
        return 1
    return 0


def _info(args: argparse.Namespace) -> None:
    print(_report.facts(gk.info()))


def _bench(args: argparse.Namespace) -> None:
    if args.threads:
        torch.set_num_threads(args.threads)
    device = args.device
    workload = Workload.load(args.graph, device) if args.graph else Workload.generate(device=device)
    print(_report.heading(workload), flush=True)
    results = []
    for spec in _catalog.specs(args.ops, args.widths, args.heads):
        results.append(race(spec.build(workload)))
        print(_report.row(spec, results[-1]), flush=True)
    print(_report.summary(results))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gnnkern", description="Kernels for graph neural networks."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show what was built and what is in use").set_defaults(
        run=_info
    )
    commands.add_parser("prefix", help="print where the C API is installed").set_defaults(
        run=lambda args: print(gk.info()["prefix"])
    )
    bench = commands.add_parser(
        "bench",
        help="check each kernel and race it against plain torch",
        description="Check each kernel's result, then time it against the best plain-torch way.",
    )
    bench.set_defaults(run=_bench)
    bench.add_argument(
        "graph",
        nargs="?",
        type=Path,
        metavar="GRAPH.npz",
        help="holds edge_index [2,E] and optionally num_nodes (default: a generated graph)",
    )
    bench.add_argument(
        "--ops",
        nargs="+",
        choices=_catalog.KERNELS,
        default=list(_catalog.KERNELS),
        metavar="OP",
        help="kernels to race, among %(choices)s (default: all)",
    )
    bench.add_argument(
        "--widths",
        nargs="+",
        type=_positive,
        default=_catalog.DEFAULT_WIDTHS,
        metavar="F",
        help="feature widths (default: 64)",
    )
    bench.add_argument(
        "--heads",
        nargs="+",
        type=_head_shape,
        default=_catalog.DEFAULT_HEADS,
        metavar="HxD",
        help="head count x head width, for attention and softmax (default: 8x8)",
    )
    bench.add_argument(
        "--device", type=_device, default="cpu", help="cpu, cuda or cuda:N (default: cpu)"
    )
    bench.add_argument(
        "--threads", type=_positive, metavar="N", help="threads for both sides (default: torch's)"
    )
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def _device(text: str) -> torch.device:
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count())] if gk.info()["cuda"] else []
    usable = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if text not in usable:
        raise argparse.ArgumentTypeError(
            f"expected a device that torch sees and gnnkern was built for ({', '.join(usable)}), "
            f"got {text!r}"
        )
    return torch.device(text)


def _head_shape(text: str) -> tuple[int, int]:
    heads, separator, width = text.partition("x")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected heads x width, such as 4x16, got {text!r}")
    return _positive(heads), _positive(width)
