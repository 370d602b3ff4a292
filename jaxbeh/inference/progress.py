"""Progress: a bar on a terminal or in a notebook, and in a pipe a line now and then."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console

Advance = Callable[[float], None]  # Takes each share of a task as it is done.

QUIET_SECONDS = 15.0  # Before the first line, and at least between any two.
_MOST_SECONDS_BETWEEN_LINES = 600.0


@dataclass(eq=False)
class _Task:
    description: str
    done: float = 0.0

    def advance(self, amount: float) -> None:
        self.done += amount


_tasks: list[_Task] = []  # Those under way, from the outermost.
_changing_tasks = threading.Lock()


@contextlib.contextmanager
def progress(description: str) -> Iterator[Advance]:
    console = Console(stderr=True)
    if not _shows_bars(console):
        with _in_lines(description) as task:
            yield task.advance
        return
    import rich.progress  # Here, since a pipe needs none of it.

    with rich.progress.Progress(
        *rich.progress.Progress.get_default_columns()[:3],
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
    ) as bar:
        bar_task = bar.add_task(description, total=1)
        yield lambda amount: bar.advance(bar_task, amount)


@contextlib.contextmanager
def working(description: str) -> Iterator[None]:
    """Work of unknown length, which may have steps with a `progress`. It has lines, but no bar."""
    if _shows_bars(Console(stderr=True)):
        yield
        return
    with _in_lines(description):
        yield


def share_of(advance: Advance, share: float) -> Advance:
    """The progress of a step that is `share` of the whole task."""
    return lambda amount: advance(amount * share)


def _shows_bars(console: Console) -> bool:
    return console.is_jupyter or (console.is_terminal and not console.is_dumb_terminal)


@contextlib.contextmanager
def _in_lines(description: str) -> Iterator[_Task]:
    """A thread writes the lines, so that they also come while a program compiles."""
    task = _Task(description)
    ended = threading.Event()
    writer = threading.Thread(target=_write_lines, args=(ended,), daemon=True)
    try:
        with _changing_tasks:
            _tasks.append(task)
            if len(_tasks) == 1:
                writer.start()
        yield task
    finally:
        ended.set()
        with _changing_tasks, contextlib.suppress(ValueError):
            _tasks.remove(task)
        if writer.is_alive():
            writer.join()


def _write_lines(ended: threading.Event) -> None:
    """They grow rarer as the work goes on, so that a night's log stays short."""
    start = time.monotonic()
    elapsed = 0.0
    while not ended.wait(max(QUIET_SECONDS, min(elapsed / 4, _MOST_SECONDS_BETWEEN_LINES))):
        elapsed = time.monotonic() - start
        with _changing_tasks:
            tasks = list(_tasks)
        if tasks and sys.stderr:
            with contextlib.suppress(OSError, ValueError):  # The pipe may be closed.
                print(_line(tasks, elapsed), file=sys.stderr, flush=True)


def _line(tasks: list[_Task], elapsed: float) -> str:
    """Of the outermost task that has advanced, or else of the innermost."""
    task = next((task for task in tasks if task.done), tasks[-1])
    share = f", {min(task.done, 0.99):.0%} done" if task.done else ""
    return f"jaxbeh: {task.description}{share} ({timedelta(seconds=round(elapsed))} so far)"
