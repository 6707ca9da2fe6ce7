"""Edge lists as people save them. pandas splits the rows; this decides what the cells mean.

Cells are read as text, so that no id passes through a float and none counts as missing. Only the
distinct ones are then looked at. Every row is an edge, the header or an error.
"""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice, takewhile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gnnkern import _native
from gnnkern.graph._graph import Graph

_NUMERAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
_NUMBER = re.compile(rf"'?({_NUMERAL})'?(?:\s+[#%].*)?")  # a comment may follow the last cell
_QUOTED = rf"""\s*["']?{_NUMERAL}["']?"""
_TWO_NUMBERS = re.compile(rf"{_QUOTED}( *[,;\t]| ){_QUOTED}(?:[\s,;]|$)")
_ZERO_PADDED = re.compile(r"'?0[0-9]")
_WORD = re.compile(r"(?i)(?!(?:nan?|n/a|null|none|inf)$)\W*[^\W\d]")  # unlike 1,000 or a lost id
_ENCLOSED = re.compile(r'"[^"]*"|\{.*\}')  # NetworkX appends a dict of attributes
_FAILED_FORMULA = r"#(?:N/A|[A-Z/0]+[!?])"  # a spreadsheet's #REF! is a lost id, not a comment
_TITLES = [
    re.compile(rf"(?i)(?:{end})(?:[ _.-]?(?:node|vertex|id|index))*")
    for end in ("source|src|from", "target|dst|to|destination")
]
_MOST_NUMBERS = 4  # in a row that is surely one edge: its ends, a weight and a time
_SHORT_ROW = "a short row: expected a source and a target"
_BLANKS = r"\s+"
_SAMPLE = 100  # rows that decide the separator
_BYTES_PER_NODE = 32  # the offsets of a graph and its transpose, and as much again to build them


def node_limit() -> int:
    """The most nodes to accept. Allocating too much does not fail: the process is killed later."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(_native.MAX_NODES, memory // _BYTES_PER_NODE)


class _Rows:
    """The lines of a text that are neither empty nor comments."""

    def __init__(self, text: str, comments: str) -> None:
        comment = (
            rf"|[ \t]*(?!{_FAILED_FORMULA}[,;\t])[{re.escape(comments)}].*" if comments else ""
        )
        self._ignored = re.compile(rf'\n(?:(?:[^\S\n]|[,;]|"")*|sep=.{comment})(?=\n)')
        self._lines = f"\n{text}\n"
        self.text = self._ignored.sub("", self._lines)[1:]
        self.sample = [row[0] for row in islice(re.finditer(".+", self.text), _SAMPLE)]

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Each row with its line number. Slow: for messages."""
        for number, line in enumerate(self._lines.split("\n")):
            if not self._ignored.match(f"\n{line}\n"):
                yield number, line

    def follow_a_comment(self) -> bool:
        return any(map(str.isalpha, self._lines[: self._lines.index(f"\n{self.sample[0]}\n")]))

    def fault(self, row: int, cause: str) -> ValueError:
        number, line = next(islice(self, row, None))
        return ValueError(f"line {number} ({line[:80]!r}): {cause}")


