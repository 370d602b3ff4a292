"""The contrasts that a report shows unasked: each parameter by each of its predictors."""

import contextlib
from typing import TYPE_CHECKING

import pandas as pd

from jaxbeh.errors import ModelError
from jaxbeh.results.questions.contrasts import contrast
from jaxbeh.results.questions.grid import Grid

if TYPE_CHECKING:
    from jaxbeh.results.fit import Fit

_MOST_LEVELS = 6
_MOST_TABLES = 12
_MANY_GROUPS = 5


def usual_contrasts(fit: "Fit") -> dict[str, pd.DataFrame]:
    """Under their titles. Each keeps the parameter's other factors apart."""
    converged = fit.overview()["converged"].sum()
    average = not fit.model.groupings and len(fit.by) == 1 and converged >= _MANY_GROUPS
    is_brief = average or len(fit._keys) < _MANY_GROUPS
    tables = {}
    for formula in fit.model.formulas if converged and is_brief else ():
        name = formula.parameter
        for variable in formula.variables:
            if len(tables) == _MOST_TABLES:
                return tables
            with contextlib.suppress(ModelError):  # One that would mislead is left out.
                grid = fit._measure(name).grid
                factors = [x for x in grid.variables if _is_like_a_factor(grid, x)]
                if variable in factors or grid.column(variable).dtype != "category":
                    within = [other for other in factors if other != variable]
                    title = f"{name} by {variable}"
                    title += f", averaged over {fit.by[0]}" if average else ""
                    tables[title] = contrast(fit, name, variable, within, average=average)
    return tables


def _is_like_a_factor(grid: Grid, variable: str) -> bool:
    column = grid.column(variable)
    return column.nunique() <= (_MOST_LEVELS if column.dtype == "category" else 2)
