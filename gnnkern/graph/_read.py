"""`read_graph`: tells a file's format from its first bytes, and reads the ones with a schema."""

from __future__ import annotations

import csv
import gzip
import io
import os
import re
import zipfile
import zlib
from typing import Any, BinaryIO, Literal, overload

import numpy as np
import torch
from numpy.typing import NDArray

from gnnkern.graph import _file
from gnnkern.graph._edge_list import node_limit, read_edge_list
from gnnkern.graph._graph import Graph

_ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"
_BANNER = re.compile(r"^[ \t]*%+matrixmarket.*", re.IGNORECASE | re.MULTILINE)
_BANNER_REACH = 1 << 16  # below other comments it is an error, but the rest is still no edge list
_NOT_TEXT = "expected UTF-8 text, which may be gzipped, an .npz or a graph file"
_INEXACT_COLUMN = re.compile(r"\n[ \t]*\d+[ \t]+\d+[.,eE]\S*")
_DAMAGED = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)


@overload
def read_graph(
    path: str | os.PathLike[str],
    *,
    relabel: bool = ...,
    return_ids: Literal[False] = ...,
    header: bool | None = ...,
    columns: tuple[int, int] | None = ...,
    comments: str | None = ...,
) -> Graph: ...


@overload
def read_graph(
    path: str | os.PathLike[str],
    *,
    relabel: bool = ...,
    return_ids: Literal[True],
    header: bool | None = ...,
    columns: tuple[int, int] | None = ...,
    comments: str | None = ...,
) -> tuple[Graph, NDArray[Any]]: ...


def read_graph(
    path: str | os.PathLike[str],
    *,
    relabel: bool = False,
    return_ids: bool = False,
    header: bool | None = None,
    columns: tuple[int, int] | None = None,
    comments: str | None = None,
) -> Graph | tuple[Graph, NDArray[Any]]:
    """Reads an edge list, a Matrix Market file, an `.npz` or a file that `Graph.save` wrote.

    With `return_ids` the result is `(graph, ids)`, where `ids` holds each node's id in the file.
    The other options concern edge lists, and are ignored for formats that number their own nodes:

    - `relabel` numbers sparse or textual ids from 0, in sorted order.
    - `header` says whether the first row is one. A list of names must say.
    - `columns` holds the positions of the source and the target, from 0.
    - `comments` holds the characters that start a comment line, in place of `#` and `%`.

    A file that is faulty or ambiguous raises a ValueError that names the cause.
    """
    if header is not None and not isinstance(header, bool):  # pandas' header=0 means True
        raise TypeError(f"read_graph: expected header to be True, False or None, got {header!r}")
    if columns is not None and (
        np.shape(columns) != (2,)
        or not all(isinstance(at, int) and at >= 0 for at in columns)
        or columns[0] == columns[1]
    ):
        raise ValueError(f"read_graph: expected columns as two positions from 0, got {columns!r}")
    if comments is not None and not isinstance(comments, str):
        raise TypeError(f"read_graph: expected comments to be a str or None, got {comments!r}")

    ids, first_id = None, 0
    with open(os.fspath(path), "rb") as file:
        start = file.peek(len(_ZIP))
        try:
            if start.startswith(_ZIP):
                graph = Graph.load(path) if _file.is_graph_file(file) else _read_npz(file)
            else:
                stream = gzip.open(file) if start.startswith(_GZIP) else file  # noqa: SIM115
                with io.TextIOWrapper(stream, encoding="utf-8-sig") as decoded:
                    text = decoded.read()
                if "\0" in text:
                    raise ValueError(f"{_NOT_TEXT}, got NUL bytes, as in a tar archive or UTF-16")
                if banner := _BANNER.search(text, 0, _BANNER_REACH):
                    graph, first_id = _read_matrix_market(text, banner[0]), 1
                else:
                    graph, ids = read_edge_list(text, relabel, header, columns, comments)
        except UnicodeDecodeError as error:
            raise ValueError(f"read_graph: {path}: {_NOT_TEXT}: {error}") from None
        except _DAMAGED as error:
            raise ValueError(f"read_graph: {path} is truncated or corrupt: {error}") from None
        except (ValueError, LookupError, TypeError, OverflowError, csv.Error) as error:
            raise ValueError(f"read_graph: {path}: {error}") from error
    if not return_ids:
        return graph
    return graph, np.arange(max(graph.num_src, graph.num_dst)) + first_id if ids is None else ids


def _read_npz(file: BinaryIO) -> Graph:
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        if "edge_index" not in arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return _read_sparse_npz(file)
            raise ValueError(f"expected a SciPy matrix or an edge_index, got a zip of {[*arrays]}")
        edge_index = _integers(arrays, "edge_index")
        ptr = _integers(arrays, "graph_ptr") if "graph_ptr" in arrays else None
        if "num_nodes" in arrays:
            if (count := _integers(arrays, "num_nodes")).size != 1:
                raise ValueError(f"expected num_nodes to be one integer, got {count}")
            num_nodes = count.item()
        else:
            num_nodes = max(edge_index.max(initial=-1) + 1, 0 if ptr is None else ptr.max())
    return _graph(edge_index, num_nodes, num_nodes, ptr)


def _integers(arrays: Any, name: str) -> NDArray[np.int64]:
    array = arrays[name]
    if array.dtype.kind not in "iu":
        raise ValueError(f"expected {name} to hold integers, got {array.dtype}")
    return array.astype(np.int64, copy=False)


def _read_sparse_npz(file: BinaryIO) -> Graph:
    from scipy.sparse import load_npz

    file.seek(0)
    matrix = load_npz(file)
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format()  # SciPy's conversion trusts the offsets
    return _from_matrix(matrix)


def _read_matrix_market(text: str, banner: str) -> Graph:
    from scipy.io import mmread

    # SciPy would read the column 2.5 as 2.
    if "coordinate" in banner.lower() and (match := _INEXACT_COLUMN.search(text)):
        line = text.count("\n", 0, match.end()) + 1
        raise ValueError(f"line {line}: expected integer indices, got {match[0].strip()!r}")
    return _from_matrix(mmread(io.BytesIO(f"{text.strip()}\n".encode())))


def _from_matrix(matrix: Any) -> Graph:
    from scipy.sparse import coo_array

    if matrix.ndim != 2:
        raise ValueError(f"expected a matrix, got an array of shape {matrix.shape}")
    entries = coo_array(matrix)
    num_dst, num_src = entries.shape
    return _graph(np.stack([entries.col, entries.row]), num_src, num_dst)


def _graph(
    edge_index: NDArray[Any], num_src: int, num_dst: int, ptr: NDArray[Any] | None = None
) -> Graph:
    if (most := max(num_src, num_dst)) > (limit := node_limit()):
        raise ValueError(f"{most} nodes are too many to allocate for: at most {limit} fit here")
    members = None if ptr is None else torch.from_numpy(ptr)
    return Graph.from_edge_index(torch.from_numpy(edge_index), (num_src, num_dst), ptr=members)