def read_edge_list(
    text: str,
    relabel: bool,
    header: bool | None,
    columns: Sequence[int] | None,
    comments: str | None,
) -> tuple[Graph, NDArray[Any] | None]:
    """The graph and, if its nodes are relabelled, their ids."""
    import pandas as pd

    rows = _Rows(text, "#%" if comments is None else comments)
    if not rows.sample:
        raise ValueError("expected edges, got nothing but comments and empty rows")
    separator = _separator(rows.sample)
    first, second = (_split(row, separator) for row in (*rows.sample, "")[:2])
    if columns is None:
        _check_one_edge_a_row(rows, separator)
        columns = _columns(rows, first, second, header)
    cells = _cells(rows, separator, columns)
    titles = [cell.strip() for cell in cells[0]]
    may_be_header = not any(map(_NUMBER.fullmatch, titles))
    skipped = int(may_be_header if header is None else header)

    codes, distinct = pd.factorize(cells[skipped:].ravel())  # in order of appearance
    words = [unicodedata.normalize("NFC", word.strip()) for word in distinct]
    numbers: list[Any] = [match and Decimal(match[1]) for match in map(_NUMBER.fullmatch, words)]
    limit = node_limit()
    for code, (word, number) in enumerate(zip(words, numbers, strict=True)):
        if cause := _objection(word, number, relabel, limit):
            raise rows.fault(skipped + int(np.argmax(codes == code)) // 2, cause)

    has_names = None in numbers or (may_be_header and not words)
    has_odd_title = may_be_header and not all(map(_WORD.match, filter(None, titles)))
    if header is None and (has_names or has_odd_title):
        raise rows.fault(0, "this may be a header or an edge: pass header=True or header=False")
    if header and rows.follow_a_comment() and (not may_be_header or set(titles) & set(words)):
        raise rows.fault(0, "this looks like an edge below a commented header: pass header=False")
    if skipped and has_names and (again := (cells[1:] == cells[0]).all(axis=1)).any():
        raise rows.fault(1 + int(again.argmax()), "this row repeats the header")
    if has_names and comments is None:
        _check_no_name_is_a_comment(text)

    if not relabel:
        return _graph(np.array(list(map(int, numbers)), np.int64)[codes], None), None
    ids, nodes = np.unique(_labels(words, numbers), return_inverse=True)
    return _graph(nodes[codes], len(ids)), ids


def _graph(pairs: NDArray[np.int64], num_nodes: int | None) -> Graph:
    return Graph.from_edge_index(torch.from_numpy(pairs.reshape(-1, 2).T), num_nodes)


def _separator(sample: list[str]) -> str:
    """What stands between two leading numbers, or else what most rows hold."""
    for row in sample[:2]:
        if match := _TWO_NUMBERS.match(row):
            mark = match[1][-1]
            # Blanks may be mixed, unless an empty cell would let a third column slip into place.
            is_table = mark == "\t" and any("\t" in r and len(r.split()) > 2 for r in sample)
            return mark if mark in ",;" or is_table else _BLANKS
    bare = [re.sub(r"(?<=[,;])\t", "", _ENCLOSED.sub("_", row).strip()) for row in sample]
    counts = {mark: sum(mark in row for row in bare) for mark in "\t;,"}
    mark = max(counts, key=counts.__getitem__)
    return mark if 2 * counts[mark] >= len(sample) else _BLANKS


def _split(row: str, separator: str) -> list[str]:
    if separator == _BLANKS:
        row, separator = " ".join(row.split()), " "
    cells = next(csv.reader([row], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _check_one_edge_a_row(rows: _Rows, separator: str) -> None:
    """Edge attributes give many rows of one length. Other tables of numbers hold further edges."""
    table = [_split(row, separator) for row in rows.sample]
    counts = [sum(1 for _ in takewhile(_NUMBER.fullmatch, cells)) for cells in table]
    most = max(counts)
    has_titles, is_ragged = counts[0] == 0, len(set(counts)) > 1
    if most > _MOST_NUMBERS and not has_titles and (is_ragged or most >= rows.text.count("\n")):
        raise rows.fault(
            counts.index(most),
            f"expected one edge a row, got {most} numbers, as in an adjacency list, a matrix or a "
            "[2, E] array. If only two are ids, pass columns=(source, target)",
        )


def _columns(rows: _Rows, first: list[str], second: list[str], header: bool | None) -> list[int]:
    """The columns that a header calls source and target, or else the first two with a title."""
    if header is False or (header is None and any(map(_NUMBER.fullmatch, first[:2]))):
        return [0, 1]
    titled = [at for at, title in enumerate(first) if title]
    if len(titled) < 2:
        between = "a space, tab, comma or semicolon between them"
        raise rows.fault(0, f"{_SHORT_ROW} with {between}, or a # before a title")
    untitled = "".join(second[len(first) :])
    if (header and untitled) or _NUMBER.fullmatch(untitled):
        # R writes no title above its row names, so that the titles stand over the wrong columns.
        raise rows.fault(
            0, "the header is shorter than the next row: pass columns=(source, target)"
        )
    named = [[at for at in titled if title.fullmatch(first[at])] for title in _TITLES]
    if all(named):
        return [found[0] for found in named]
    if any(second[titled[0] + 1 : titled[1]]):
        raise rows.fault(0, "a column has no title: pass columns=(source, target)")
    return titled[:2]


def _cells(rows: _Rows, separator: str, columns: Sequence[int]) -> NDArray[np.object_]:
    """The `[rows, 2]` cells of `columns`. Those that a short row lacks are empty."""
    import pandas as pd

    mark = " " if separator == _BLANKS else separator
    ruler = mark.join("_" * (max(columns) + 1))  # pandas takes the width from the first row
    text = rows.text.replace(f"{mark}\t", f"{mark} ") if mark in ",;" else rows.text
    try:
        table = pd.read_csv(
            io.BytesIO(f"{ruler}\n{text}".encode()),
            sep=separator,
            header=None,
            usecols=columns,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            low_memory=False,
        )[1:]
        if len(table) == text.count("\n"):
            return table[list(columns)].to_numpy()
    except pd.errors.ParserError:
        pass
    # An open quote swallows the rows after it.
    row = next((at for at, (_, line) in enumerate(rows) if line.count('"') % 2), None)
    if row is None:
        raise ValueError("expected one edge on each line, got text that does not split into rows")
    raise rows.fault(row, "a quote is not closed on its line")


def _objection(word: str, number: Decimal | None, relabel: bool, limit: int) -> str | None:
    """Why `word` cannot be an id."""
    if not word:
        return _SHORT_ROW
    if relabel:
        return None
    if number is None:
        cause = "not a number"
    elif number != int(number):
        cause = "fractional"
    elif number < 0:
        cause = "negative"
    elif number >= limit:
        cause = f"too large to allocate for, as at most {limit} nodes fit here"
    else:
        return None
    return f"the id {word[:80]!r} is {cause}. If the ids are labels, pass relabel=True"


def _check_no_name_is_a_comment(text: str) -> None:
    if match := re.search(r"^[ \t]*[#%]\w.*", text, re.MULTILINE):
        number = text.count("\n", 0, match.start()) + 1
        raise ValueError(
            f"line {number} ({match[0][:80]!r}): this may be a comment or an edge: "
            'pass comments="#%", or comments="" if names start so'
        )


def _labels(words: list[str], numbers: list[Any]) -> NDArray[Any]:
    """Integers if all ids are such, and else the text: 007 and 7 may be different nodes."""
    if any(n is None or n != int(n) for n in numbers) or any(map(_ZERO_PADDED.match, words)):
        return np.array(words, object)
    integers = list(map(int, numbers))
    return np.array(integers, np.int64 if all(abs(n) < 2**63 for n in integers) else object)
