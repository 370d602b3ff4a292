"""A table of results before it is joined: what labels its rows, and its numbers."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jaxbeh.columns import apart, beside, restored
from jaxbeh.data.labels import as_factor


class Labelled(NamedTuple):
    """A table of results, held as three frames with the same rows so that no names can clash.

    `keys` name each row's group or person, and `conditions` its levels of the formulas' variables.
    Both keep the user's names for their columns. `values` has the package's own columns, such as
    `parameter` and `estimate`.
    """

    keys: pd.DataFrame
    conditions: pd.DataFrame
    values: pd.DataFrame

    @classmethod
    def of(
        cls,
        values: pd.DataFrame,
        *,
        keys: pd.DataFrame | None = None,
        conditions: pd.DataFrame | None = None,
    ) -> Self:
        no_columns = values[[]]
        parts = (no_columns if part is None else part for part in (keys, conditions, values))
        return cls._make(part.reset_index(drop=True) for part in parts)

    @classmethod
    def from_cells(cls, table: pd.DataFrame, by: Sequence[str], variables: Collection[str]) -> Self:
        """Undo `table`, for a fit's cells. `variables` are those of its formulas."""
        keys, rest = apart(table, by)
        conditions = rest.loc[:, "parameter":"estimate"].iloc[:, 1:-1]
        values = rest.drop(columns=conditions.columns)
        return cls(keys, restored(conditions, variables), values)

    @classmethod
    def end_to_end(cls, parts: Collection[Self]) -> Self:
        return cls._make(
            pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True)
        )

    def rows(self, chosen: np.ndarray) -> Self:
        """By position or by mask."""
        return self._make(part.iloc[chosen].reset_index(drop=True) for part in self)

    def within(self, groups: pd.DataFrame, columns: Collection[str]) -> Self:
        """With `groups`, which has a row for each row, as the first keys.

        They replace keys of the same name, and conditions too if those are among the data's
        `columns`. A race's `match` is not.
        """
        shared = [name for name in self.conditions if name in groups and name in columns]
        other_keys = self.keys.drop(columns=groups.columns, errors="ignore")
        keys = pd.concat([groups.reset_index(drop=True), other_keys], axis=1)
        return self._replace(keys=keys, conditions=self.conditions.drop(columns=shared))

    def in_order(self, predictors: pd.DataFrame) -> Self:
        return self._replace(
            keys=in_order(self.keys, predictors), conditions=in_order(self.conditions, predictors)
        )

    def table(self) -> pd.DataFrame:
        """The keys, any `parameter`, the conditions, and then the other values."""
        labels = beside(self.keys, self.conditions)
        table = beside(labels, self.values)
        if "parameter" in self.values:
            table.insert(self.keys.shape[1], "parameter", table.pop("parameter"))
        return table


def in_order(labels: pd.DataFrame, data: pd.DataFrame) -> pd.DataFrame:
    """With the whole data's order of labels, which joining groups that lack some has lost."""
    lost = [name for name in labels if name in data and labels[name].dtype != "category"]
    labelled = [name for name in lost if not pd.api.types.is_numeric_dtype(data[name])]
    return labels.astype({name: as_factor(data[name]).dtype for name in labelled})


def stack_cells(cells: Mapping[str, Labelled]) -> Labelled:
    """Each parameter's cells in one table, with gaps where a predictor does not apply."""
    whole = Labelled.end_to_end(cells.values())
    names = np.repeat(list(cells), [len(part.values) for part in cells.values()])
    whole.values.insert(0, "parameter", names)
    return whole._replace(conditions=_with_gaps([part.conditions for part in cells.values()]))


def _with_gaps(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    stacked = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    dtypes = {name: part[name].dtype for part in parts for name in part}
    for part in parts:  # A number that one formula makes a factor stays a number.
        dtypes |= dict.fromkeys(part.select_dtypes("number"), np.dtype(float))
    for name in stacked:
        in_parts = {part[name].dtype if name in part else None for part in parts}
        if len(in_parts) == 1:
            dtypes[name] = in_parts.pop()  # pyright: ignore[reportArgumentType]
        elif pd.api.types.is_bool_dtype(dtypes[name]):
            dtypes[name] = pd.CategoricalDtype([False, True], ordered=True)  # A gap is not true.
    return stacked.astype(dtypes)


def cell_name(cell: pd.Series) -> str:
    """`match=True, E=speed`."""
    return ", ".join(f"{name}={level_name(value)}" for name, value in cell.dropna().items())


def level_name(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
