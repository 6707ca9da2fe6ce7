"""Routes into gnnkern from other libraries. Each is imported on first use."""

from importlib import import_module
from typing import Any

__all__: list[str] = []  # a star import would need PyG
_ROUTES = ("pyg", "torch_scatter")


def __getattr__(name: str) -> Any:
    if name not in _ROUTES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
