"""Checks that a file's vectors form a graph that kernels may trust, in a few megabytes of memory.

Comparing sets of edges exactly would take memory for each edge. Sums of hashes stand in for that,
under a key drawn afresh so that no file can be made to suit it. Bounds and order are exact.
"""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gnnkern import _native

Vector = NDArray[Any]

_BLOCK = 1 << 15  # values at a time: the temporaries stay in cache


class _Rows(NamedTuple):
    """One grouping of the edges. Its vectors' names start with `prefix`."""

    prefix: str
    rowptr: Vector
    column: Vector
    edge_id: Vector | None


def validate(vectors: Mapping[str, Vector]) -> None:
    """Raises a ValueError that names the first fault found."""
    num_src, num_dst, num_edges = _sizes(vectors)
    rows = in_order = _rows(vectors, "", num_dst, num_src, num_edges)
    if "sorted_column" in vectors:
        in_order = _rows(vectors, "sorted_", num_dst, num_src, num_edges)
    transposed = _rows(vectors, "transposed_", num_src, num_dst, num_edges)
    if "ptr" in vectors:
        if num_src != num_dst:
            raise ValueError("expected no ptr in a bipartite graph")
        _check_offsets("ptr", vectors["ptr"], num_dst)
        _check_edges_stay_in_members(rows, vectors["ptr"])

    key = np.uint64(secrets.randbits(64))
    if rows.edge_id is not None and not _is_permutation(rows.edge_id, key):
        raise ValueError("expected edge_id to hold each id once")
    edges = _hash_edges(rows, key)
    for other in (in_order, transposed):
        _check_rows_are_sorted(other)
        if other is not rows and _hash_edges(other, key, turned=other is transposed) != edges:
            raise ValueError(f"expected the {other.prefix} vectors to hold the graph's edges")


def _required(vectors: Mapping[str, Vector], name: str, length: int) -> Vector:
    if name not in vectors:
        raise ValueError(f"{name} is missing")
    if len(vectors[name]) != length:
        raise ValueError(f"expected {name} of length {length}, got {len(vectors[name])}")
    return vectors[name]


def _sizes(vectors: Mapping[str, Vector]) -> list[int]:
    sizes = _required(vectors, "sizes", 3)
    limits = [_native.MAX_NODES, _native.MAX_NODES, _native.MAX_EDGES]
    if (sizes < 0).any() or (sizes > limits).any():
        raise ValueError(f"expected sizes from 0 to {limits}, got {sizes.tolist()}")
    return sizes.tolist()


def _rows(
    vectors: Mapping[str, Vector], prefix: str, num_rows: int, num_columns: int, num_edges: int
) -> _Rows:
    """With lengths and bounds checked."""

    def ids(name: str, limit: int) -> Vector:
        vector = _required(vectors, name, num_edges)
        if num_edges and (largest := vector.max()) >= limit:
            raise ValueError(f"expected {name} to hold ids in [0, {limit}), got {largest}")
        return vector

    name = "rowptr" if prefix == "sorted_" else f"{prefix}rowptr"
    rowptr = _required(vectors, name, num_rows + 1)
    _check_offsets(name, rowptr, num_edges)
    edge_id = ids(f"{prefix}edge_id", num_edges) if f"{prefix}edge_id" in vectors else None
    return _Rows(prefix, rowptr, ids(f"{prefix}column", num_columns), edge_id)


def _check_offsets(name: str, offsets: Vector, total: int) -> None:
    if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != total:
        raise ValueError(f"expected {name} to run from 0 to {total}")
    for start in range(0, len(offsets), _BLOCK):
        block = offsets[start : start + _BLOCK + 1]
        if (block[1:] < block[:-1]).any():
            raise ValueError(f"expected {name} never to decrease")


def _check_edges_stay_in_members(rows: _Rows, ptr: Vector) -> None:
    for slots, row in _blocks(rows.rowptr):
        member, column = ptr.searchsorted(row, "right") - 1, rows.column[slots]
        if ((column < ptr[member]) | (column >= ptr[member + 1])).any():
            raise ValueError("expected every edge to stay inside one member of ptr")


def _check_rows_are_sorted(rows: _Rows) -> None:
    last = 0
    for slots, row in _blocks(rows.rowptr):
        pairs = row << 32 | rows.column[slots]
        if pairs[0] < last or (pairs[1:] < pairs[:-1]).any():
            raise ValueError(f"expected each row of {rows.prefix}column to be in order")
        last = pairs[-1]


def _is_permutation(edge_id: Vector, key: np.uint64) -> bool:
    difference = 0
    for start in range(0, len(edge_id), _BLOCK):
        slots = slice(start, min(start + _BLOCK, len(edge_id)))
        difference += int(_mix(_ids(edge_id, slots) ^ key).sum())
        difference -= int(_mix(_ids(None, slots) ^ key).sum())
    return difference % 2**64 == 0


def _hash_edges(rows: _Rows, key: np.uint64, turned: bool = False) -> int:
    """A hash of the (id, destination, source) triples that does not depend on their order."""
    total = 0
    for slots, row in _blocks(rows.rowptr):
        column = rows.column[slots].astype(np.int64)
        pairs = column << 32 | row if turned else row << 32 | column
        total += int(_mix(_mix(_ids(rows.edge_id, slots) ^ key) ^ pairs.view(np.uint64)).sum())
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
