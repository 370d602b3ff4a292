"""Writing under a hidden name and then renaming, so that a file is whole or absent.

A writer holds a lock beside its hidden name. The system frees the lock of a process that is
killed, which is how the next writer tells leftovers from work in progress.
"""

import contextlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_HIDDEN = re.compile(r"(\.[0-9a-f]{32}\.part|\.writing-[0-9a-f]{16})(\.lock)?")
_RESULT = re.compile(
    r"(summary|cells|overview|trials|subjects|roc|boundary|support|previous_trial|curves|groups"
    r"|learning_trials|simulated)\.csv|plot-\w+\.\w+|fit\.nc|report\.html|\.[0-9a-f]{32}\.part"
)
_SECONDS_BETWEEN_TRIES = (0.05, 0.15, 0.5)
_SECONDS_FOR_LOCK = 1  # Another writer may be testing it.


def write(path: Path, content: bytes) -> None:
    """A failure leaves `path` as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _claimed(path.parent / f".{uuid.uuid4().hex}.part") as hidden:
        create(hidden, content)
        move(hidden, path)


def create(path: Path, content: bytes) -> None:
    """Write a hidden file, or one in a hidden folder, through to the disk."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def folder_in(parent: Path) -> Iterator[Path]:
    """A hidden folder, which is deleted unless the block moves it."""
    parent.mkdir(parents=True, exist_ok=True)
    with _claimed(parent / f".writing-{uuid.uuid4().hex[:16]}") as hidden:
        hidden.mkdir()  # On Windows, `tempfile`'s folders pass private permissions to their files.
        yield hidden


def has_rival(hidden: Path) -> bool:
    """Whether another writer is within `folder_in` of the same parent. Of two, one sees it."""
    others = _hidden_in(hidden.parent) - {hidden}
    return any(not _clear(path) for path in others if path.name.startswith(".writing-"))


def move(source: Path, target: Path) -> None:
    """On Windows, a virus scanner or an indexer holds a new file for a moment."""
    for seconds in _SECONDS_BETWEEN_TRIES:
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def clear_leftovers(folder: Path) -> None:
    """Delete what killed writers left in `folder`."""
    for hidden in _hidden_in(folder):
        _clear(hidden)
    # Those of version 0.1.0 have no lock, and a name that a user's folder could have too.
    with contextlib.suppress(OSError):
        for hidden in folder.glob(".writing-????????/"):
            names = [path.name for path in hidden.iterdir()]
            if names and all(map(_RESULT.fullmatch, names)):
                _delete(hidden)


@contextlib.contextmanager
def _claimed(hidden: Path) -> Iterator[Path]:
    clear_leftovers(hidden.parent)
    lock = FileLock(_lock_of(hidden))
    try:
        # Some network drives have no locks. There nobody can take this one, so nobody clears it.
        with contextlib.suppress(OSError, NotImplementedError):
            lock.acquire(timeout=_SECONDS_FOR_LOCK)
        yield hidden
    finally:
        _delete(hidden)
        lock.release()
        _delete(_lock_of(hidden))


def _hidden_in(folder: Path) -> set[Path]:
    try:
        matches = [_HIDDEN.fullmatch(path.name) for path in folder.iterdir()]
    except OSError:
        return set()
    return {folder / match[1] for match in matches if match}


def _clear(hidden: Path) -> bool:
    """Returns False, and deletes nothing, if its writer may be alive."""
    try:
        with FileLock(_lock_of(hidden), timeout=0):
            _delete(hidden)
            # While it is held, so that a writer that is about to take it makes a new one.
            _delete(_lock_of(hidden))
    except (OSError, NotImplementedError):
        return False
    return True


def _lock_of(hidden: Path) -> Path:
    return hidden.with_name(f"{hidden.name}.lock")


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
