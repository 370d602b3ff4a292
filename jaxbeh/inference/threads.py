"""Jobs in threads, none of which outlives the call."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from jaxbeh.system import interrupts

_SECONDS_PER_WAIT = 0.1


def run_all(
    jobs: Iterable[Callable[[], Any]], workers: int, stop: threading.Event | None = None
) -> list[Any]:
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
