"""A small subgraph around each root, batched into one `Graph`."""

from gnnkern.extract._extractors import induced, katz, khop, ppr, simrank
from gnnkern.extract._loader import Batch, Loader
from gnnkern.extract._precomputed import Precomputed
from gnnkern.extract._subgraphs import Subgraphs

__all__ = [
    "Batch",
    "Loader",
    "Precomputed",
    "Subgraphs",
    "induced",
    "katz",
    "khop",
    "ppr",
    "simrank",
]
