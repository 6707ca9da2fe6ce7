"""Features and labels, from which a loader gathers rows."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Rows:
    """A tensor or a NumPy array. A mapped array reaches another process as its file's name."""

    def __init__(self, values: Tensor | np.ndarray) -> None:
        self.values = values

    @staticmethod
    def checked(op: str, name: str, values: Any, count: int, what: str) -> Rows | None:
        """Requires None, or `count` rows: one for each `what`."""
        if values is None:
            return None
        if not isinstance(values, Tensor | np.ndarray):
            got = type(values).__name__
            raise TypeError(f"{op}: expected {name} to be a tensor or a NumPy array, got {got}")
        if values.shape[:1] != (count,):
            raise ValueError(
                f"{op}: expected {name} to have a row for each {what}, {count} in all, "
                f"got shape {list(values.shape)}"
            )
        return Rows(values)

    def gather(self, ids: Tensor) -> Tensor:
        if isinstance(self.values, Tensor):
            return self.values.index_select(0, ids.to(self.values.device))
        # Not `take`, which first copies the whole of an array that is not contiguous.
        return torch.from_numpy(self.values[ids.cpu().numpy()])

    def __reduce__(self) -> tuple[Any, ...]:
        # NumPy pickles a memmap's contents, and a view's `offset` is that of the whole mapping.
        values = whole = self.values
        while isinstance(whole, np.ndarray) and isinstance(whole.base, np.ndarray):
            whole = whole.base
        if not isinstance(whole, np.memmap) or whole.filename is None or whole.mode == "c":
            return Rows, (values,)  # a copy-on-write mapping may differ from its file
        assert isinstance(values, np.ndarray)
        start = whole.offset + values.ctypes.data - whole.ctypes.data
        return _map, (os.fspath(whole.filename), values.shape, values.dtype, start, values.strides)


def _map(
    path: str, shape: tuple[int, ...], dtype: np.dtype, start: int, strides: tuple[int, ...]
) -> Rows:
    return Rows(np.ndarray(shape, dtype, np.memmap(path, mode="r"), start, strides))
