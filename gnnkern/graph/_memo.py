"""What a graph derives from its structure on first need, and then keeps."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import _disable_current_modes, is_in_torch_dispatch_mode

from gnnkern._runtime import is_capturing, is_plain, under_transforms, untransformed

_Derived = TypeVar("_Derived")


class Memo:
    """Hides when, in which mode and on which stream a value was first asked for."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._on_gpu = device.type == "cuda"
        self._entries: dict[Hashable, tuple[Any, torch.cuda.Event | None]] = {}

    def get(self, key: Hashable, build: Callable[[], _Derived]) -> _Derived:
        capturing = self._on_gpu and is_capturing(self._device)
        if key in self._entries:
            value, built = self._entries[key]
            # A capture may not wait for outside work, but it starts with a sync.
            if built is not None and not capturing:
                torch.cuda.current_stream(self._device).wait_event(built)
            return value
        value = _outside_modes(build)
        if not capturing:  # what was only recorded holds nothing until the replay
            built = torch.cuda.current_stream(self._device).record_event() if self._on_gpu else None
            self._entries[key] = value, built
        return value


def _outside_modes(build: Callable[[], _Derived]) -> _Derived:
    """The value must serve a later backward pass, and be real even if a trace asks for it."""
    special = torch.is_inference_mode_enabled() or torch.compiler.is_compiling()
    if is_plain(()) and not (special or under_transforms() or is_in_torch_dispatch_mode()):
        return build()  # leaving modes that are not there is felt on a stream of small graphs
    with torch.inference_mode(False), _disable_current_modes():
        return untransformed(build)()
