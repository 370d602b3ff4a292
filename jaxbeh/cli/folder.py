"""Putting a set of results in a folder, whole, with nothing overwritten and nothing lost."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxbeh.errors import DataError, listing
from jaxbeh.results.files import free_paths, reason
from jaxbeh.system import scratch

# The files in a folder that are an earlier result.
FindEarlier = Callable[[Path], Sequence[Path]]


class Placed(NamedTuple):
    folder: Path
    remarks: Sequence[str]
    within_out: bool = True  # Whether `folder` is the one that was asked for, or a subfolder.


def require_writable(out: Path) -> None:
    """This makes no folder."""
    try:
        nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
        # On Windows, `tempfile` tries names for ever in a folder that refuses it.
        with scratch.folder_in(nearest):
            pass
    except OSError as error:
        raise DataError(f"Cannot write to {out}: {reason(error)}. Choose another --out.") from error


@contextlib.contextmanager
def placing(
    contents: Mapping[str, bytes],
    out: Path,
    stem: str,
    later: Collection[str],
    find_earlier: FindEarlier,
) -> Iterator[Placed]:
    """Write `contents` to `out`; or else to a new subfolder named after `stem`; or else elsewhere.

    The block may add the files named in `later`. Until it ends, other commands keep away.
    """
    with contextlib.ExitStack() as stack:
        try:
            hidden = stack.enter_context(scratch.folder_in(out))
            subfolder = _fill_and_reveal(hidden, contents, stem)
        except OSError as error:
            stack.close()
            placed = _elsewhere(contents, stem, f"Cannot write to {out}: {reason(error)}.")
        else:
            if scratch.has_rival(hidden):
                placed = Placed(subfolder, [f"Another command was writing to {out}."])
            else:
                placed = _move_up(subfolder, list(contents), later, find_earlier)
        yield placed


def _fill_and_reveal(hidden: Path, contents: Mapping[str, bytes], stem: str) -> Path:
    """From its one rename on, the results are safe whatever happens."""
    for name, content in contents.items():
        scratch.create(hidden / name, content)
    return _reveal(hidden, stem)


def _reveal(hidden: Path, stem: str) -> Path:
    while True:
        folder = next(free_paths(hidden.parent, stem))
        try:
            scratch.move(hidden, folder)
            return folder
        except OSError:
            if not os.path.lexists(folder):  # If it does, another command took the name first.
                raise


def _move_up(
    subfolder: Path, names: Sequence[str], later: Collection[str], find_earlier: FindEarlier
) -> Placed:
    """Exchange the results in `subfolder` for any earlier ones above it, wholly or not at all."""
    out = subfolder.parent
    try:
        earlier = find_earlier(out)
        # Windows and macOS take Summary.csv for summary.csv.
        wanted = {name.casefold() for name in (*names, *later)}
        taken = [path for path in out.iterdir() if path.name.casefold() in wanted]
    except OSError as error:
        return Placed(subfolder, [f"Cannot look through {out}: {reason(error)}."])
    if in_the_way := sorted(path.name for path in taken if path not in earlier):
        said = f"{out} already has {listing(in_the_way, quoted=False)}, which jaxbeh left alone."
        return Placed(subfolder, [said])
    aside = next(free_paths(out, "earlier"))
    moves = [(path, aside / path.name) for path in earlier]
    moves += [(subfolder / name, out / name) for name in names]
    failures = _move_all(moves)
    for folder in aside, subfolder:
        with contextlib.suppress(OSError):
            folder.rmdir()  # If it is empty.
    if failures:
        return Placed(subfolder, failures)
    return Placed(out, [f"The earlier result is now in {aside}."] if earlier else [])


def _move_all(moves: Sequence[tuple[Path, Path]]) -> list[str]:
    """If one move fails, undo the others and say so."""
    for done, (source, target) in enumerate(moves):
        try:
            target.parent.mkdir(exist_ok=True)
            scratch.move(source, target)
        except OSError as error:
            said = f"{source} may be open in another program, and cannot move: {reason(error)}."
            return [said, *_undo(moves[:done])]
    return []


def _undo(moves: Sequence[tuple[Path, Path]]) -> Iterator[str]:
    for source, target in reversed(moves):
        with contextlib.suppress(OSError):
            if not os.path.lexists(source):
                scratch.move(target, source)
        if os.path.lexists(target):
            yield f"{target} belongs in {source.parent}, but could not be moved back."


def _elsewhere(contents: Mapping[str, bytes], stem: str, failure: str) -> Placed:
    for find_parent in Path.cwd, Path.home:
        with contextlib.suppress(OSError, RuntimeError), scratch.folder_in(find_parent()) as hidden:
            folder = _fill_and_reveal(hidden, contents, f"jaxbeh-{stem}")
            return Placed(folder, [failure], within_out=False)
    try:
        # This one stays private, since other people share its parent.
        with scratch.folder_in(Path(tempfile.mkdtemp(prefix="jaxbeh-"))) as hidden:
            folder = _fill_and_reveal(hidden, contents, stem)
    except OSError as error:
        failure += " Nor can the current, home or temporary folder be used."
        raise OSError(failure) from error
    return Placed(folder, [failure, f"{folder} is temporary, so move it."], within_out=False)
