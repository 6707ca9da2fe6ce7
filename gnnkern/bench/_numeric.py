"""Cases for the ops that map tensors to a tensor: their inputs, their passes, their check."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import attrgetter

import torch
from torch import Tensor

from gnnkern.bench._case import (
    Case,
    Entrant,
    Pass,
    Peer,
    Shape,
    Spec,
    WrongResultError,
    blaming_the_peer,
)
from gnnkern.bench._machine import require_memory
from gnnkern.bench._workload import Csr, Workload

# Both sides round in float32 and add in different orders, so an element that cancels to nearly
# zero carries an error in proportion to the largest sums.
_RELATIVE_TOLERANCE = 1e-4
_TOLERANCE_OF_LARGEST = 2e-5
_PEER_SLACK = 50  # a peer adds up a hub's edges one by one, and drifts further
_PEER_ROUNDINGS = 4  # in half precision, a peer also rounds what lies between its steps
_BYTES_PER_EDGE = 64  # a peer's copies of the indices, and the sort in its backward pass
_SCORE_COPIES = 10  # of [E,H], in a softmax and its gradient
_ELEMENTS_COMPARED_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 26}


@dataclass(frozen=True)
class NumericKernel:
    """An op, called as `ours(workload, *inputs)`, with a signature such as "SF,E->TF".

    Axes: S sources, T targets, F features, H heads, D head width, and one row per edge as E or R.
    Peers get and return E tensors in their own sorted order; R tensors are the same for all.
    """

    signature: str
    ours: Callable[..., Tensor]
    peers: Sequence[Peer]
    pattern: Callable[[Workload], Csr] = attrgetter("adjacency")
    passes: Sequence[Pass] = (Pass.FORWARD, Pass.BACKWARD)
    selects: bool = False  # a max or min, whose gradient is comparable only without ties

    @property
    def _shape_axes(self) -> list[str]:
        return [axis for axis in "FHD" if axis in self.signature]

    def shapes(self, widths: Sequence[int], heads: Sequence[Shape]) -> Sequence[Shape]:
        asked = [(width,) for width in widths] if "F" in self.signature else heads
        return list(dict.fromkeys(shape[: len(self._shape_axes)] for shape in asked))

    def describe(self, shape: Shape) -> str:
        return "x".join(map(str, shape))

    def _axes(self, pass_: Pass) -> tuple[list[str], list[str]]:
        """Those of the tensors that a pass is given, and those of its results."""
        *inputs, output = self.signature.replace("->", ",").split(",")
        if pass_ is Pass.BACKWARD:
            return [*inputs, output], [output, *inputs]
        return inputs, [output]

    def _sizes(self, spec: Spec, workload: Workload, tensors: Sequence[str]) -> list[list[int]]:
        sizes = {"S": workload.num_src, "T": workload.num_dst}
        sizes |= dict.fromkeys("ER", workload.num_edges)
        sizes.update(zip(self._shape_axes, spec.shape, strict=True))
        return [[sizes[axis] for axis in axes] for axes in tensors]

    def _bytes(self, spec: Spec, workload: Workload, tensors: Sequence[str]) -> int:
        return spec.dtype.itemsize * sum(map(math.prod, self._sizes(spec, workload, tensors)))

    def obstacle(self, spec: Spec, workload: Workload) -> str | None:
        if self.selects and spec.pass_ is Pass.BACKWARD and spec.dtype.itemsize == 2:
            return "half precision has ties, so the gradients of a max cannot be compared"
        return None

    def footprint(self, spec: Spec, workload: Workload, peer: Peer | None) -> int:
        given, results = self._axes(spec.pass_)
        # Both are held twice: as they are, and in the peers' order.
        ours = 2 * self._bytes(spec, workload, given + results) + 16 * workload.num_edges
        if peer is None:
            return ours
        held = 2 * results + peer.messages * ["E" + "".join(self._shape_axes)]
        held += given if peer.may_write else []
        held += _SCORE_COPIES * ["EH"] if "H" in self.signature else []
        return ours + self._bytes(spec, workload, held) + _BYTES_PER_EDGE * workload.num_edges

    def traffic(self, spec: Spec, workload: Workload) -> tuple[int, int | None]:
        given, results = self._axes(spec.pass_)
        indices = 0 if self.pattern is Workload.segments else 4 * workload.num_edges
        least = indices + self._bytes(spec, workload, given + results)
        if spec.pass_ is Pass.BACKWARD or "S" not in self.signature:
            return least, None
        gathered = [axes.replace("S", "E") for axes in given]
        return least, indices + self._bytes(spec, workload, gathered + results)

    def draw(self, spec: Spec, workload: Workload) -> list[Tensor]:
        """The inputs and then, for a backward pass, the gradient of the output."""
        draw = _distinct_in_columns if self.selects and spec.pass_ is Pass.BACKWARD else torch.randn
        generator = torch.Generator(workload.device).manual_seed(0)
        return [
            draw(size, generator=generator, device=workload.device).to(spec.dtype)
            for size in self._sizes(spec, workload, self._axes(spec.pass_)[0])
        ]

    def build(self, spec: Spec, workload: Workload, peers: Sequence[Peer]) -> Case:
        tensor_axes, result_axes = self._axes(spec.pass_)
        tensors = self.draw(spec, workload)
        sorted_tensors = [
            tensor[workload.order] if axes[0] == "E" else tensor
            for tensor, axes in zip(tensors, tensor_axes, strict=True)
        ]

        def sort_ours(results: Sequence[Tensor]) -> list[Tensor]:
            return [
                result[workload.order] if axes[0] == "E" else result
                for result, axes in zip(results, result_axes, strict=True)
            ]

        def enter(peer: Peer, dtype: torch.dtype = spec.dtype) -> Entrant:
            csr = replace(self.pattern(workload).indexed_by(peer.index_dtype), value_dtype=dtype)
            inputs = [tensor.to(dtype, copy=peer.may_write) for tensor in sorted_tensors]
            operands = [
                csr.matrix(tensor) if peer.takes_matrix and axes == "E" else tensor
                for tensor, axes in zip(inputs, tensor_axes, strict=True)
            ]
            run = runner(partial(peer.function, csr), operands, spec.pass_)
            return Entrant(peer.name, run, _stored_values)

        run_ours = runner(partial(self.ours, workload), tensors, spec.pass_)
        ours = Entrant("gnnkern", run_ours, sort_ours)

        @cache
        def exact() -> list[Tensor]:
            reference = spec.peers(workload.device)[0]
            needed = self.footprint(replace(spec, dtype=torch.float64), workload, reference)
            require_memory(needed, workload.device, "it differs from ours, and float64 needs")
            return _stored_values(enter(reference, torch.float64).run())

        compare, verify = partial(_compare, spec, exact), partial(_verify, spec, exact)
        label = f"{spec} on {workload.name}"
        return Case(label, ours, list(map(enter, peers)), compare, workload.device, verify)


def runner(
    function: Callable[..., Tensor], tensors: Sequence[Tensor], pass_: Pass
) -> Callable[[], Sequence[Tensor]]:
    """A call that returns the output and then, for a backward pass, each input's gradient."""
    inputs = tensors[:-1] if pass_ is Pass.BACKWARD else tensors
    inputs = [tensor.detach().requires_grad_(pass_ is not Pass.FORWARD) for tensor in inputs]

    def run() -> Sequence[Tensor]:
        output = function(*inputs)
        if pass_ is Pass.BACKWARD:
            return output, *torch.autograd.grad(output, inputs, tensors[-1])
        return (output,)

    return run


