"""Measure the project's CPU speed targets, and print them as Markdown, a line at a time.

Graphs come from the folder GNNKERN_DATA (default ../shared/data). Needs PyG and Numba.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import scipy.sparse
import torch
from measuring import ATTENTIONS, FILES, HEADS, WIDTHS, cell, load, table, table_line

import gnnkern as gk
from gnnkern.bench import _machine, _pyg_peers
from gnnkern.bench._case import Case, Entrant, Pass, Spec, WrongResultError
from gnnkern.bench._catalog import KERNELS
from gnnkern.bench._numeric import check_close
from gnnkern.bench._timing import race
from gnnkern.bench._workload import Workload

GRAPHS = tuple(FILES)
CPU = torch.device("cpu")
THREADS = 2
STAR_LEAVES = 250_000


@dataclass(frozen=True)
class Row:
    """`case(workload, shape)` gives a race, or None for a case that the target leaves out."""

    work: str
    peer: str
    target: float  # the least geometric mean of the fastest peer's time over ours
    case: Callable
    shapes: tuple = WIDTHS
    graphs: tuple = GRAPHS
    floor: float = 0  # the least ratio of any one case


def spec_of(op, shape, pass_=Pass.FORWARD):
    return Spec(op, KERNELS[op], shape, pass_)


def beside_torch(op, pass_, workload, shape, only=None):
    spec = spec_of(op, shape, pass_)
    return spec.build(workload, [peer for peer in spec.peers(CPU) if only in (None, peer.name)])


def beside_pyg(op, pass_, workload, shape):
    return spec_of(op, shape, pass_).build(workload, [_pyg_peers.PEERS[op]])


compiled = cache(_pyg_peers.compiled)


def beside_compiled_pyg(op, workload, shape):
    return spec_of(op, shape, Pass.BACKWARD).build(workload, [compiled(op)])


def beside_float32(workload, shape):
    if 4 * workload.num_nodes * shape[0] <= _machine.cache_bytes():
        return None
    spec = spec_of("spmm_weighted", shape)
    narrow = [tensor.bfloat16() for tensor in spec.kernel.draw(spec, workload)]
    ours, theirs = (
        Entrant(name, partial(gk.spmm, workload.graph, *inputs), lambda out: [out])
        for name, inputs in [("bfloat16", narrow), ("float32", [x.float() for x in narrow])]
    )
    return Case(f"bfloat16 {spec}", ours, [theirs], partial(check_close, "our"), CPU)


def beside_streaming(op, workload, shape):
    spec = spec_of(op, shape)
    case = spec.build(workload, spec.peers(CPU)[:1])
    case.check(case.ours.run(), case.peers[0], case.peers[0].run())
    (x,) = spec.kernel.draw(spec, workload)
    ours = replace(case.ours, run=partial(spec.kernel.ours, workload, x), canonical=len)
    streams = _machine.streams(x, workload.num_nodes * shape[0])
    return Case(case.label, ours, streams, lambda ours, theirs: None, CPU)


def beside_scipy(workload, shape):
    generator, nodes = torch.Generator().manual_seed(0), workload.num_nodes
    order = torch.randperm(workload.num_edges, generator=generator)
    edge_index = torch.stack([workload.src[order], workload.dst[order]])
    src, dst = edge_index.int().numpy()
    coo = scipy.sparse.coo_array((torch.ones(len(src)).numpy(), (dst, src)), (nodes, nodes))
    x = torch.randn(nodes, 1, generator=generator, dtype=torch.float64)
    build = partial(gk.Graph.from_edge_index, edge_index, nodes)
    ours = Entrant("gnnkern", build, lambda graph: [gk.spmm(graph, x)])
    theirs = Entrant("SciPy", coo.tocsr, lambda matrix: [torch.from_numpy(matrix @ x.numpy())])
    return Case("building", ours, [theirs], partial(check_close, "our"), CPU)


def beside_one_thread(op, pass_, workload, shape):
    def check_equal(ours, theirs):
        if not all(map(torch.equal, ours, theirs)):
            raise WrongResultError("the bits differ")

    case = spec_of(op, shape, pass_).build(workload, [])
    two, one = (
        replace(case.ours, name=f"{count} thread", prepare=partial(torch.set_num_threads, count))
        for count in (THREADS, 1)
    )
    return replace(case, ours=two, peers=[one], compare=check_equal)


def attention_rows(suffix, peer, target, case):
    row = partial(Row, peer=peer, target=target, shapes=HEADS, graphs=GRAPHS[:3])
    return {
        name + suffix: row(f"`{op}`, forward + backward", case=case(op))
        for name, op in ((name, f"{name}_attention") for name in ATTENTIONS)
    }


ROWS = {
    "spmm": Row(
        "Weighted SpMM sum",
        "`embedding_bag`",
        1.5,
        partial(beside_torch, "spmm_weighted", Pass.FORWARD, only="embedding_bag"),
        floor=0.95,
    ),
    "bfloat16": Row("bfloat16 SpMM, `x` beyond the cache", "Our float32", 1.4, beside_float32),
    **{
        f"{reduce}_backward": Row(
            f"SpMM {reduce}, forward + backward",
            "The fastest way through torch's autograd",
            3,
            partial(beside_torch, f"spmm_{reduce}", Pass.BACKWARD),
        )
        for reduce in ("sum", "max")
    },
    **{
        op: Row(f"`{op}`", "Streaming its bytes", 0.8, partial(beside_streaming, op), WIDTHS[:3])
        for op in ("segment_sum", "segment_max")
    },
    **attention_rows("", "PyG eager", 20, lambda op: partial(beside_pyg, op, Pass.BACKWARD)),
    "ppr": Row(
        "`ppr` with induction",
        "PyG's `get_ppr`",
        20,
        partial(beside_pyg, "ppr", Pass.FORWARD),
        ((256,),),
        ("pubmed", "github"),
    ),
    "build": Row("A `Graph` from shuffled edges", "SciPy's COO to CSR", 1, beside_scipy, ((),)),
    **{
        f"threads_{name}": Row(
            f"Two threads, {work}",
            "One thread",
            1.7,
            partial(beside_one_thread, op, pass_),
            (shape,),
            (*GRAPHS, "star"),
        )
        for name, work, op, pass_, shape in [
            ("spmm", "weighted SpMM", "spmm_weighted", Pass.FORWARD, (64,)),
            ("gat", "GAT forward + backward", "gat_attention", Pass.BACKWARD, (8, 8)),
        ]
    },
    **attention_rows("_compiled", "PyG compiled", 10, lambda op: partial(beside_compiled_pyg, op)),
}


@cache
def workload_of(graph, sort_edges):
    if graph != "star":
        return load(graph, CPU, sort_edges)
    leaves = torch.arange(1, STAR_LEAVES + 1)
    inward = torch.stack([leaves, torch.zeros_like(leaves)])
    return Workload(graph, torch.cat([inward, inward.flip(0)], 1))


def note_dropped(peer, error):
    print(f"Left out {peer.name}: {error}", file=sys.stderr)


def measure(name, graphs, sort_edges):
    """Print the row's table, and return a record for each of its cases."""
    row, records = ROWS[name], []
    sizes = ["x".join(map(str, shape)) or "ms" for shape in row.shapes]
    print(f"\n### {name}: {row.work}; peer: {row.peer}\n\n{table(['Graph', *sizes], [])}")
    for graph in graphs:
        cells = []
        for shape in row.shapes:
            if (case := row.case(workload_of(graph, sort_edges), shape)) is None:
                cells.append("")
                continue
            result = race(case, on_failure=note_dropped, hopeless=2)
            torch.set_num_threads(THREADS)
            ours, peers = 1e3 * result.ours, {k: 1e3 * v for k, v in result.peers.items()}
            theirs = min(peers.values())
            cells.append(cell(ours, theirs))
            record = {"graph": graph, "shape": shape, "ms": ours, "peer_ms": peers}
            records.append(record | {"ratio": theirs / ours})
        print(table_line([graph, *cells]), flush=True)
    return records


