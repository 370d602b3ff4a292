"""Keeping Ctrl-C out of steps that must not be left half done."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence
from types import FrameType


@contextlib.contextmanager
def postponed(*, only_once: bool = False) -> Iterator[Sequence[BaseException]]:
    """Ctrl-C takes effect when the block ends. With `only_once`, a second one does so at once.

    Yields the interrupts so far, so that the block can wind down.
    """
    waiting: list[BaseException] = []
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield waiting  # No interrupt can be raised here.
        return

    def postpone(number: int, frame: FrameType | None) -> None:
        try:
            usual(number, frame)
        except BaseException as interrupt:
            if only_once and waiting:
                raise
            waiting.append(interrupt)

    signal.signal(signal.SIGINT, postpone)
    try:
        yield waiting
    finally:
        signal.signal(signal.SIGINT, usual)
        if waiting:
            raise waiting[0]
