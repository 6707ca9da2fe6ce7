"""Running a case: check every entrant, then time them in turns."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import torch

from gnnkern.bench._case import Case, Entrant, WrongResultError

SECONDS_EACH = 0.15
_MIN_CALLS = 3
_MAX_CALLS = 51
_SLOW_SECONDS = 0.5  # a slower entrant gets two calls, and the faster of them counts
_BYTES_TO_CLEAR_CACHE = 256 << 20  # several times the largest L2

OnFailure = Callable[[Entrant, Exception], None]


@dataclass(frozen=True, eq=False)
class Timing:
    entrant: Entrant
    seconds: list[float]  # of each call

    @property
    def median(self) -> float:
        return median_low(self.seconds)


@dataclass(frozen=True)
class Result:
    """Our timing, and then that of each peer's fastest variant."""

    timings: list[Timing]

    @property
    def ours(self) -> float:
        return self.timings[0].median

    @property
    def peers(self) -> dict[str, float]:
        return {timing.entrant.name: timing.median for timing in self.timings[1:]}


def race(
    case: Case,
    seconds_each: float = SECONDS_EACH,
    on_failure: OnFailure | None = None,
    hopeless: float = math.inf,
) -> Result:
    """Time each entrant for about `seconds_each`, or raise `WrongResultError`.

    With `on_failure`, a peer that raises or is wrong is passed to it and leaves the race. A slow
    peer whose first call takes `hopeless` times the fastest peer's is not called again.
    """
    seconds, ours = _call(case.device, case.ours)
    timings = [Timing(case.ours, [seconds]), *(Timing(peer, []) for peer in case.peers)]

    def call(timing: Timing) -> bool:
        """Times one call, and checks it if it is the first. Says whether the entrant stays."""
        try:
            seconds, result = _call(case.device, timing.entrant)
            if not timing.seconds:
                case.check(ours, timing.entrant, result)
        except Exception as error:
            is_ours = timing is timings[0] or type(error) is WrongResultError
            if is_ours or on_failure is None:
                raise
            on_failure(timing.entrant, error)
            timings.remove(timing)
            return False
        timing.seconds.append(seconds)
        return True

    for timing in timings[1:]:
        call(timing)
    ours = None  # it may be large
    cutoff = hopeless * min((timing.median for timing in timings[1:]), default=math.inf)
    turns = []
    for timing in list(timings):
        times = timing.seconds
        if timing is not timings[0] and times[0] > max(cutoff, seconds_each):
            continue
        # A second call, free of one-off costs, tells how many calls fit in the time.
        if not call(timing):
            continue
        fewest = _MIN_CALLS if min(times) < _SLOW_SECONDS else 2
        calls = min(max(round(seconds_each / min(times)), fewest), _MAX_CALLS)
        if calls > fewest or times[0] > 2 * times[1]:
            del times[0]  # only the slowest keep their cold call, unless it compiled something
        turns += [timing] * (calls - len(times))
    # Shuffled, so that drift in the machine's speed and a neighbour's cache fall on all alike.
    random.Random(0).shuffle(turns)
    for timing in turns:
        if timing in timings:
            call(timing)

    fastest: dict[str, Timing] = {}
    for timing in timings[1:]:
        rival = fastest.get(timing.entrant.name, timing)
        fastest[timing.entrant.name] = min(timing, rival, key=lambda each: each.median)
    return Result([timings[0], *fastest.values()])


def _call(device: torch.device, entrant: Entrant) -> tuple[float, Any]:
    entrant.prepare()
    return _timed_on_gpu(device, entrant.run) if device.type == "cuda" else _timed(entrant.run)


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def _timed_on_gpu(device: torch.device, run: Callable[[], Any]) -> tuple[float, Any]:
    """The device's time from a cold cache. The host begins `run` while the cache is cleared."""
    stream = torch.cuda.current_stream(device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.zeros(_BYTES_TO_CLEAR_CACHE // 4, device=device)
    start.record(stream)
    result = run()
    end.record(stream)
    end.synchronize()
    return start.elapsed_time(end) / 1e3, result
