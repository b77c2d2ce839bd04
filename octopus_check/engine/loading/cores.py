"""How many threads torch may use: no more than the cores that other programs leave free.

Its threads wait for each other after every operation, so one that shares its core holds up all the rest.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil
import torch

from octopus_check.engine.loading import cgroups

WINDOW_SECONDS = 0.25  # the system counts time in hundredths of a second
NEARLY_FREE = 0.7  # of a core. A program that contends with one of our threads still takes half of it


class Usage(NamedTuple):
    clock: float
    cores: int  # that this process may run on
    others: float  # seconds that other programs have spent on them

    @classmethod
    def now(cls) -> "Usage":
        times = psutil.cpu_times(percpu=True)
        if hasattr(os, "sched_getaffinity"):
            allowed = os.sched_getaffinity(0)
            times = [each for core, each in enumerate(times) if core in allowed] or times
        # A program of low priority gives way, unless ours is low too.
        is_low = hasattr(os, "nice") and os.nice(0) > 0
        busy = sum(each.user + each.system + (each.nice if is_low else 0) for each in times)
        return cls(time.monotonic(), len(times), busy - time.process_time())


class FreeCores:
    def __init__(self) -> None:
        self._last = Usage.now()
        self._most = self._count = math.ceil(min([self._last.cores, *cgroups.quotas()]))

    def count(self) -> int:
        """In the latest window."""
        if time.monotonic() - self._last.clock >= WINDOW_SECONDS:
            before, self._last = self._last, Usage.now()
            taken = (self._last.others - before.others) / (self._last.clock - before.clock)
            self._count = max(1, min(self._most, math.floor(self._last.cores - taken + 1 - NEARLY_FREE)))
        return self._count


_free = FreeCores()


@contextmanager
def on_free_cores() -> Iterator[None]:
    """The program's own number of threads is the most, and is put back."""
    usual, free = torch.get_num_threads(), _free.count()
    if free >= usual:
        yield
        return
    torch.set_num_threads(free)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


class inference(torch.inference_mode):
    """Work with no gradients, on the free cores. On a generator, they are counted again each time that it resumes."""

    def __enter__(self) -> None:
        self._threads = on_free_cores()
        self._threads.__enter__()
        super().__enter__()

    def __exit__(self, exc_type: Any, exc_value: Any, traceback: Any) -> None:
        super().__exit__(exc_type, exc_value, traceback)
        self._threads.__exit__(None, None, None)
