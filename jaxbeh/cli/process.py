"""The process-wide settings that make a command quick."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NoReturn

# Those of the running command, which its report repeats.
arguments: ContextVar[Sequence[str]] = ContextVar("arguments", default=())


def run_lean(command: Callable[[], int]) -> NoReturn:
    """Run a command and exit with its status, sparing a second of housekeeping."""
    # Importing and tracing make millions of objects that live on, and are not worth scanning.
    gc.set_threshold(1_000_000)
    # A pipe on Windows has a code page that lacks most letters.
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    status = command()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)  # Every file is closed by now, and unloading JAX is slow.
