"""PyTorch Geometric (PyG) models and data on gnnkern's kernels."""

try:
    import torch_geometric  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "gnnkern.compat.pyg needs PyTorch Geometric: pip install 'gnnkern[pyg]'", name=error.name
    ) from error

from gnnkern.compat.pyg._accelerate import accelerate, skipped
from gnnkern.compat.pyg._data import from_data, to_data

__all__ = ["accelerate", "from_data", "skipped", "to_data"]
