"""What detection adds to the tables of any fit, and its table of people and its ROC."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Bool, Float

from jaxbeh.core.draws import Z, standard_error
from jaxbeh.core.estimate import Estimate, Intervals
from jaxbeh.results import tables
from jaxbeh.results.labelled import Labelled
from jaxbeh.sdt import correlation
from jaxbeh.sdt.model import IF_CORRELATED, MEANS
from jaxbeh.sdt.observers import ObserverProblem
from jaxbeh.sdt.problem import problem_of
from jaxbeh.sdt.quantities import MEASURES, derive

_ENDS = ["lower", "upper"]
_LIMITS = ["estimate", *_ENDS]


def of_group(estimate: Estimate) -> tables.GroupTables:
    """The widths of ratings are in the summary, and have no cells."""
    problem = estimate.problem
    if estimate.limits is None:
        summary, cells, notes = tables.of_draws(estimate)
    elif isinstance(problem, ObserverProblem):
        summary, cells, notes = _of_observer(estimate, estimate.limits)
    else:
        summary, cells, notes = tables.of_draws(estimate)
        if IF_CORRELATED in problem.derived:
            _widen_profile_limits(estimate, summary, cells.values)
    cells = cells.rows(_rows(cells.values, *MEANS, *problem.derived))
    return tables.GroupTables(summary, cells, notes)


def _rows(table: pd.DataFrame, *parameters: str) -> Bool[np.ndarray, " rows"]:
    return table["parameter"].isin(parameters).to_numpy()


def _widen_profile_limits(estimate: Estimate, summary: pd.DataFrame, cells: pd.DataFrame) -> None:
    """In place: those of `sigma_s`, with the correlation's error added on the log scale."""
    extreme = -Z * correlation.PRIOR_SD
    factor = correlation.factor_on_sigma_s(estimate.problem.structure, estimate.theta[:1], extreme)
    for table in summary, cells:
        plain = table.loc[_rows(table, "sigma_s"), _LIMITS].to_numpy(dtype=float)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            half = np.hypot(np.log(plain[:, 1:] / plain[:, :1]), np.log(factor))
            table.loc[_rows(table, IF_CORRELATED), _ENDS] = plain[:, :1] * np.exp(half * [-1, 1])
    widened = _rows(summary, IF_CORRELATED)
    summary.loc[widened, "se"] = standard_error(*summary.loc[widened, _ENDS].to_numpy(float).T)


def _of_observer(estimate: Estimate, limits: Intervals) -> tables.GroupTables:
    """A maximum at infinity is shown there, and not where the search happened to stop."""
    sigma_s = estimate.problem.model.fixed.get("sigma_s")
    if sigma_s is not None:  # The log likelihood is concave, so an open interval has no peak.
        limits = limits.opened(np.isneginf(limits.lower), np.isposinf(limits.upper))
    ends = np.select([limits.bound < 0, limits.bound > 0], [-np.inf, np.inf], limits.estimate)
    with np.errstate(invalid="ignore"):
        made = tables.of_draws(replace(estimate, limits=limits._replace(estimate=ends)))
    cells = made.cells.values
    for table in made.summary, cells:
        is_positive = _rows(table, "sigma_s") | table["parameter"].str.startswith("width[")
        is_open_below = table["lower"] <= np.where(is_positive, 0, -np.inf)
        table.loc[is_open_below & np.isposinf(table["upper"]), "estimate"] = np.nan
    if is_infinite(cells).any():
        cells.loc[_rows(cells, *MEASURES), _LIMITS] = np.nan
    if sigma_s is not None:
        d = cells.loc[_rows(cells, "d"), _LIMITS].to_numpy(dtype=float)
        for name in "d_a", "auc":
            cells.loc[_rows(cells, name), _LIMITS] = MEASURES[name].function(d, sigma_s)
    return made


def is_infinite(cells: pd.DataFrame) -> Bool[np.ndarray, " rows"]:
    """Where an observer's `d`, `c` or `sigma_s` has no finite maximum, though it has trials."""
    has_no_maximum = ~np.isfinite(cells["estimate"].to_numpy()) & cells["lower"].notna().to_numpy()
    return _rows(cells, *MEANS) & has_no_maximum


def subjects(estimate: Estimate) -> Labelled:
    """A row for each person in each of their conditions."""
    problem = problem_of(estimate)
    units = tables.people_in_conditions(estimate, problem.model.predictors)
    varied = {effect.parameter for effect in problem.structure.factors[0].effects}
    shown = ["d", "c", *({"sigma_s"} & varied), *MEASURES]
    limits = [
        np.hstack([estimate.draws.intervals(derive(name, **values)) for name in shown])
        for values in tables.personal_values(estimate, units, list(MEANS))
    ]
    columns = [name + end for name in shown for end in ("", "_lower", "_upper")]
    n_noise, n_signal = problem.trials.tally(units).sum(2).astype(int).T
    trials = pd.DataFrame({"n_signal": n_signal, "n_noise": n_noise})
    values = pd.concat([trials, pd.DataFrame(np.vstack(limits), columns=columns)], axis=1)
    return Labelled.of(values, keys=units.keys)


def roc(estimate: Estimate, false_alarm_rates: Float[np.ndarray, " points"]) -> Labelled:
    """In each condition, for the median person."""
    conditions, values = estimate.jointly(("d", "sigma_s"))
    z = scipy.special.ndtri(false_alarm_rates)[:, None]
    pairs = zip(values["d"], values["sigma_s"], strict=True)
    curves = (scipy.special.ndtr((d + z) / sigma_s) for d, sigma_s in pairs)
    points = pd.DataFrame({"false_alarm_rate": np.tile(false_alarm_rates, len(conditions))})
    points[["hit_rate", *_ENDS]] = np.vstack([estimate.draws.intervals(x) for x in curves])
    of_points = conditions.iloc[np.arange(len(conditions)).repeat(len(z))]
    return Labelled.of(points, conditions=of_points)
