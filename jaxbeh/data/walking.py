"""The files in a folder, and those that the folder itself declares to be something else."""

import json
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from jaxbeh.data.labels import natural
from jaxbeh.errors import DataError

ENTITIES = ("sub", "ses", "task", "run")
_EVENTS = re.compile(r"sub-[^_]+_(.*_)?(events|beh)\.(?!json)[\w.]+")
_NOT_EVENTS = re.compile(r"_(physio|stim|scans|sessions)\.|\.json$")
_WRITTEN = re.compile(rb'"written": (\[[^\]]*\])')


def walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, str | None]]:
    """Every file below a folder, with the reason for not opening it, if there is one."""
    is_bids = any(_EVENTS.fullmatch(x.name) for x in folder.glob("sub-*/**/sub-*"))
    for path, reason in _walk(folder, seen):
        if is_bids and not reason:
            reason = _reason_in_bids(path.relative_to(folder))
        yield path, reason


def _reason_in_bids(path: Path) -> str | None:
    """`path` starts below the data set's folder."""
    if not path.parts[0].startswith("sub-"):
        return "outside the subjects' folders of BIDS"
    return "of another kind in BIDS" if _NOT_EVENTS.search(path.name) else None


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, str | None]]:
    seen.add(folder.resolve())
    try:
        entries = sorted(
            folder.iterdir(), key=lambda x: (x.is_symlink() and x.is_dir(), natural(x.name))
        )
    except OSError as error:
        raise DataError(f"Cannot read {folder}: {error.strerror}.") from error
    results = _results(folder / "fit.nc")
    for path in entries:
        if path.name.startswith((".", "~$")) or path.name == "__MACOSX":
            yield path, "that the system hides"
        elif path.name in results:
            yield path, "of jaxbeh's results"
        elif not path.is_dir():
            yield path, None
        elif path.resolve() in seen:
            yield path, "linking to a folder that was read"
        else:
            yield from _walk(path, seen)


def _results(fit: Path) -> set[str]:
    """A command lists the files that it wrote in the header of its fit, which is plain text."""
    try:
        with fit.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            listed = [json.loads(names) for names in _WRITTEN.findall(data)]
    except (OSError, ValueError):
        return set()
    return set().union(*listed) - {"simulated.csv"}  # The demo's data.


def entities(path: Path) -> dict[str, str]:
    """BIDS keeps the subject, session, task and run in a file's name."""
    parts = path.name.split(".")[0].split("_") if path.name.startswith("sub-") else ()
    pairs = (part.partition("-") for part in parts)
    return {key: value for key, _, value in pairs if key in ENTITIES and value and len(parts) > 1}
