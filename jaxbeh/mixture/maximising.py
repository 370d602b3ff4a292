"""The method "mle": formulas without group effects, with profile or clustered intervals."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int

from jaxbeh.columns import beside, make_room
from jaxbeh.core.compiled.hierarchy import Hierarchy, row_log_prob
from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.packing import pack
from jaxbeh.core.draws import Draws
from jaxbeh.core.notes import WHERE
from jaxbeh.data.groups import split
from jaxbeh.design.penalties import bind_penalties
from jaxbeh.errors import ModelError
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.mle.peaks import polish
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.mixture import outcome
from jaxbeh.mixture.maxima import LEAST_TRIALS, Peaks
from jaxbeh.mixture.outcome import REPLICATES, Outcome
from jaxbeh.mixture.quantities import Fitted, population
from jaxbeh.mixture.samples import Sample
from jaxbeh.mixture.study import Study
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.profiles import ProfileTables

_DIFFERENCE = 1e-3  # In standard errors.
_LIMITS = ["lower", "upper"]


def _log_prob(theta: Float[Array, " theta"], chunk: Hierarchy) -> Float[Array, " trials"]:
    return chunk.log_prob(chunk, theta, ())


def maximise(
    study: Study,
    sample: Sample,
    peaks: Peaks,
    person: Int[np.ndarray, " trials"],
    generator: np.random.Generator,
) -> Outcome:
    everyone = split(study.frame, ())
    packing, reported = pack(everyone), ProfileTables(study.coefficients, everyone)
    chunks = [
        study.hierarchy(sample, own[:, None]) for own in packing.trials[: packing.spans[0, 1]]
    ]
    chunks += chunks[:1] * (len(packing.trials) - len(chunks))
    stacked = jax.device_put(jax.tree.map(lambda *x: np.stack(x), *chunks))
    penalties = bind_penalties(study.model.priors, study.coefficients)
    problem = Objective(_log_prob, stacked, jax.device_put(packing.real), penalties)
    # Peaks that are no better than a spurious one would only mislead the profiles.
    sound: Any = (peaks.components.weights * len(sample.x) >= LEAST_TRIALS).all(0)
    sound &= (peaks.components.sds > 1.001 * sample.least_sd).all(0)
    sound[0] = True
    starts = study.near(peaks.components.take(np.flatnonzero(sound)[:4]), sample)[None]
    searcher = Searcher(problem, packing.spans, starts[:, 0])
    person = pd.factorize(person)[0]
    pooled = person.max() > 0
    rows = reported.rows[: 1 if pooled else None]
    wanted = np.ones((1, len(rows)), dtype=bool)
    found = mle.estimate(searcher, starts, on_link_scale(rows), wanted)
    theta = found.theta[0]
    whitener = polish(searcher, np.zeros(1, int), found.peaks[:, 1]).whitener[0]
    root = _between_people(study, sample, theta, whitener, person) if pooled else whitener
    noise = generator.normal(size=(REPLICATES + 1, root.shape[1]))
    noise[0] = 0
    drawn = theta + (noise @ root.T).clip(-30 * sample.spread - 30, 30 * sample.spread + 30)
    fitted = Fitted(study, Draws({name: x[None] for name, x in population(study, drawn).items()}))
    summary, cells = fitted.tables()
    converged, notes = bool(found.converged[0]), []
    if not pooled:
        summary, cells = _profiled(study, summary, cells, reported, found)
        notes = reported.notes(found.intervals, found.converged, WHERE)
    if not converged:
        summary[["se", *_LIMITS]] = cells.values[_LIMITS] = np.nan
        notes.append(
            f"The fit did not converge{WHERE}: the search did not settle. Do not use these "
            "estimates. Try fewer components or terms."
        )
    components = study.components(theta, ())
    return Outcome(fitted.draws, summary, cells, components, study.units.codes, converged, notes)


def _between_people(
    study: Study,
    sample: Sample,
    theta: Float[np.ndarray, " theta"],
    whitener: Float[np.ndarray, "theta theta"],
    person: Int[np.ndarray, " trials"],
) -> Float[np.ndarray, "theta rank"]:
    """A square root of the covariance that resampling people would give, to first order."""
    people, most = person.max() + 1, max(len(block.free) for block in study.blocks.values())
    if people <= most:
        raise ModelError(
            f"The intervals come from how people differ, and {people} are too few for a formula "
            f"with {most} coefficients. Use `by` to fit each person apart, or method='nuts'."
        )
    trials = study.hierarchy(sample, np.arange(len(person))[:, None])
    up, down = (
        row_log_prob(trials, theta + h * whitener.T, ()) for h in (_DIFFERENCE, -_DIFFERENCE)
    )
    scores = np.array([np.bincount(person, x) for x in np.asarray(up - down) / (2 * _DIFFERENCE)])
    root = np.linalg.qr((scores - scores.mean(1, keepdims=True)).T, mode="r").T  # pyright: ignore
    root = whitener @ root * outcome.widening(np.bincount(person), most)
    # People who have no strays all agree, so the curvature sets the least spread of their share.
    share = np.zeros(len(theta))
    share[study.blocks["contaminant"].span] = 1
    lacking = share * np.maximum((whitener**2).sum(1) - (root**2).sum(1), 0)
    return np.column_stack([root, np.sqrt(lacking)])


def _profiled(
    study: Study,
    summary: pd.DataFrame,
    cells: Labelled,
    reported: ProfileTables,
    found: mle.Estimates,
) -> tuple[pd.DataFrame, Labelled]:
    """Profile limits replace those of the normal draws, wherever there are any."""
    numbers = ["se", *_LIMITS]
    summary, own = (
        summary.set_index("parameter"),
        reported.summary(found.intervals).set_index("parameter"),
    )
    limits = reported.cells(found.intervals)
    if study.model.components == 2:
        first = limits.rows((limits.values["parameter"] == "weight[1]").to_numpy())
        second = first.values.assign(
            parameter="weight[2]", lower=1 - first.values["upper"], upper=1 - first.values["lower"]
        )
        limits = Labelled.end_to_end([limits, first._replace(values=second)])
        if "weight[1]" in own.index:
            se, lower, upper = own[numbers].loc["weight[1]"].to_numpy()
            own.loc["weight[2]", numbers] = np.array([se, 1 - upper, 1 - lower])
    shared = own.index.intersection(summary.index)
    summary.loc[shared, numbers] = own.loc[shared, numbers]
    for name, part in limits.values.groupby("parameter"):
        rows = cells.values.index[cells.values["parameter"] == name]
        if len(rows) == len(part):
            variables = list(study.variables(str(name)))
            profiled = beside(limits.conditions.loc[part.index, variables], part)
            wanted = make_room(cells.conditions.loc[rows, variables], part).assign(parameter=name)
            cells.values.update(wanted.merge(profiled, how="left").set_axis(rows)[_LIMITS])
    return summary.reset_index(), cells
