"""Trials divided into few enough conditions to set their data against a fit's predictions."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.columns import assigned, beside
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.labels import as_factor

_STRETCHES = 5


def conditions_of(predictors: pd.DataFrame, *, most: int, most_numbers: int, parts: int) -> Groups:
    """A column that would make over `most` conditions is ignored.

    One with over `most_numbers` numbers is cut into equal `parts`.
    """
    shown = pd.DataFrame(index=range(len(predictors)))
    conditions = split(shown, [])
    for name, column in predictors.items():
        is_cut = pd.api.types.is_numeric_dtype(column) and column.nunique() > most_numbers
        levels = _ranges(column, parts, "{:.4g}") if is_cut else as_factor(column).array
        wider = assigned(shown, {name: levels})
        finer = split(wider, list(wider))
        if len(finer) <= most:
            shown = wider
            conditions = finer
    return conditions


def with_stretches(predictors: pd.DataFrame, places: Int[np.ndarray, " trials"]) -> pd.DataFrame:
    """With a column `trials`, such as `1 to 20`, for the fifth of the runs that each lies in."""
    return beside(predictors, {"trials": _ranges(pd.Series(places), _STRETCHES, "{}")})


def _ranges(column: pd.Series, parts: int, form: str) -> pd.Categorical:
    part = pd.qcut(column, parts, labels=False, duplicates="drop").fillna(0).to_numpy()
    ranges = column.groupby(part).agg(lambda x: f"{form} to {form}".format(x.min(), x.max()))
    codes, labels = pd.factorize(ranges)
    return pd.Categorical.from_codes(codes[ranges.index.get_indexer(part)], labels, ordered=True)
