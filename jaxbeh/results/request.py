"""What `jb.fit` was asked, apart from the model."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from jaxbeh.data.headers import fold_name
from jaxbeh.data.reading import Source, read_table
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Options
from jaxbeh.errors import ModelError
from jaxbeh.inference.nuts.options import Sampling
from jaxbeh.results.draws import Draws
from jaxbeh.results.fit import Fit, versions

Result = TypeVar("Result", bound=Fit)


@dataclass(frozen=True)
class Request:
    source: Source
    options: Options = field(default_factory=Options)
    by: tuple[str, ...] = ()
    method: str = "nuts"
    seed: int = 0
    sampling: Sampling = field(default_factory=Sampling)

    def read(self, outcomes: Collection[str], **columns: Any) -> Table:
        """`outcomes` are the columns that the model explains. The rest go to `read_table`."""
        for name in (x for x in self.by if fold_name(x) in map(fold_name, outcomes)):
            raise ModelError(f"Cannot fit by {name!r}, which is what the model explains.")
        for option in "rt_unit", "negative_rt":
            if getattr(self.options, option) and columns.get("rt") is None:
                raise ModelError(f"This model uses no times, so it takes no `{option}`.")
        return read_table(self.source, self.options, outcomes=list(outcomes), **columns)

    def result(
        self,
        kind: type[Result],
        model: Any,
        notes: Iterable[str],
        tables: Mapping[str, pd.DataFrame],
        draws: tuple[Draws, ...],
    ) -> Result:
        return kind(model, self.method, self.by, self.seed, tuple(notes), versions(), tables, draws)
