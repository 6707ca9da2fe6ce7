"""Measure both routes of the torch_scatter layer, which shows where sorting an index pays.

Forward + backward without the argument checks, ten elements to a group. Prints Markdown.
"""

from functools import partial

import torch
from measuring import measure_time, table, table_line

from gnnkern.bench._case import Case, Entrant
from gnnkern.compat.torch_scatter import _groups, _routes
from gnnkern.ops._linear import MAX, SUM

SIZES = [(300, 1), (3_000, 64), (30_000, 1), (30_000, 4), (30_000, 64), (300_000, 1), (300_000, 64)]


def microseconds(elements, width, how):
    """On the kernels, the sort included, and on torch."""
    groups = elements // 10
    src, index = torch.randn(elements, width, requires_grad=True), torch.randint(groups, [elements])
    upstream = torch.randn(groups, width)

    def on_kernels():
        rows = _groups._sorted("scatter", index, groups)
        return _routes.reduce_on_kernels("scatter", rows, src, 0, how, wants_arg=how == MAX)

    def on_torch():
        return _routes.reduce_on_torch(src, index[:, None].expand_as(src), 0, groups, how, "floor")

    def step(route):
        out, _ = route()
        return out, *torch.autograd.grad(out, src, upstream)

    ours, peer = (Entrant("torch", partial(step, route), list) for route in (on_kernels, on_torch))
    case = Case("scatter", ours, [peer], torch.testing.assert_close, torch.device("cpu"))
    ms, peers = measure_time(case)
    return 1e3 * ms, 1e3 * peers["torch"]


def main():
    torch.manual_seed(0)
    torch.set_num_threads(2)
    routes = [f"{name}: {route}" for name in ("Sum", "Max") for route in ("kernels", "torch")]
    print(table(["Elements", "Width", *routes], []))
    for size in SIZES:
        figures = [*size, *microseconds(*size, SUM), *microseconds(*size, MAX)]
        print(table_line([f"{figure:,.0f}" for figure in figures]), flush=True)


if __name__ == "__main__":
    main()
