"""The order of work around a call with CuPy arrays, on stand-ins for CuPy and for CUDA streams."""

import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils.dlpack import to_dlpack

from gnnkern._arrays import takes_arrays

NULL, LEGACY, TORCH, CUPY = 0, 1, 100, 200


class Device(nullcontext):
    id = 0


class Array:
    device = Device()

    def __init__(self, tensor):
        self.tensor, host = tensor, tensor.numpy()
        self.dtype, self.itemsize, self.strides = host.dtype, host.itemsize, host.strides

    def __dlpack__(self, *, stream):
        assert stream == -1
        return to_dlpack(self.tensor)


@pytest.fixture
def machine(monkeypatch):
    """Holds each library's current stream, a log of what was queued, and an op to call."""
    state = SimpleNamespace(torch=TORCH, cupy=CUPY, log=[])

    class Stream:
        def __init__(self, handle, device=0):
            self.cuda_stream = handle

        def wait_stream(self, other):
            state.log.append((self.cuda_stream, "waits for", other.cuda_stream))

    @contextmanager
    def use(stream):
        before, state.torch = state.torch, stream.cuda_stream
        try:
            yield
        finally:
            state.torch = before

    @takes_arrays
    def op(x: torch.Tensor, y: torch.Tensor):
        if not (torch.is_tensor(x) and torch.is_tensor(y)):
            raise TypeError
        state.log.append((state.torch, "runs"))
        return x + y, x

    cupy = SimpleNamespace(
        ndarray=Array,
        from_dlpack=lambda capsule: Array(torch.from_dlpack(capsule)),
        cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=state.cupy)),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: Stream(state.torch))
    monkeypatch.setattr(torch.cuda, "default_stream", lambda device: Stream(NULL))
    monkeypatch.setattr(torch.cuda, "ExternalStream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", use)
    state.op = op
    return state


def fenced(home, other):
    return [(home, "waits for", other), (home, "runs"), (other, "waits for", home)]


@pytest.mark.parametrize(
    ("of_torch", "of_cupy", "expected"),
    [
        (TORCH, CUPY, fenced(CUPY, TORCH)),
        (NULL, CUPY, fenced(CUPY, NULL)),
        (TORCH, NULL, fenced(NULL, TORCH)),
        (NULL, NULL, [(NULL, "runs")]),
        (NULL, LEGACY, [(NULL, "runs")]),
        (CUPY, CUPY, [(CUPY, "runs")]),
    ],
)
def test_arrays_are_made_on_the_stream_of_cupy(machine, of_torch, of_cupy, expected):
    machine.torch, machine.cupy = of_torch, of_cupy
    x = Array(torch.ones(2))
    total, same = machine.op(x, y=x)
    assert machine.log == expected
    assert machine.torch == of_torch
    assert total.tensor.tolist() == [2, 2]
    assert same.tensor.data_ptr() == x.tensor.data_ptr()


def test_tensors_are_made_on_the_stream_of_torch(machine):
    total, _ = machine.op(Array(torch.ones(2)), torch.ones(2))
    assert machine.log == fenced(TORCH, CUPY)
    assert total.tolist() == [2, 2]


def test_a_failed_call_is_waited_for(machine):
    with pytest.raises(RuntimeError, match="size"):
        machine.op(Array(torch.ones(2)), Array(torch.ones(3)))
    assert machine.log == fenced(CUPY, TORCH)
