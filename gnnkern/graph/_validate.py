"""Checks that a file's vectors form a graph that kernels may trust, in a few megabytes of memory.

Comparing sets of edges exactly would take memory for each edge. Sums of hashes stand in for that,
under a key drawn afresh so that no file can be made to suit it. Bounds and order are exact.
"""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnkern import _native

Vector = NDArray[Any]

_BLOCK = 1 << 15  # values at a time: the temporaries stay in cache


def validate(vectors: Mapping[str, Vector]) -> None:
    """Raises a ValueError that names the first fault found."""
    _check_sizes(vectors)
    num_src, num_dst, num_edges = vectors["sizes"].tolist()
    _check_offsets("rowptr", vectors["rowptr"], num_edges)
    for name in ("column", "edge_id", "sorted_column", "sorted_edge_id"):
        limit = num_src if name.endswith("column") else num_edges
        if name in vectors and num_edges and (largest := vectors[name].max()) >= limit:
            raise ValueError(f"expected {name} to hold ids in [0, {limit}), got {largest}")
    if "ptr" in vectors:
        if num_src != num_dst:
            raise ValueError("expected no ptr in a bipartite graph")
        _check_offsets("ptr", vectors["ptr"], num_dst)
        _check_edges_stay_in_members(vectors)

    key = np.uint64(secrets.randbits(64))
    if "edge_id" in vectors and not _is_permutation(vectors["edge_id"], key):
        raise ValueError("expected edge_id to hold each id once")
    if "sorted_column" in vectors:
        _check_rows_are_sorted(vectors, "sorted_column")
        if _hash_edges(vectors, "", key) != _hash_edges(vectors, "sorted_", key):
            raise ValueError("expected sorted_column and sorted_edge_id to hold the graph's edges")
    else:
        _check_rows_are_sorted(vectors, "column")


def _check_sizes(vectors: Mapping[str, Vector]) -> None:
    for name in ("sizes", "rowptr", "column"):
        if name not in vectors:
            raise ValueError(f"{name} is missing")
    sizes, limits = vectors["sizes"], (_native.MAX_NODES, _native.MAX_NODES, _native.MAX_EDGES)
    if len(sizes) != 3 or (sizes < 0).any() or (sizes > limits).any():
        raise ValueError(f"expected three sizes from 0 to {list(limits)}, got {sizes}")
    _, num_dst, num_edges = sizes.tolist()
    for name in ("rowptr", "column", "edge_id", "sorted_column", "sorted_edge_id"):
        length = num_dst + 1 if name == "rowptr" else num_edges
        if name in vectors and len(vectors[name]) != length:
            raise ValueError(f"expected {name} of length {length}, got {len(vectors[name])}")


def _check_offsets(name: str, offsets: Vector, total: int) -> None:
    if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != total:
        raise ValueError(f"expected {name} to run from 0 to {total}")
    for start in range(0, len(offsets), _BLOCK):
        block = offsets[start : start + _BLOCK + 1]
        if (block[1:] < block[:-1]).any():
            raise ValueError(f"expected {name} never to decrease")


def _check_edges_stay_in_members(vectors: Mapping[str, Vector]) -> None:
    ptr = vectors["ptr"]
    for slots, rows in _blocks(vectors["rowptr"]):
        member, column = ptr.searchsorted(rows, "right") - 1, vectors["column"][slots]
        if ((column < ptr[member]) | (column >= ptr[member + 1])).any():
            raise ValueError("expected every edge to stay inside one member of ptr")


def _check_rows_are_sorted(vectors: Mapping[str, Vector], name: str) -> None:
    last = 0
    for slots, rows in _blocks(vectors["rowptr"]):
        pairs = rows << 32 | vectors[name][slots]
        if pairs[0] < last or (pairs[1:] < pairs[:-1]).any():
            raise ValueError(f"expected each row of {name} to be in order")
        last = pairs[-1]


def _is_permutation(edge_id: Vector, key: np.uint64) -> bool:
    difference = 0
    for start in range(0, len(edge_id), _BLOCK):
        slots = slice(start, min(start + _BLOCK, len(edge_id)))
        difference += int(_mix(_ids(edge_id, slots) ^ key).sum())
        difference -= int(_mix(_ids(None, slots) ^ key).sum())
    return difference % 2**64 == 0


def _hash_edges(vectors: Mapping[str, Vector], prefix: str, key: np.uint64) -> int:
    """A hash of the (id, row, column) triples that does not depend on their order."""
    total = 0
    for slots, rows in _blocks(vectors["rowptr"]):
        pairs = (rows << 32 | vectors[f"{prefix}column"][slots]).view(np.uint64)
        ids = _ids(vectors.get(f"{prefix}edge_id"), slots)
        total += int(_mix(_mix(ids ^ key) ^ pairs).sum())
    return total % 2**64


def _blocks(rowptr: Vector) -> Iterator[tuple[slice, Vector]]:
    """Short runs of slots, with the row of each, however long or empty the rows are."""
    for first in range(0, len(rowptr) - 1, _BLOCK):
        offsets = rowptr[first : first + _BLOCK + 1]
        for start in range(offsets[0], offsets[-1], _BLOCK):
            stop = min(start + _BLOCK, offsets[-1])
            low, high = offsets.searchsorted([start, stop - 1], "right") - 1
            lengths = np.diff(offsets[low : high + 2].clip(start, stop))
            yield slice(start, stop), np.arange(first + low, first + high + 1).repeat(lengths)


def _ids(edge_id: Vector | None, slots: slice) -> Vector:
    if edge_id is None:
        return np.arange(slots.start, slots.stop, dtype=np.uint64)
    return edge_id[slots].astype(np.uint64)


def _mix(words: Vector) -> Vector:
    """SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words
