"""The writing of one command's results: what went where, and what failed."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Self

from jaxbeh.cli.folder import FindEarlier, placing
from jaxbeh.cli.terminal import show
from jaxbeh.errors import listing
from jaxbeh.results.files import reason
from jaxbeh.system import interrupts


class Writing:
    """Within its block, `place` what must survive, and then `add` the rest.

    If the block is cut short, as by Ctrl-C, it says where the results are.
    """

    def __init__(self, out: Path, *, stem: str) -> None:
        self.folder: Path | None = None
        self.as_asked = True  # Whether everything is in `out` or a subfolder.
        self._out = out
        self._stem = stem
        self._names: set[str] = set()
        self._remarks: list[str] = []
        self._claim = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._claim.close()
        if error_type:
            self.show()

    def place(
        self, contents: Mapping[str, bytes], later: Collection[str], find_earlier: FindEarlier
    ) -> None:
        with interrupts.postponed(), self.attempting("the results"):
            placed = self._claim.enter_context(
                placing(contents, self._out, self._stem, later, find_earlier)
            )
            self.folder = placed.folder
            self.as_asked &= placed.within_out
            self._names.update(contents)
            self._remarks += placed.remarks

    def add(self, name: str, write: Callable[[Path], None]) -> None:
        if self.folder:
            with self.attempting(name):
                write(self.folder / name)
                self._names.add(name)

    @contextlib.contextmanager
    def attempting(self, what: str) -> Iterator[None]:
        """A failure in the block is reported, and costs nothing else."""
        try:
            yield
        except Exception as error:
            cause = reason(error) if isinstance(error, OSError) else repr(error)
            self._remarks.append(f"Did NOT write {what}. {cause}.")
            self.as_asked = False

    def show(self) -> None:
        if self._names:
            show(f"Wrote {listing(sorted(self._names), most=30, quoted=False)} to {self.folder}.")
        for remark in self._remarks:
            show(remark)
