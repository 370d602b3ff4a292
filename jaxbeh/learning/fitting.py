"""From a source to a learning fit. Each `by` group is one learner."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from jaxbeh.columns import beside
from jaxbeh.core.notes import WHERE, merged
from jaxbeh.core.request import Request
from jaxbeh.data.groups import Groups, split
from jaxbeh.design import priors
from jaxbeh.errors import DataError, ModelError
from jaxbeh.inference.progress import progress, share_of
from jaxbeh.learning import estimated, integrated
from jaxbeh.learning.events import CURVES, first_staying
from jaxbeh.learning.fit import LearningFit
from jaxbeh.learning.learners import LEAST_TIMES, Steps, each, separate
from jaxbeh.learning.model import Learning
from jaxbeh.learning.outcome import Outcome
from jaxbeh.learning.preparation import OBSERVED, Trials, prepare, wild
from jaxbeh.results.notes import on_fixed, on_penalty

_FAILURES = {
    "grid": "the grid could not follow the posterior. Loosen any priors, or use method='nuts'",
    "em": "the updates did not settle. Use the default method, or fix a parameter",
    "mle": "the search did not settle. Use the default method, or fix a parameter",
}
_DEFAULT_PRIORS = {
    "x0": "x0 ~ Normal(0, 1)",
    "q": "sqrt(q) ~ HalfNormal(0.5)",
    "beta": "beta sqrt(q / r) ~ Normal(0, 0.5)",
    "alpha": "alpha flat",
    "r": "log r flat",
}


if TYPE_CHECKING:
    from jaxbeh.inference.nuts.sampler import Posterior


def fit(model: Learning, request: Request) -> LearningFit:
    method = request.method
    if method in ("grid", "nuts"):
        integrated.require_usable_priors(model)
    elif method == "em" and model.priors:
        raise ModelError("EM takes no priors. Use `fixed`, or another method.")
    table, steps, request = prepare(model, request)
    by = request.by
    groups = split(steps.labels, by)
    learners = separate(steps, by, noise_known="r" in model.fixed)
    if not any(x.answered or x.timed for x in learners):
        raise DataError(
            f"The times in {model.rt!r} are too few or all the same, so they show nothing."
        )
    outcomes, notes = _outcomes(model, request, learners, groups)
    said = [_on_learner(model, method, *pair) for pair in zip(learners, outcomes, strict=True)]
    overview = {
        "n": [int(np.maximum(x.run.total, x.run.timed).sum()) for x in learners],
        "log_likelihood": [x.log_likelihood for x in outcomes],
        "converged": [x.converged for x in outcomes],
    }
    tables = {
        "summary": _summary(model, method, groups, outcomes),
        "curves": _curves(steps, learners, outcomes),
        "overview": beside(groups.keys, overview),
        "data": table.frame,
    }
    every = (*table.notes, *merged(groups, said), *notes, *_on_method(model, method))
    draws = tuple(x.draws for x in outcomes) if method == "nuts" else ()
    return LearningFit.made(request, model, every, tables, draws)


def posterior(model: Learning, request: Request) -> "Posterior":
    from jaxbeh.learning import sampling

    integrated.require_usable_priors(model)
    _, steps, request = prepare(model, request)
    for name in request.by:
        raise DataError(f"The data have several values of {name!r}. Choose one with `where`.")
    return sampling.posterior(model, *separate(steps, (), noise_known="r" in model.fixed))


def _outcomes(
    model: Learning, request: Request, learners: list[Steps], groups: Groups
) -> tuple[list[Outcome], list[str]]:
    method = request.method
    usable = [i for i, x in enumerate(learners) if x.answered or x.timed]
    chosen, notes = [learners[i] for i in usable], []
    job: Any = partial(integrated.on_grid if method == "grid" else estimated.by_em, model)
    if method == "mle":
        best, notes = estimated.by_likelihood(model, learners, groups)
        results = dict(zip(map(id, learners), best, strict=True))
        job = lambda steps: estimated.smoothed(steps, *results[id(steps)])  # noqa: E731
    with progress("Fitting") as advance:
        if method == "nuts":
            from jaxbeh.learning.sampling import sample  # Here, since NumPyro is slow to import.

            pairs = zip(chosen, np.random.default_rng(request.seed).spawn(len(chosen)), strict=True)
            told = share_of(advance, 1 / len(chosen))
            found = [
                sample(model, steps, request.sampling, generator, told)
                for steps, generator in pairs
            ]
            (above,) = each([integrated.above_chance], chosen, share_of(advance, 0))
        elif method == "grid" and integrated.is_plain(model):
            (found,) = each([job], chosen, advance)
            above = [outcome.p_above_chance for outcome in found]
        else:
            found, above = each([job, integrated.above_chance], chosen, advance)
    found = [outcome._replace(p_above_chance=p) for outcome, p in zip(found, above, strict=True)]
    done, blanks = (
        dict(zip(usable, found, strict=True)),
        (np.full((3, x.length), np.nan) for x in learners),
    )
    return [
        done.get(i) or Outcome({}, x, None, x[0], np.nan, False, p_above_chance=x[0])
        for i, x in enumerate(blanks)
    ], notes


def _summary(model: Learning, method: str, groups: Groups, outcomes: list[Outcome]) -> pd.DataFrame:
    fixed = estimated.held(model) if method in ("em", "mle") else {"rho", *model.fixed}
    names = [name for name in model.parameters if name not in fixed]
    columns = ["estimate", "se", "lower", "upper", *["ess", "r_hat"] * (method == "nuts")]
    values = [x.estimates.get(name, [np.nan] * len(columns)) for x in outcomes for name in names]
    own = {"parameter": np.tile(np.array(names, dtype=object), len(groups)), "scale": "natural"}
    rows = pd.DataFrame(
        own | dict(zip(columns, np.reshape(values, (-1, len(columns))).T, strict=True))
    )
    keys = groups.keys.iloc[np.arange(len(groups)).repeat(len(names))]
    return beside(keys.reset_index(drop=True), rows)


def _curves(steps: Trials, learners: list[Steps], outcomes: list[Outcome]) -> pd.DataFrame:
    rows = []
    for own, x in zip(learners, outcomes, strict=True):
        blank = np.full((3, own.length), np.nan)
        accuracy = expit(own.run.offset + x.state) if own.answered else blank
        with np.errstate(over="ignore"):
            bands = [*accuracy, *(blank if x.y is None else np.exp(x.y)), *x.state]
        modes = [(x.modes or {}).get(name, blank[0]) for name in ("accuracy_mode", "rt_mode")]
        rows.append([*bands, x.p_above_chance, x.p_improved, *modes])
    columns = [*CURVES, *["accuracy_mode", "rt_mode"] * any(x.modes for x in outcomes)]
    found = pd.DataFrame(np.hstack(rows)[: len(columns)].T, columns=columns)
    values = [steps.values.drop(columns=OBSERVED), found, steps.values[OBSERVED]]
    return beside(steps.labels, pd.concat(values, axis=1))


def _on_learner(model: Learning, method: str, steps: Steps, outcome: Outcome) -> list[str]:
    notes = list(outcome.notes)
    if steps.times_unused:
        notes.append(
            f"The times say nothing{WHERE}: they are all the same, or fewer than {LEAST_TIMES}. "
            "They were not used."
        )
    if not (steps.answered or steps.timed):
        return [*notes, f"Nothing was fitted{WHERE}: there is no answer and no usable time."]
    if not outcome.converged and method in _FAILURES:
        notes.append(f"The fit did not converge{WHERE}: {_FAILURES[method]}.")
    if method in ("em", "mle") and wild(steps.run.y[steps.run.timed > 0]).any():
        notes.append(
            f"Some times{WHERE} are far from all the rest, and can distort every curve but "
            "`p_above_chance`. The default method takes such strays as missing."
        )
    above, improved = (
        first_staying(p, model.certainty) for p in (outcome.p_above_chance, outcome.p_improved)
    )
    if steps.answered and improved >= 0 > above:
        notes.append(
            f"The state improved{WHERE}, but accuracy was not shown to be above chance. Do not "
            "report that as learning the right answer."
        )
    return notes


def _on_method(model: Learning, method: str) -> list[str]:
    notes = [
        f"`above_chance` is the trial from which P(accuracy > chance) stays at {model.certainty:g} "
        "or more, by the answers alone. `improved` is the same for P(state > its start), by every "
        "measure given. Each dates the evidence, not the onset, so compare groups by their curves."
    ]
    fixed = estimated.held(model) if method in ("em", "mle") else model.fixed
    notes += on_fixed(fixed)
    stated = priors.each_described(model.priors)
    if method in ("grid", "nuts"):
        usual = [
            x
            for n, x in _DEFAULT_PRIORS.items()
            if n in model.parameters and n not in (*fixed, *model.priors)
        ]
        stated += [*usual, *["rho = 1"] * ("rho" not in fixed)]
        return [*notes, f"Estimates are posterior medians. Priors: {'; '.join(stated) or 'none'}."]
    notes += on_penalty(model.priors)
    return [
        *notes,
        "This method takes its estimates as known, so its bands are too narrow, and `improved` "
        "often reports mere speeding-up, or nothing at all. Base claims on the default method."
        + " EM gives its parameters no intervals."
        * (method == "em"),
    ]
