"""What detection adds to the tables of any fit, and its table of people and its ROC."""

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Bool, Float

from jaxbeh.core.draws import Z, standard_error
from jaxbeh.core.estimate import Estimate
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
    summary, cells, notes = tables.of_draws(estimate)
    cells = cells.rows(cells.values["parameter"].isin([*MEANS, *problem.derived]).to_numpy())
    if estimate.limits is not None:
        if isinstance(problem, ObserverProblem):
            _complete_observer(estimate, problem, summary, cells.values)
        elif IF_CORRELATED in problem.derived:
            _widen_profile_limits(estimate, summary, cells.values)
        if not estimate.converged:
            summary[_ENDS] = np.nan
            cells.values[_ENDS] = np.nan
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


def _complete_observer(
    estimate: Estimate, problem: ObserverProblem, summary: pd.DataFrame, cells: pd.DataFrame
) -> None:
    """In place: infinite estimates where the search merely stopped, and exact limits of d_a and auc."""
    if problem.has_perfect_rate[estimate.group]:
        links = {name: x.parameter.link for name, x in problem.structure.blocks.items()}
        for table in summary, cells:
            is_natural = table["scale"] == "natural" if table is summary else True
            link = table["parameter"].map(links).where(is_natural)
            floor = link.map(lambda x: x.floor, na_action="ignore").fillna(-np.inf)
            ceiling = link.map(lambda x: x.ceiling, na_action="ignore").fillna(np.inf)
            is_low = table["lower"] <= floor
            is_high = table["upper"] >= ceiling
            ends = [np.nan, floor, ceiling]
            table["estimate"] = np.select(
                [is_low & is_high, is_low, is_high], ends, table["estimate"]
            )
        if not np.isfinite(cells.loc[_rows(cells, *MEANS), "estimate"]).all():
            cells.loc[_rows(cells, *MEASURES), _LIMITS] = np.nan
    sigma_s = problem.model.fixed.get("sigma_s")
    if sigma_s is not None:
        d = cells.loc[_rows(cells, "d"), _LIMITS].to_numpy(dtype=float)
        for name in "d_a", "auc":
            cells.loc[_rows(cells, name), _LIMITS] = MEASURES[name].function(d, sigma_s)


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