def _distinct_in_columns(
    size: Sequence[int], generator: torch.Generator, device: torch.device
) -> Tensor:
    """Random values in (-2, 2); each column is a different window of one permutation."""
    rows, width = size
    step = 1009  # keeps the windows apart, so that neighbouring columns are unrelated
    count = rows + width * step
    # Odd numerators leave out 0, which ties with the start value in scatter_reduce's gradient.
    odd = 2 * (torch.randperm(count, generator=generator, device=device) - count // 2) + 1
    values = odd / 2 ** (count.bit_length() - 1)
    return values.as_strided((rows, width), (1, step)).contiguous()


def _stored_values(results: Sequence[Tensor]) -> list[Tensor]:
    return [result.values() if result.is_sparse_csr else result for result in results]


def _compare(
    spec: Spec,
    exact: Callable[[], Sequence[Tensor]],
    ours: Sequence[Tensor],
    theirs: Sequence[Tensor],
) -> None:
    """A difference may be the peer's rounding, so float64 settles it, at twice the memory."""
    with suppress(WrongResultError):
        return check_close("our", ours, theirs)
    _verify(spec, exact, ours)
    slack = max(_PEER_ROUNDINGS * _one_rounding(spec), _PEER_SLACK)
    with blaming_the_peer():
        check_close("the peer's", theirs, exact(), slack)


def _verify(spec: Spec, exact: Callable[[], Sequence[Tensor]], ours: Sequence[Tensor]) -> None:
    # A backward pass starts from the rounded output.
    slack = max(_one_rounding(spec), 1) if spec.pass_ is Pass.BACKWARD else 1
    check_close("our", ours, exact(), slack)


def _one_rounding(spec: Spec) -> float:
    """The slack that allows for one rounding of the largest element."""
    return torch.finfo(spec.dtype).eps / _TOLERANCE_OF_LARGEST


@torch.no_grad()
def check_close(
    whose: str, results: Sequence[Tensor], standard: Sequence[Tensor], slack: float = 1
) -> None:
    for position, (got, expected) in enumerate(zip(results, standard, strict=True)):
        what = f"{whose} gradient of input {position}" if position else f"{whose} output"
        if got.shape != expected.shape:
            raise WrongResultError(f"{what} has shape {got.shape}, expected {expected.shape}")
        low, high = expected.aminmax()
        if not (low.isfinite() and high.isfinite()):  # which would make the tolerance infinite
            raise WrongResultError(f"{what} is compared with values that are not finite")
        absolute = slack * _TOLERANCE_OF_LARGEST * max(-low.item(), high.item(), 1.0)
        # A half-precision result may also be off by its one rounding.
        relative = max(_RELATIVE_TOLERANCE, torch.finfo(got.dtype).eps / 2)
        wide = torch.promote_types(got.dtype, torch.float32)
        got, expected = got.flatten(), expected.flatten()
        # In pieces, since whole-tensor temporaries would cost more than the race itself.
        step = _ELEMENTS_COMPARED_AT_ONCE[got.device.type]
        for start in range(0, len(got), step):
            piece = slice(start, start + step)
            error = (got[piece].to(wide) - expected[piece]).abs_()
            excess = error.sub_(expected[piece].abs(), alpha=relative)
            if not excess.max() <= absolute:  # a NaN fails too
                at = start + int(excess.argmax())
                raise WrongResultError(
                    f"element {at} of {what} is {got[at]:.7g}, expected {expected[at]:.7g}"
                )
