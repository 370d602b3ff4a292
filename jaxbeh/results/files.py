"""Writing a file that the user named, and tables with the user's labels kept as text."""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbeh.system import home, interrupts, scratch

_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """If `path` cannot be written, it stays as it was, and the error says where a copy went.

    The error may end a script, and with it the only other copy of a long fit.
    """
    path = home.expanded(path)
    with interrupts.postponed(only_once=True):
        try:
            if path.is_dir():
                raise IsADirectoryError("It is a folder, where the name of a file is needed")
            scratch.write(path, content)
        except OSError as error:
            message = f"Cannot write {path}: {reason(error)}.{_rescue(path, content)}"
            explained = type(error)(message)
            explained.errno = error.errno
            raise explained from error


def reason(error: OSError) -> str:
    """Without the hidden name that was being written."""
    return (error.strerror or str(error)).rstrip(".")


def free_paths(folder: Path, stem: str, suffix: str = "") -> Iterator[Path]:
    """`stem-1`, `stem-2` and so on, but for those that exist."""
    paths = (folder / f"{stem}-{number}{suffix}" for number in itertools.count(1))
    return (path for path in paths if not os.path.lexists(path))


def _rescue(path: Path, content: bytes) -> str:
    with contextlib.suppress(OSError):
        copy = next(free_paths(path.parent, path.stem, path.suffix))
        scratch.write(copy, content)
        return f" It was written to {copy} instead."
    with contextlib.suppress(OSError):
        copy = Path(tempfile.mkdtemp(prefix="jaxbeh-")) / f"rescued{path.suffix}"
        scratch.write(copy, content)
        return f" It was written to {copy} instead. That folder is temporary, so move it."
    return ""


def as_csv(table: pd.DataFrame) -> bytes:
    """A table in which no label can be taken for a spreadsheet formula."""
    safe = table.copy(deep=False)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        changed = {x: _as_text(x) for x in safe[name].unique() if _as_text(x) is not x}
        if changed:
            safe[name] = safe[name].astype(object).replace(changed)
    text = safe.rename(columns=_as_text).to_csv(index=False)
    # Excel needs a byte order mark to read UTF-8. Simpler readers are spared it where they can be.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="backslashreplace")


def _as_text(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value
