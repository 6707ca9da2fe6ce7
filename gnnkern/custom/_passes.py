"""Assembles the kernels of the forward pass and of the two backward passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import torch

from gnnkern.custom._kernel import Array, Kernel, Place
from gnnkern.custom._lower import Lowered
from gnnkern.custom._operations import Value, select
from gnnkern.ops._aggregate import Reduce


@dataclass(frozen=True)
class Pass:
    kernel: Kernel
    constants: tuple[float, ...]
    reads: list[int]  # places among the operands, then the upstream gradient, then the winners


@lru_cache(256)
def forward_pass(
    lowered: Lowered, arrays: tuple[Array, ...], out: Array, compute: torch.dtype, reduce: Reduce
) -> Pass:
    return _assemble(compute, lowered.operands, arrays, [lowered.result], [out], reduce)


@lru_cache(256)
def backward_pass(
    lowered: Lowered,
    arrays: tuple[Array, ...],
    wanted: tuple[int, ...],
    compute: torch.dtype,
    transposed: bool,
) -> Pass:
    """The gradients of the operands at `wanted`. `arrays` describes all that `Pass.reads` can."""
    won = Value(condition=True)
    results = [lowered.gradients[i] for i in wanted]
    if arrays[-1].dtype == torch.int32:
        results = [select(won, result, 0) for result in results]
    if transposed:
        arrays = tuple(replace(array, place=_TRANSPOSED[array.place]) for array in arrays)
    inputs = [*lowered.operands, lowered.upstream, won]
    return _assemble(compute, inputs, arrays, results, [arrays[i] for i in wanted], "sum")


_TRANSPOSED: dict[Place, Place] = {"row": "column", "column": "row", "edge": "edge"}


def _assemble(
    compute: torch.dtype,
    inputs: Sequence[Value],
    arrays: Sequence[Array],
    results: Sequence[Value | float],
    outputs: Sequence[Array],
    reduce: Reduce,
) -> Pass:
    """Names what the results need, and nothing else. No text comes from the user."""
    needed: set[Value] = set()
    pending = list(results)
    while pending:
        if isinstance(value := pending.pop(), Value) and value not in needed:
            needed.add(value)
            pending += value.args
    reads = [i for i, value in enumerate(inputs) if value in needed]
    names = {inputs[i]: f"x{place}" for place, i in enumerate(reads)}
    constants: list[float] = []
    expressions: dict[str, str] = {}

    def name_of(value: Value | float) -> str:
        if isinstance(value, Value):
            return names[value]
        constants.append(value)  # given at each launch, so that a new value compiles nothing
        return f"c{len(constants) - 1}"

    for value in sorted(needed - names.keys(), key=lambda value: value.serial):
        text = value.template.format(*map(name_of, value.args))
        names[value] = expressions.setdefault(text, f"v{len(expressions)}")
    named = tuple(map(name_of, results))
    operands = tuple(arrays[i] for i in reads)
    kernel = Kernel(
        compute, operands, len(constants), tuple(expressions), named, tuple(outputs), reduce
    )
    return Pass(kernel, tuple(constants), reads)
