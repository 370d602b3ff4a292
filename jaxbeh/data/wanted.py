"""What a caller asks of the reader: the user's options, and the columns that a model needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from jaxbeh.arguments import fold_name
from jaxbeh.errors import DataError, suggest

_CHOICES = {
    "rt_unit": ("s", "ms", "seconds", "milliseconds"),
    "decimal": (".", ","),
    "negative_rt": ("signed", "missing", "early"),
}


@dataclass(frozen=True)
class Options:
    """The arguments of `jb.read` that say how to read a source."""

    where: Mapping[str, Any] | None = None
    rt_unit: str | None = None
    names: Sequence[str] | None = None
    encoding: str | None = None
    decimal: str | None = None
    recode: Mapping[str, Mapping[Any, Any]] | None = None
    negative_rt: str | None = None

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            value = getattr(self, option)
            if value is not None and value not in choices:
                raise DataError(f"{option} cannot be {value!r}. {suggest(value, choices)}")
        if not isinstance(self.where or {}, Mapping):
            raise DataError(
                f"`where` maps columns to values, as in {{'block': 2}}; got {self.where!r}."
            )
        changes = self.recode.values() if isinstance(self.recode, Mapping) else [None]
        if self.recode and not all(isinstance(change, Mapping) for change in changes):
            raise DataError(
                "`recode` maps columns to their changes, as in {'rt': {9999: None}}; "
                f"got {self.recode!r}."
            )
        if self.names is not None:
            listed = [self.names] if isinstance(self.names, str) else map(str, self.names)
            object.__setattr__(self, "names", list(listed))


@dataclass(frozen=True)
class Wanted:
    """`columns` are all that must exist. Of them, a model explains the `outcomes`."""

    columns: tuple[str, ...] = ()
    rt: str | None = None
    outcomes: tuple[str, ...] = ()
    options: Options = field(default_factory=Options)
    is_design: bool = False  # Whether the rows are trials to simulate, to be taken as they are.

    @property
    def where(self) -> Mapping[str, Any]:
        return self.options.where or {}

    @property
    def recode(self) -> Mapping[str, Mapping[Any, Any]]:
        return self.options.recode or {}

    @property
    def responses(self) -> tuple[str, ...]:
        return tuple(name for name in self.outcomes if name != self.rt)

    @cached_property
    def folded(self) -> frozenset[str]:
        return frozenset(map(fold_name, self.columns))

    def found_in(self, header: Iterable[Any]) -> int:
        """How many of the columns a header has."""
        return len(self.folded.intersection(map(fold_name, header)))

    def is_outcome(self, name: Any) -> bool:
        return any(x and fold_name(x) == fold_name(name) for x in (self.rt, *self.outcomes))
