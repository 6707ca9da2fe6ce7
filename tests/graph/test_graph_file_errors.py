"""A file that is not a whole, valid graph is refused before any kernel sees it."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

import gnnkern as gk
from gnnkern.graph import _archive, _validate

GOOD = Path(__file__).with_name("version1.gk")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.gk"


def assert_refused(path, cause, ways=(False, True)):
    for mmap in ways:
        with pytest.raises(ValueError, match=f"Graph.load: {re.escape(str(path))} .*{cause}"):
            gk.Graph.load(path, mmap)


def write_changed(path, **changes):
    """With a right checksum. A list keeps the vector's dtype, and None removes it."""
    with np.load(GOOD) as good:
        vectors = dict(good)
    for name, change in changes.items():
        is_list = isinstance(change, list)
        vectors[name] = np.array(change, vectors[name].dtype) if is_list else change
    _archive.write(path, {name: vector for name, vector in vectors.items() if vector is not None})


def write_sealed(path, content):
    path.write_bytes(content[:-14] + b"crc32:%08x" % zlib.crc32(content[:-14]))


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ (1 << at % 8)]) + content[at + 1 :]


@pytest.mark.large
def test_every_truncation_and_every_flipped_byte(path):
    content = GOOD.read_bytes()
    for at in range(len(content)):
        for damaged in (content[:at], flipped(content, at)):
            path.unlink(missing_ok=True)
            path.write_bytes(damaged)
            assert_refused(path, "truncated or corrupt", ways=[at % 2 == 0])


@pytest.mark.large
@pytest.mark.filterwarnings("ignore")  # NumPy's, on what a damaged header happens to spell
def test_damage_under_a_right_checksum_is_refused_or_leaves_a_valid_graph(path):
    content = GOOD.read_bytes()
    for at in range(0, len(content), 5):
        path.unlink(missing_ok=True)
        write_sealed(path, flipped(content, at))
        try:
            graph = gk.Graph.load(path, mmap=at % 2 == 0)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            rebuilt = gk.Graph.from_edge_index(graph.edge_index, ptr=graph.ptr)
            found = [gk.extract.khop(each, torch.arange(6)).edge_id for each in (graph, rebuilt)]
            assert torch.equal(*found)


FAULTS = [
    ({"gnnkern_graph": [0]}, "one version"),
    ({"gnnkern_graph": []}, "one version"),
    ({"column": None}, "column is missing"),
    ({"sizes": [6, 6]}, "sizes of length 3"),
    ({"sizes": [-1, 6, 7]}, "sizes from 0 to"),
    ({"sizes": [2**31, 6, 7]}, "sizes from 0 to"),
    ({"sizes": [6, 5, 7]}, "rowptr of length 6, got 7"),
    ({"sizes": [7, 6, 7], "transposed_rowptr": [0, 2, 3, 5, 6, 7, 7, 7]}, "no ptr in a bipartite"),
    ({"edge_id": [0, 1]}, "edge_id of length 7, got 2"),
    ({"rowptr": [1, 1, 4, 5, 6, 7, 7]}, "rowptr to run from 0 to 7"),
    ({"rowptr": [0, 1, 4, 5, 6, 7, 8]}, "rowptr to run from 0 to 7"),
    ({"rowptr": [0, 2**62, 4, 5, 6, 7, 7]}, "rowptr never to decrease"),
    ({"rowptr": np.array([0, 1, 4, 5, 6, 7, 7], ">i8")}, "vector of int64, got >i8"),
    ({"column": np.zeros((7, 1), "<u4")}, "vector of uint32"),
    ({"column": [1, 2, 0, 0, 2, 4, 6]}, r"column to hold ids in \[0, 6\), got 6"),
    ({"sorted_column": [1, 0, 0, 2, 2, 4, 2**32 - 1]}, "sorted_column to hold ids in"),
    ({"edge_id": [2, 0, 1, 3, 7, 4, 5]}, r"edge_id to hold ids in \[0, 7\), got 7"),
    ({"sorted_edge_id": [2, 1, 3, 0, 7, 4, 5]}, "sorted_edge_id to hold ids in"),
    ({"edge_id": [2, 1, 1, 3, 5, 4, 5]}, "each id once"),
    ({"sorted_column": [1, 0, 2, 0, 2, 4, 3]}, "each row of sorted_column to be in order"),
    ({"sorted_column": [1, 2, 0, 0, 2, 4, 3]}, "each row of sorted_column to be in order"),
    ({"sorted_column": None}, "each row of column to be in order"),
    ({"sorted_column": [1, 0, 1, 2, 2, 4, 3]}, "the graph's edges"),
    ({"sorted_edge_id": [2, 0, 3, 1, 6, 4, 5]}, "the graph's edges"),
    ({"transposed_rowptr": None}, "transposed_rowptr is missing"),
    ({"transposed_rowptr": [0, 9, 3, 5, 6, 7, 7]}, "transposed_rowptr never to decrease"),
    ({"transposed_column": [1, 1, 0, 1, 2, 4, 6]}, "transposed_column to hold ids in"),
    ({"transposed_column": [1, 1, 0, 2, 1, 4, 3]}, "each row of transposed_column"),
    ({"transposed_column": [1, 1, 0, 1, 2, 4, 4]}, "transposed_ vectors to hold the graph's"),
    ({"transposed_edge_id": None}, "transposed_ vectors to hold the graph's"),
    ({"ptr": []}, "ptr to run from 0 to 6"),
    ({"ptr": [0, 7, 6]}, "ptr never to decrease"),
    ({"ptr": [0, 4, 6]}, "inside one member"),
]


@pytest.mark.parametrize(("changes", "cause"), FAULTS)
def test_wrong_content_under_a_right_checksum(changes, cause, path, monkeypatch):
    write_changed(path, **changes)
    assert_refused(path, cause)
    monkeypatch.setattr(_validate, "_BLOCK", 2)  # puts faults on the seams between blocks
    assert_refused(path, cause)


def test_a_header_that_asks_for_more_than_the_file_holds(path):
    write_sealed(path, GOOD.read_bytes().replace(b"(7,), }" + b" " * 12, b"(7000000000000,), }"))
    assert_refused(path, "the 7000000000000 values that it declares")


def test_pickled_objects_are_never_read(path):
    write_sealed(path, GOOD.read_bytes().replace(b"'<u4'", b"'|O' "))
    assert_refused(path, "vector of uint32, got object")


def test_a_newer_file(path):
    write_changed(path, gnnkern_graph=[2], column=None, rowptr=np.zeros(3))
    assert_refused(path, "newer gnnkern.*version 1 or lower, got 2")


def test_other_kinds_of_file(path):
    torch.save(gk.Graph.load(GOOD), path)
    assert_refused(path, "not a graph file")
    with path.open("wb") as file:
        np.savez(file, edge_index=np.zeros((2, 3), int))
    assert_refused(path, "not a graph file")


def test_bad_arguments(path):
    graph = gk.Graph.load(GOOD)
    for call in (graph.save, gk.Graph.load):
        with pytest.raises(FileNotFoundError, match=re.escape(str(path / "absent"))):
            call(path / "absent")
        with pytest.raises(ValueError, match="regular file"):
            call(path.parent)
        with pytest.raises(TypeError, match="path to be a str or a Path, got int"):
            call(3)
    with pytest.raises(ValueError, match="a graph with data, got one on meta"):
        graph.to("meta").save(path)
    assert not list(path.parent.iterdir())
