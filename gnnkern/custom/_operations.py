"""The one table of operations: each of torch's elementwise operators, in a kernel's few functions.

Derivatives need no table. They are whatever torch's autograd runs, which is in this one too.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

_LARGEST_UNROLLED_POWER = 8
_serial_numbers = itertools.count()


class Value:
    """A step of a kernel: `template`, filled with the names of `args`. An input has neither."""

    def __init__(self, template: str = "", *args: Value | float, condition: bool = False) -> None:
        self.template, self.args, self.condition = template, args, condition
        self.serial = next(_serial_numbers)  # later than its arguments'


def number(a: Any) -> Value | float:
    if not isinstance(a, Value):
        return float(a)
    return Value("number({})", a) if a.condition else a


def condition(a: Any) -> Value:
    return a if isinstance(a, Value) and a.condition else _unequal(a, 0)


def _arithmetic(template: str) -> Callable[..., Value]:
    return lambda *args: Value(template, *map(number, args))


def _comparison(operator: str) -> Callable[..., Value]:
    return lambda a, b: Value(f"{{}} {operator} {{}}", number(a), number(b), condition=True)


def _logic(operator: str) -> Callable[..., Value]:
    return lambda a, b: Value(f"{{}} {operator} {{}}", condition(a), condition(b), condition=True)


def select(test: Any, a: Any, b: Any) -> Value:
    return Value("select({}, {}, {})", condition(test), number(a), number(b))


_add, _sub, _mul, _div = (_arithmetic(f"{{}} {operator} {{}}") for operator in "+-*/")
_minimum, _maximum, _pow = (_arithmetic(f"{f}({{}}, {{}})") for f in ("minimum", "maximum", "pow"))
_neg, _exp, _sqrt = _arithmetic("-{}"), _arithmetic("exp({})"), _arithmetic("sqrt({})")
_equal, _unequal, _less = _comparison("=="), _comparison("!="), _comparison("<")


def _scaled(a: Any, alpha: float) -> Any:
    return a if alpha == 1 else _mul(a, alpha)


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode:
        raise NotImplementedError("with a rounding_mode")
    return _div(a, b)


def _power(base: Any, exponent: Any) -> Any:
    """The usual exponents become products and roots, which are exact and vectorise."""
    if isinstance(exponent, Value):
        return _pow(base, exponent)
    if exponent in (0.5, -0.5):
        result = _sqrt(base)
    elif abs(exponent) in range(1, _LARGEST_UNROLLED_POWER + 1):
        result = functools.reduce(_mul, [base] * int(abs(exponent)))
    else:
        return _pow(base, exponent)
    return result if exponent > 0 else _div(1, result)


def _clamp(a: Any, min: Any = None, max: Any = None) -> Any:
    a = a if min is None else _maximum(a, min)
    return a if max is None else _minimum(a, max)


# By the name of the ATen operator, with its signature. In-place forms share the entry.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: _add(a, _scaled(b, alpha)),
    "sub": lambda a, b, alpha=1: _sub(a, _scaled(b, alpha)),
    "rsub": lambda a, b, alpha=1: _sub(b, _scaled(a, alpha)),
    "mul": _mul,
    "div": _divide,
    "neg": _neg,
    "reciprocal": lambda a: _div(1, a),
    "pow": _power,
    "sqrt": _sqrt,
    "rsqrt": lambda a: _power(a, -0.5),
    **{f: _arithmetic(f"{f}({{}})") for f in ("abs", "exp", "log", "log1p", "sin", "cos", "tanh")},
    **dict.fromkeys(["sign", "sgn"], lambda a: _sub(_less(0, a), _less(a, 0))),
    "sigmoid": lambda a: _div(1, _add(1, _exp(_neg(a)))),
    "relu": lambda a: _maximum(a, 0),
    "minimum": _minimum,
    "maximum": _maximum,
    "clamp": _clamp,
    "clamp_min": _maximum,
    "clamp_max": _minimum,
    "where": select,
    "masked_fill": lambda a, mask, value: select(mask, value, a),
    "eq": _equal,
    "ne": _unequal,
    "lt": _less,
    "le": _comparison("<="),
    "gt": _comparison(">"),
    "ge": _comparison(">="),
    **dict.fromkeys(["logical_and", "bitwise_and"], _logic("&")),
    **dict.fromkeys(["logical_or", "bitwise_or"], _logic("|")),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], _logic("^")),
    **dict.fromkeys(["logical_not", "bitwise_not"], lambda a: _equal(a, 0)),
    # These take options of layout and dtype, which mean nothing inside a kernel.
    **dict.fromkeys(["detach", "alias", "clone", "_to_copy", "scalar_tensor"], lambda a, **_: a),
    "copy": lambda a, b: b,
    "zeros_like": lambda a, **_: 0,
    "ones_like": lambda a, **_: 1,
    "full_like": lambda a, value, **_: value,
}

# torch itself can write these in terms of the table.
DECOMPOSED = (
    *(
        "leaky_relu",
        "leaky_relu_backward",
        "silu",
        "silu_backward",
        "softplus",
        "softplus_backward",
    ),
    *("sigmoid_backward", "tanh_backward", "threshold_backward"),
)