def summary_cells(row, graphs, records):
    ratios = [record["ratio"] for record in records]
    mean = geometric_mean(ratios)
    verdict = "met" if mean >= row.target and min(ratios) >= row.floor else "missed"
    if len(graphs) < len(row.graphs):
        verdict += f" (ran {len(graphs)} of {len(row.graphs)} graphs)"
    target = f"{row.target}x" + (f", none under {row.floor}x" if row.floor else "")
    figures = [f"{ratio:.2f}x" for ratio in (mean, min(ratios), max(ratios))]
    return [row.work, row.peer, *figures, f"{target}: {verdict}"]


def run(args):
    document, ceiling = _machine.describe(CPU), {}
    for count in (1, THREADS):
        torch.set_num_threads(count)
        ceiling[count] = _machine.bandwidth(CPU)
    document |= {"bytes_per_second": ceiling, "sort_edges": args.sort_edges, "rows": {}}
    print(
        f"{document['hardware']['cpu']}, {gk.info()['isa']}, torch {torch.__version__}. Memory "
        f"streams {ceiling[1] / 1e9:.1f} GB/s on one thread and {ceiling[THREADS] / 1e9:.1f} on "
        "two.\nEach cell is a ratio (peer's ms / ours), in bold where the peer is faster."
    )
    lines = []
    for name in dict.fromkeys(args.only):
        graphs = [graph for graph in ROWS[name].graphs if graph in args.graphs]
        start = time.perf_counter()
        if graphs and (records := measure(name, graphs, args.sort_edges)):
            lines.append(summary_cells(ROWS[name], graphs, records))
            seconds = time.perf_counter() - start
            print(f"\nMean {lines[-1][2]}. Target {lines[-1][-1]}. Measured in {seconds:.0f} s.")
            document["rows"][name] = records
            if args.json:
                args.json.write_text(json.dumps(document, indent=1))
    if not lines:
        sys.exit("none of those rows has a case on any of those graphs")
    print("\n" + table(["Work", "Peer", "Geometric mean", "Worst", "Best", "Target"], lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=ROWS,
        default=list(ROWS),
        metavar="ROW",
        help="among %(choices)s",
    )
    parser.add_argument("--graphs", nargs="+", choices=[*GRAPHS, "star"], default=[*GRAPHS, "star"])
    parser.add_argument("--sort-edges", action="store_true", help="give gnnkern the peers' order")
    parser.add_argument("--json", type=Path, metavar="FILE", help="rewritten after each row")
    try:
        run(parser.parse_args())
    except FileNotFoundError as error:
        sys.exit(f"{error} (GNNKERN_DATA names the folder of datasets)")
    except WrongResultError as error:
        sys.exit(f"WRONG RESULT in {error}")


if __name__ == "__main__":
    main()
