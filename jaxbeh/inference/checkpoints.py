"""The steps of a long fit, saved as they end under a digest of all that they depend on."""

import contextlib
import hashlib
import io
import os
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbeh.errors import ModelError
from jaxbeh.numerics import precision
from jaxbeh.system import checksums, home, scratch

Arrays = dict[str, np.ndarray]


class _Job(NamedTuple):
    folder: Path
    model: str


_job: ContextVar[_Job | None] = ContextVar("checkpoint", default=None)


@contextlib.contextmanager
def saving_in(folder: str | os.PathLike[str] | None, model: str) -> Iterator[None]:
    """Keep checkpoints in `folder`, if any. `model` describes what the inputs' arrays do not."""
    if folder and jax.process_count() > 1:
        raise ModelError("A fit that several processes share takes no `checkpoint`.")
    token = _job.set(_Job(prepare(folder), model) if folder else None)
    try:
        yield
    finally:
        _job.reset(token)


def digest(inputs: Any) -> str:
    """Of a tree's numbers and texts. It is empty, and free, if nothing is being saved."""
    if (job := _job.get()) is None:
        return ""
    total = hashlib.sha256(f"{version('jaxbeh')} {precision.current()} {job.model}".encode())
    for path, leaf in jax.tree.leaves_with_path(inputs):
        array = np.asarray(leaf)
        total.update(f"{path} {array.shape}".encode() + array.tobytes())
    return total.hexdigest()[:24]


def kept(inputs: Any, compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` gives, or gave before for the same `inputs`."""
    if (job := _job.get()) is None:
        return compute()
    path = job.folder / f"{digest(inputs)}.npz"
    if content := _recall(path):
        with np.load(io.BytesIO(content)) as saved:
            return dict(saved)
    arrays = compute()
    packed = io.BytesIO()
    np.savez(packed, **arrays)  # pyright: ignore[reportArgumentType]
    content = packed.getvalue()
    keep(path, content + checksums.of(content))
    return arrays


def prepare(folder: str | os.PathLike[str]) -> Path:
    """Make the folder before the work, and clear what a killed run left half written."""
    folder = home.expanded(folder)
    folder.mkdir(parents=True, exist_ok=True)
    scratch.clear_leftovers(folder)
    return folder


def keep(path: Path, content: bytes) -> None:
    """A checkpoint that cannot be saved is no reason to lose the work."""
    try:
        scratch.write(path, content)
    except OSError as error:
        text = f"Cannot save a checkpoint in {path.parent}: {error.strerror}. The work goes on."
        warnings.warn(text, stacklevel=2)


def _recall(path: Path) -> bytes | None:
    """None, if the checkpoint is absent or damaged."""
    try:
        return checksums.checked(path.read_bytes())
    except OSError:
        return None
