"""Moving a model's modules onto the kernels, and telling which of them stay on PyG."""

from collections.abc import Iterator
from typing import TypeVar

from torch import nn
from torch_geometric.nn import Aggregation, MessagePassing

from gnnkern.compat.pyg._aggregations import AGGREGATIONS
from gnnkern.compat.pyg._fallback import Accelerated, original_class
from gnnkern.compat.pyg._layers import LAYERS

_Model = TypeVar("_Model", bound=nn.Module)
_REPLACEMENTS = {original_class(kind): kind for kind in (*LAYERS, *AGGREGATIONS)}


def accelerate(model: _Model) -> _Model:
    """Moves the supported PyG layers and aggregations of `model` onto the kernels, in place.

    Returns `model`, with the same modules and parameters. `skipped` tells what stays on PyG.
    """
    for _, module in _candidates("accelerate", model):
        if type(module) in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[type(module)]
    return model


def skipped(model: nn.Module) -> dict[str, str]:
    """The names of the layers and aggregations that run PyG's own code, each with the reason.

    A reason that lies in the arguments is that of the module's latest call.
    """
    reasons = {name: _reason(module) for name, module in _candidates("skipped", model)}
    return {name: reason for name, reason in reasons.items() if reason is not None}


def _candidates(op: str, model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """A layer's own aggregation is left out: it is either fused, or part of what runs as before."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"{op}: expected model to be a torch.nn.Module, got {type(model).__name__}")
    owned: set[nn.Module] = set()
    for name, module in model.named_modules():
        if isinstance(module, MessagePassing) and module.aggr_module is not None:
            owned.update(module.aggr_module.modules())
        if isinstance(module, MessagePassing | Aggregation) and module not in owned:
            yield name, module


def _reason(module: nn.Module) -> str | None:
    if isinstance(module, Accelerated):
        return module._obstacle() or module._refusal
    if type(module) in _REPLACEMENTS:
        return "not passed to accelerate"
    if isinstance(module, tuple(_REPLACEMENTS)):
        return f"a subclass ({type(module).__name__})"
    return f"{type(module).__name__} is not supported"
