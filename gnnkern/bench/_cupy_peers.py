"""cuSPARSE's SpMM at its best: row-major operands, int32 indices, and all set-up done once.

`cupyx.cusparse.spmm` takes only column-major operands and sets up on each call, so this uses the
bindings beneath it.
"""

import ctypes
from typing import Any

import torch
from cupy.cuda import Device
from cupy.cuda.device import get_cusparse_handle
from cupy_backends.cuda.api.runtime import CUDA_R_32F  # type: ignore[import-not-found]
from cupy_backends.cuda.libs import cusparse  # type: ignore[import-not-found]
from torch import Tensor

from gnnkern.bench._case import FORWARD_ONLY, Peer
from gnnkern.bench._workload import Csr

# Values of cusparseSpMMAlg_t, for which CuPy exports no names.
ALGORITHMS = {"CSR_ALG1": 4, "CSR_ALG2": 6, "CSR_ALG3": 12}
ONE, ZERO = ctypes.c_float(1), ctypes.c_float(0)


class Product:
    """A peer for one pair of operands, which sets itself up on its first call.

    CuPy's current stream and torch's are both the default one.
    """

    def __init__(self, algorithm: int) -> None:
        self.algorithm = algorithm
        self.arguments: tuple[Any, ...] = ()

    def __call__(self, csr: Csr, x: Tensor, matrix: Tensor | None = None) -> Tensor:
        out = x.new_empty(csr.num_rows, x.shape[1])
        with Device(x.get_device()):
            if not self.arguments:
                self._set_up(csr, x, (csr.ones if matrix is None else matrix).values(), out)
            cusparse.dnMatSetValues(self.out, out.data_ptr())
            cusparse.spMM(*self.arguments)
        return out

    def _set_up(self, csr: Csr, x: Tensor, values: Tensor, out: Tensor) -> None:
        if x.dtype != torch.float32:
            raise TypeError(f"this peer takes float32, got {x.dtype}")
        sizes = csr.num_rows, csr.num_cols, len(values)
        arrays = csr.ptr.data_ptr(), csr.col.data_ptr(), values.data_ptr()
        int32, base = cusparse.CUSPARSE_INDEX_32I, cusparse.CUSPARSE_INDEX_BASE_ZERO
        sparse = cusparse.createCsr(*sizes, *arrays, int32, int32, base, CUDA_R_32F)
        self.out = _dense(out)
        plain = cusparse.CUSPARSE_OPERATION_NON_TRANSPOSE
        operands = ctypes.addressof(ONE), sparse, _dense(x), ctypes.addressof(ZERO), self.out
        arguments = get_cusparse_handle(), plain, plain, *operands, CUDA_R_32F, self.algorithm
        self.workspace = x.new_empty(cusparse.spMM_bufferSize(*arguments), dtype=torch.uint8)
        self.arguments = (*arguments, self.workspace.data_ptr())
        _preprocess(*self.arguments)


def _dense(x: Tensor) -> int:
    rows, width = x.shape
    order = cusparse.CUSPARSE_ORDER_ROW
    return cusparse.createDnMat(rows, width, width, x.data_ptr(), CUDA_R_32F, order)


def _preprocess(*arguments: int) -> None:
    """CuPy does not bind this step. The library is the one that it has loaded."""
    pointer, enum = ctypes.c_void_p, ctypes.c_int
    function = ctypes.CDLL("libcusparse.so.12").cusparseSpMM_preprocess
    function.argtypes = [pointer, enum, enum, *[pointer] * 5, enum, enum, pointer]
    if status := function(*arguments):
        raise cusparse.CuSparseError(status)


def peers() -> list[Peer]:
    """One for each algorithm, good for one case."""
    return [
        Peer(f"CuPy {name}", Product(algorithm), torch.int32, True, FORWARD_ONLY, ["cuda"])
        for name, algorithm in ALGORITHMS.items()
    ]
