"""What a race is made of. A `Kernel` at one shape and pass is a `Spec`; on a graph, a `Case`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

import torch

from gnnkern.bench._workload import Workload

Shape = tuple[int, ...]


class WrongResultError(Exception):
    """A kernel and the thing it was checked against disagree."""


class WrongPeerError(WrongResultError):
    """They disagree, and the fault is the peer's."""


@contextmanager
def blaming_the_peer() -> Iterator[None]:
    try:
        yield
    except WrongResultError as error:
        raise WrongPeerError(*error.args) from None


class Pass(Enum):
    FORWARD = "forward"
    RECORD = "record"  # forward, on inputs that require gradients
    BACKWARD = "fwd+bwd"


FORWARD_ONLY = (Pass.FORWARD,)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Peer:
    """Another way to do a kernel's job, as `function(csr, *inputs)`.

    Peers of one name are variants, and the fastest stands for them.
    """

    name: str
    function: Callable[..., Any]
    index_dtype: torch.dtype = torch.int64
    takes_matrix: bool = False  # per-edge inputs arrive as the values of a sparse CSR tensor
    passes: Sequence[Pass] = tuple(Pass)
    devices: Sequence[str] = ("cpu", "cuda")
    messages: int = 0  # at most how many temporaries with a full row for each edge it holds at once
    may_write: bool = False  # to its inputs, so it gets copies: the check reads the originals

    @property
    def variant(self) -> str:
        return f"{self.name} ({dtype_name(self.index_dtype)})"


@dataclass(frozen=True)
class Entrant:
    """One side of a race. Only `run` is timed; `canonical` makes its result comparable."""

    name: str
    run: Callable[[], Any]
    canonical: Callable[[Any], Any]
    prepare: Callable[[], Any] = lambda: None


@dataclass(frozen=True)
class Case:
    """A race ready to run. `compare(ours, theirs)` raises `WrongResultError` on a difference."""

    label: str
    ours: Entrant
    peers: Sequence[Entrant]
    compare: Callable[[Any, Any], None]
    device: torch.device
    verify: Callable[[Any], None] | None = None  # holds our result to float64, without a peer

    def check(self, ours: Any, peer: Entrant, theirs: Any) -> None:
        """Compare what `self.ours.run()` and `peer.run()` returned."""
        try:
            self.compare(self.ours.canonical(ours), peer.canonical(theirs))
        except WrongResultError as error:
            raise type(error)(f"{self.label}, beside {peer.name}: {error}") from None


class Kernel(Protocol):
    @property
    def peers(self) -> Sequence[Peer]:
        """The plain-torch ways."""

    @property
    def passes(self) -> Sequence[Pass]:
        """The passes worth showing by default."""

    def shapes(self, widths: Sequence[int], heads: Sequence[Shape]) -> Sequence[Shape]:
        """This kernel's shapes, given the feature widths and head shapes asked for."""

    def describe(self, shape: Shape) -> str: ...

    def obstacle(self, spec: Spec, workload: Workload) -> str | None:
        """Why the case cannot be raced, if it cannot."""

    def footprint(self, spec: Spec, workload: Workload, peer: Peer | None) -> int:
        """A generous estimate of the bytes needed to run and check `peer`, or ours alone."""

    def traffic(self, spec: Spec, workload: Workload) -> tuple[int | None, int | None]:
        """Bytes moved, where known: with each array once, and with source rows once per edge."""

    def build(self, spec: Spec, workload: Workload, peers: Sequence[Peer]) -> Case: ...


@dataclass(frozen=True)
class Spec:
    """A case by description only: it holds no tensors until it is built."""

    op: str
    kernel: Kernel
    shape: Shape
    pass_: Pass
    dtype: torch.dtype = torch.float32

    def __str__(self) -> str:
        dtype = "" if self.dtype == torch.float32 else f" {dtype_name(self.dtype)}"
        return f"{self.op} {self.size}{dtype} {self.pass_.value}"

    @property
    def size(self) -> str:
        return self.kernel.describe(self.shape)

    def peers(self, device: torch.device) -> list[Peer]:
        return [
            peer
            for peer in self.kernel.peers
            if self.pass_ in peer.passes and device.type in peer.devices
        ]

    def build(self, workload: Workload, peers: Sequence[Peer] | None = None) -> Case:
        peers = self.peers(workload.device) if peers is None else peers
        return self.kernel.build(self, workload, peers)
