"""What `jb.fit` was asked, apart from the model."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from jaxbeh.arguments import fold_name
from jaxbeh.data.reading import Source, read_table
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Options
from jaxbeh.errors import ModelError, require_whole

MOST_CHAINS = 64
MOST_ITERATIONS = 1_000_000


@dataclass(frozen=True)
class Sampling:
    """Where neither `warmup` nor `draws` is given, a run that fails is repeated with more care."""

    chains: int = 4
    warmup: int | None = None
    draws: int | None = None

    def __post_init__(self) -> None:
        limits = {
            "chains": (1, MOST_CHAINS),
            "warmup": (20, MOST_ITERATIONS),
            "draws": (8, MOST_ITERATIONS),
        }
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            if value is not None:
                require_whole(name, value, least=least)
                if value > most:
                    raise ModelError(f"`{name}` is {value:,}, and the limit is {most:,}.")


@dataclass(frozen=True)
class Request:
    source: Source
    options: Options = field(default_factory=Options)
    by: tuple[str, ...] = ()
    method: str = "nuts"
    seed: int = 0
    sampling: Sampling = field(default_factory=Sampling)
    pool: bool = False  # Whether people whom nothing names are to be fitted as one.
    is_simulated: bool = False  # Whether the model drew these trials, so that none needs asking.

    def read(self, outcomes: Collection[str], **columns: Any) -> Table:
        """`outcomes` are the columns that the model explains. The rest go to `read_table`."""
        for name in self.by:
            if fold_name(name) in map(fold_name, outcomes):
                raise ModelError(f"Cannot fit by {name!r}, which is what the model explains.")
        for option in "rt_unit", "negative_rt":
            if getattr(self.options, option) and columns.get("rt") is None:
                raise ModelError(f"This model uses no times, so it takes no `{option}`.")
        return read_table(self.source, self.options, outcomes=list(outcomes), **columns)
