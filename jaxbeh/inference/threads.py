"""Jobs in threads, none of which outlives the call."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from jaxbeh.numerics import devices, precision
from jaxbeh.system import interrupts

_SECONDS_PER_WAIT = 0.1

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def run_all(
    jobs: Iterable[Callable[[], _Result]], workers: int, stop: threading.Event | None = None
) -> list[_Result]:
    """Each job's result. An error or Ctrl-C cancels jobs that have not begun, and sets `stop`."""
    results = []
    # A pool that is interrupted while it starts or joins a thread loses track of that thread.
    with interrupts.postponed(only_once=True) as interrupted:
        pool = ThreadPoolExecutor(workers)
        try:
            for future in [pool.submit(job) for job in jobs]:
                while not (interrupted or future.done()):
                    wait([future], _SECONDS_PER_WAIT)
                if interrupted:
                    break
                results.append(future.result())
        finally:
            if stop:
                stop.set()
            pool.shutdown(cancel_futures=True)
    return results


def in_threads(job: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Each item's result, in this precision. An interruption cancels what has not begun."""
    chosen = precision.current()

    def run(item: _Item) -> _Result:
        with precision.scope(chosen):
            return job(item)

    return run_all([partial(run, item) for item in items], cores())


def cores(*, may_be_sharded: bool = True) -> int:
    """How many threads to use. Devices that work together must get their programs in one order."""
    if may_be_sharded and devices.mesh():
        return 1
    affinity: Callable[[int], set[int]] | None = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
