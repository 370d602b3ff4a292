"""The contrasts that a report shows unasked: each parameter by each of its predictors."""

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import pandas as pd

from jaxbeh.errors import ModelError
from jaxbeh.results.questions.contrasts import contrast
from jaxbeh.results.questions.grid import Grid

if TYPE_CHECKING:
    from jaxbeh.results.fit import Fit

_MOST_LEVELS = 6
_MOST_QUESTIONS = 12  # Those that are refused count too, since they also take time.
_MANY_GROUPS = 5


def usual_contrasts(fit: "Fit") -> dict[str, pd.DataFrame]:
    """Under their titles. Each keeps the parameter's other factors apart."""
    converged = fit.overview()["converged"].sum()
    average = not fit.model.groupings and len(fit.by) == 1 and converged >= _MANY_GROUPS
    is_brief = average or len(fit._keys) < _MANY_GROUPS
    if not (converged and is_brief):
        return {}
    tables = {}
    for name, variable, within in islice(_questions(fit), _MOST_QUESTIONS):
        title = f"{name} by {variable}"
        title += f", averaged over {fit.by[0]}" if average else ""
        with contextlib.suppress(ModelError):  # One that would mislead is left out.
            tables[title] = contrast(fit, name, variable, within, average=average)
    return tables


def _questions(fit: "Fit") -> Iterator[tuple[str, str, list[str]]]:
    """A parameter, one of its predictors, and its other factors."""
    for formula in fit.model.formulas:
        if not formula.variables:
            continue
        with contextlib.suppress(ModelError):
            grid = fit._measure(formula.parameter).grid
            factors = [x for x in grid.variables if _is_like_a_factor(grid, x)]
            for variable in formula.variables:
                if variable in factors or grid.is_number(variable):
                    within = [other for other in factors if other != variable]
                    yield formula.parameter, variable, within


def _is_like_a_factor(grid: Grid, variable: str) -> bool:
    column = grid.column(variable)
    return column.nunique() <= (_MOST_LEVELS if column.dtype == "category" else 2)
