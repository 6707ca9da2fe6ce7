"""Elementary functions and 16-bit floats on vectors, without branches.

The polynomials are Taylor series, cut where the rest is below rounding error.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from llvmlite import ir
from numba.core import cgutils

from gnnkern.custom._lanes import F32, F64, I16, I32, Lanes, call_llvm, select

STORAGE = {
    torch.float32: F32,
    torch.float64: F64,
    torch.bfloat16: I16,
    torch.float16: I16,
    torch.int32: I32,
}

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = 355 / 512, -2.1219444005469058e-4


class _Format(NamedTuple):
    mantissa: int
    bias: int
    exp_degree: int
    log_terms: int


_FORMATS = {F32: _Format(23, 127, 7, 4), F64: _Format(52, 1023, 13, 10)}


def functions(compute: ir.Type, active: ir.Value | None) -> dict[str, Callable[..., Lanes]]:
    """What expressions call. The first `active` lanes matter; None says that all are equal."""
    return {
        "select": select,
        "number": lambda condition: condition.cast("uitofp", compute),
        "abs": abs,
        "minimum": lambda a, b: select((a < b) | (a != a), a, b),
        "maximum": lambda a, b: select((a > b) | (a != a), a, b),
        "sqrt": lambda x: x.call("sqrt"),
        "exp": _exp,
        "log": _log,
        "log1p": _log1p,
        "tanh": _tanh,
        **{name: partial(_from_library, name, active) for name in ("pow", "sin", "cos")},
    }


def _from_library(name: str, active: ir.Value | None, x: Lanes, *others: Lanes) -> Lanes:
    builder = x.builder

    def at(lane: ir.Value) -> ir.Value:
        values = (vector.lane(lane) for vector in (x, *others))
        return call_llvm(builder, f"{name}.{x.element.intrinsic_name}", x.element, *values)

    if active is None:
        return Lanes.splat(builder, at(I32(0)), x.count)
    result = cgutils.alloca_once_value(builder, x.value)
    scalars = builder.bitcast(result, x.element.as_pointer())
    with cgutils.for_range(builder, active) as loop:
        builder.store(at(loop.index), builder.gep(scalars, [loop.index]))
    return x.wrap(builder.load(result))


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.call("fmuladd", x, coefficient)
    return total


def _power_of_two(exponent: Lanes, form: _Format) -> Lanes:
    return ((exponent + form.bias) << form.mantissa).as_float()


def _split_exp(x: Lanes, form: _Format) -> tuple[Lanes, Lanes]:
    """Integers n and small q with exp(x) = 2^n (1 + q)."""
    rounder = x.like(1.5 * 2**form.mantissa)  # adding it leaves an integer in the low bits
    shifted = x.call("fmuladd", 1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.call("fmuladd", -_LN2_LOW, n.call("fmuladd", -_LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, form.exp_degree + 1)])
    return shifted.bits() - rounder.bits(), series.call("fmuladd", r * r, r)


def _exp(x: Lanes) -> Lanes:
    form = _FORMATS[x.element]
    limit = (form.bias + form.mantissa + 2) * math.log(2)  # beyond it lie only 0 and infinity
    x = select(x > limit, limit, x)
    n, q = _split_exp(select(x < -limit, -limit, x), form)
    # Two factors reach the subnormals and infinity, which one exponent field cannot.
    half = n >> 1
    first = _power_of_two(half, form)
    return q.call("fmuladd", first, first) * _power_of_two(n - half, form)


def _tanh(x: Lanes) -> Lanes:
    form = _FORMATS[x.element]
    size = abs(x)
    n, q = _split_exp(2 * select(size > 20, 20, size), form)  # tanh(20) rounds to 1
    scale = _power_of_two(n, form)
    expm1 = q.call("fmuladd", scale, scale - 1)
    return (expm1 / (expm1 + 2)).call("copysign", x)


def _log(x: Lanes) -> Lanes:
    form = _FORMATS[x.element]
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = select(subnormal, x * 2.0**form.mantissa, x).bits()
    # x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    exponent = (bits - x.like(math.sqrt(0.5)).bits()) >> form.mantissa
    f = (bits - (exponent << form.mantissa)).as_float() - 1
    n = select(subnormal, exponent - form.mantissa, exponent).cast("sitofp", x.element)
    # log(1 + f) = 2 atanh(s), whose first term is 2s = f - sf.
    s = f / (f + 2)
    rest = s * s * _polynomial(s * s, [2 / (2 * k + 3) for k in range(form.log_terms)])
    result = n.call("fmuladd", _LN2_HIGH, n.call("fmuladd", _LN2_LOW, f - s * (f - rest)))
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def _log1p(x: Lanes) -> Lanes:
    rounded = x + 1
    result = _log(rounded)
    lost = x - (rounded - 1)
    return select(x == 0, x, select(abs(result) < math.inf, result + lost / rounded, result))


def widen(stored: Lanes, dtype: torch.dtype, compute: ir.Type) -> Lanes:
    """The numbers in a vector of `STORAGE[dtype]`."""
    if dtype == torch.bfloat16:
        stored = (stored.cast("zext", I32) << 16).as_float()
    elif dtype == torch.float16:
        stored = _from_half(stored.cast("sext", I32))
    return _resized(stored, compute)


def rounded(x: Lanes, dtype: torch.dtype) -> Lanes:
    """The nearest numbers as `STORAGE[dtype]`, with ties to even."""
    x = _resized(x, F64 if dtype == torch.float64 else F32)
    if dtype == torch.bfloat16:
        return select(x != x, 0x7FC0, _drop_bits(x.bits(), 16)).cast("trunc", I16)
    return _to_half(x).cast("trunc", I16) if dtype == torch.float16 else x


def _resized(x: Lanes, element: ir.Type) -> Lanes:
    return x if x.element == element else x.cast("fpext" if element == F64 else "fptrunc", element)


def _drop_bits(bits: Lanes, count: int) -> Lanes:
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


# LLVM's own conversions call a runtime library, absent here, on processors that lack them.
_REBIAS = (127 - 15) << 23


def _from_half(bits: Lanes) -> Lanes:
    size = bits & 0x7FFF
    normal = select(size >= 0x7C00, (size << 13) | 0x7F800000, (size << 13) + _REBIAS).as_float()
    value = select(size < 0x400, size.cast("sitofp", F32) * 2.0**-24, normal)
    return value.call("copysign", bits.as_float())


def _to_half(x: Lanes) -> Lanes:
    size = abs(x)
    # Floats just above 1/2 are spaced like subnormal halves, so this addition rounds to one.
    subnormal = (size + 0.5).bits() - x.like(0.5).bits()
    bits = select(size < 2.0**-14, subnormal, _drop_bits(size.bits() - _REBIAS, 13))
    bits = select(x != x, 0x7E00, select(size >= 2.0**16, 0x7C00, bits))
    return bits | ((x.bits() >> 16) & 0x8000)
