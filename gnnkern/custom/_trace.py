"""Reads a message function with torch.fx. That is cheap, so every call sees today's constants."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from torch import Tensor, fx
from torch.fx.proxy import GraphAppendingTracer

OP = "custom.aggregate"


class Message:
    """A traced function of the operands that it uses. Equal when the code and constants are."""

    def __init__(self, fn: Callable[..., Any], names: Sequence[str]) -> None:
        graph = fx.Graph()
        tracer = _Tracer(graph)
        inputs = [graph.placeholder(f"x{i}") for i in range(len(names))]
        result = fn(**{name: tracer.proxy(node) for name, node in zip(names, inputs, strict=True)})
        if not isinstance(result, fx.Proxy):
            raise TypeError(
                f"{OP}: expected fn to return one tensor computed from its operands, "
                f"got {type(result).__name__}"
            )
        self._result = result.node
        self._steps = [node for node in graph.nodes if node.op != "placeholder"]
        self._inputs = [node for node in inputs if node.users or node is self._result]
        self.names = [names[inputs.index(node)] for node in self._inputs]
        # Text tells 1 from 1.0 and 0.0 from -0.0, and equates NaNs.
        text = repr([self._inputs, [(n.args, n.kwargs) for n in self._steps], self._result])
        self._key = text, *(node.target for node in self._steps)

    def __call__(
        self, operands: Sequence[Tensor], run: Callable[..., Any] = lambda name, step: step()
    ) -> Tensor:
        """Evaluates it, each step as `run(the name that the user wrote, step)`."""
        values: dict[fx.Node, Any] = dict(zip(self._inputs, operands, strict=True))
        for node in self._steps:
            args, kwargs = (
                fx.map_arg(part, values.__getitem__) for part in (node.args, node.kwargs)
            )
            if isinstance(node.target, str):
                name, function, args = node.target, getattr(args[0], node.target), args[1:]
            else:
                name = args[1] if node.target is getattr else node.target.__name__
                function = node.target
            values[node] = run(name, partial(function, *args, **kwargs))
        return values[self._result]

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self._key == other._key


class _Operand(fx.Proxy):
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    def _as_python_value(self) -> NoReturn:
        raise TypeError(
            f"{OP}: fn turns an operand into a Python number or sequence, which one kernel for all "
            "edges cannot follow. Use torch's elementwise functions, such as torch.exp for math.exp"
        )

    __float__ = __int__ = __index__ = __len__ = __iter__ = _as_python_value


class _Tracer(GraphAppendingTracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Operand(node, self)

    def to_bool(self, obj: fx.Proxy) -> NoReturn:
        raise ValueError(
            f"{OP}: fn has control flow that depends on its operands, in an if, while, and, or, "
            "not, min or max. Use torch.where, &, |, ~, torch.minimum or torch.maximum"
        )

    def create_arg(self, a: Any) -> Any:
        if isinstance(a, Tensor | np.ndarray):
            raise ValueError(
                f"{OP}: fn uses a captured tensor of shape {list(a.shape)}. Pass it as an operand, "
                "as in dst={'name': tensor.expand(num_dst, -1)}, or use a Python number"
            )
        return super().create_arg(a.item() if isinstance(a, np.generic) else a)
