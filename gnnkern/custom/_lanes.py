"""LLVM vectors with Python's operators, so that evaluating a formula emits its code.

Explicit vectors fill the widest registers and allow masked tails. LLVM's own vectoriser would do
neither, and gives up on a loop that calls `exp`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I16, I32, I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
F32, F64 = ir.FloatType(), ir.DoubleType()

_Operator = Callable[["Lanes", "Lanes | float"], "Lanes"]


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> _Operator:
    def apply(self: Lanes, other: Lanes | float) -> Lanes:
        emit = getattr(self.builder, on_floats if self.is_float else on_integers)
        pair = self.value, self.like(other).value
        return self.wrap(emit(*(reversed(pair) if reflected else pair)))

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: Lanes, other: Lanes | float) -> Lanes:
        builder = self.builder
        on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        emit = on_floats if self.is_float else builder.icmp_signed
        return self.wrap(emit(symbol, self.value, self.like(other).value))

    return apply


class Lanes:
    """A vector of floats, signed integers or conditions. Python numbers fill every lane."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value
        self.element = value.type.element
        self.count = value.type.count
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__ = _arithmetic("fdiv", "sdiv")
    __and__, __or__, __xor__ = (_arithmetic(name, name) for name in ("and_", "or_", "xor"))
    __lshift__, __rshift__ = (_arithmetic(name, name) for name in ("shl", "ashr"))
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))

    def __neg__(self) -> Lanes:
        return self.wrap(self.builder.fneg(self.value))

    def __abs__(self) -> Lanes:
        return self.call("fabs")

    @staticmethod
    def splat(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> Lanes:
        first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, I32(0))
        return Lanes(builder, first).spread(count)

    def wrap(self, value: ir.Value) -> Lanes:
        return Lanes(self.builder, value)

    def like(self, other: Lanes | float) -> Lanes:
        if isinstance(other, Lanes):
            return other
        return Lanes.splat(self.builder, self.element(other), self.count)

    def cast(self, instruction: str, element: ir.Type) -> Lanes:
        emit = getattr(self.builder, instruction)
        return self.wrap(emit(self.value, ir.VectorType(element, self.count)))

    def bits(self) -> Lanes:
        return self.cast("bitcast", I32 if self.element == F32 else I64)

    def as_float(self) -> Lanes:
        return self.cast("bitcast", F32 if self.element == I32 else F64)

    def lane(self, index: ir.Value) -> ir.Value:
        return self.builder.extract_element(self.value, index)

    def permuted(self, order: list[int]) -> Lanes:
        indices = ir.VectorType(I32, len(order))(order)
        return self.wrap(self.builder.shuffle_vector(self.value, self.value, indices))

    def spread(self, count: int) -> Lanes:
        """The first lane, `count` times."""
        return self.permuted([0] * count)

    def total(self) -> Lanes:
        """The sum, in every lane."""
        for level in range(self.count.bit_length() - 1):
            self = self + self.permuted([lane ^ (1 << level) for lane in range(self.count)])
        return self

    def call(self, name: str, *others: Lanes | float) -> Lanes:
        values = [self.value, *(self.like(other).value for other in others)]
        name = f"{name}.{_suffix(self.value.type)}"
        return self.wrap(call_llvm(self.builder, name, self.value.type, *values))

    @staticmethod
    def load(builder: ir.IRBuilder, pointer: ir.Value, kind: ir.Type, mask: Lanes | None) -> Lanes:
        """Lanes outside `mask` touch no memory, and read as zero."""
        pointer = builder.bitcast(pointer, kind.as_pointer())
        if mask is None:
            return Lanes(builder, builder.load(pointer, align=1))
        name = f"masked.load.{_suffix(kind)}.p0"
        value = call_llvm(builder, name, kind, pointer, I32(1), mask.value, kind(None))
        return Lanes(builder, value)

    def store(self, pointer: ir.Value, mask: Lanes | None = None) -> None:
        pointer = self.builder.bitcast(pointer, self.value.type.as_pointer())
        if mask is None:
            self.builder.store(self.value, pointer, align=1)
        else:
            name = f"masked.store.{_suffix(self.value.type)}.p0"
            call_llvm(self.builder, name, ir.VoidType(), self.value, pointer, I32(1), mask.value)


def select(condition: Lanes, chosen: Lanes | float, otherwise: Lanes) -> Lanes:
    value = otherwise.like(chosen).value
    return otherwise.wrap(otherwise.builder.select(condition.value, value, otherwise.value))


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, values)


def _suffix(kind: ir.VectorType) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"
