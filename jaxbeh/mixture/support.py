"""Whether times show several kinds of response, or only the skew that all response times have."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbeh.columns import beside
from jaxbeh.data.groups import Groups
from jaxbeh.errors import DataError
from jaxbeh.mixture import rivals
from jaxbeh.mixture.maxima import Peaks, find_peaks
from jaxbeh.mixture.model import MOST_COMPONENTS, Mixture
from jaxbeh.mixture.order import conditions
from jaxbeh.mixture.problem import MixtureProblem
from jaxbeh.mixture.trials import MixtureTrials

_RIVALS = ["bic_ex_gaussian", "bic_shifted_lognormal"]
_CLEAR = 10  # A difference in BIC.
# Between cuts, EM moves a spare component for thousands of steps that hardly change the BIC.
_ON_A_RIDGE = {"tolerance": 1e-3, "max_steps": 90.0}


def table(trials: MixtureTrials, groups: Groups) -> pd.DataFrame:
    """Each group's BICs and verdicts. They are empty where there are too few trials.

    Conditions that differ in speed would pass for components, so each is fitted apart.
    """
    model = trials.mixture
    plain = trials.with_pooled_cuts().under(model.plain())
    problems = []
    for rows in conditions(model, trials.frame, groups.by).members():
        problem = MixtureProblem(plain.subset(rows), rows=rows)
        try:
            _ = problem.sample
        except DataError:
            continue
        problems.append(problem)
    owners = [groups.codes[problem.rows[0]] for problem in problems]
    bics = _bics(plain.mixture, problems).set_axis(owners)
    bics = bics.groupby(level=0).sum().reindex(range(len(groups)))
    apart = bics.pop("apart") > 0
    supported = (bics["bic"] < _best_rival(bics)) & apart
    return beside(groups.keys, bics.assign(apart=apart, supported=supported))


def _bics(model: Mixture, problems: Sequence[MixtureProblem]) -> pd.DataFrame:
    """A row for each. `apart` is a vote, by size, on whether two components differ in speed."""
    richer = model.plain(components=min(model.components + 1, MOST_COMPONENTS))
    exact = [problem for problem in problems if not problem.hides_times]
    samples = [problem.sample for problem in exact]
    fitted = {}
    if exact:
        stopping = _ON_A_RIDGE if samples[0].windows else {}
        each = find_peaks(model, samples), find_peaks(richer, samples, **stopping)
        each_fit = zip(*each, rivals.of_samples(model, samples), strict=True)
        fitted = dict(zip(exact, each_fit, strict=True))
    rows = []
    for problem in problems:
        if problem.hides_times:
            with_more = MixtureProblem(problem.trials.under(richer))
            with_more.sample = problem.sample
            fitted[problem] = problem.peaks, with_more.peaks, rivals.of_trials(problem.trials)
        peaks, richer_peaks, of_rivals = fitted[problem]
        n = problem.trials.is_scored.sum()
        vote = n if peaks.components.take(0).apart else -n
        rows.append([_bic(problem, peaks), _bic(problem, richer_peaks), *of_rivals, vote])
    bics = pd.DataFrame(rows, columns=["bic", "bic_one_more", *_RIVALS, "apart"], dtype=float)
    if model.cycle:
        bics["bic_flat"] = [2 * len(problem.rows) * np.log(model.cycle) for problem in problems]
    return bics


def _bic(problem: MixtureProblem, peaks: Peaks) -> float:
    size = 3 * len(peaks.components.means) - 1 + (problem.model.contaminant == "estimate")
    log_likelihood = peaks.log_likelihood[0] + problem.sample.log_jacobian
    return size * np.log(problem.trials.is_scored.sum()) - 2 * log_likelihood


def _best_rival(bics: pd.DataFrame) -> pd.Series:
    return bics.filter([*_RIVALS, "bic_flat"]).min(axis=1)


def sentences(bics: pd.DataFrame, groups: Groups, components: int) -> list[str]:
    margin = (_best_rival(bics) - bics["bic"]).to_numpy()
    needs_more = (bics["bic"] - np.maximum(-margin, 0) - bics["bic_one_more"] > _CLEAR).to_numpy()
    by = f", by {abs(margin[0]):,.1f} in BIC" if len(groups) == 1 else ""
    said: list[tuple[Bool[np.ndarray, " groups"], str]] = []
    if components > 1:
        said += [
            (
                (margin <= 0) & ~needs_more,
                "The times show only skew{}: one distribution with a single peak describes them "
                f"better than {components} components do{by}. The classes merely cut that "
                "distribution up, so do not report them as kinds of response.",
            ),
            (
                (margin <= 0) & needs_more,
                f"These {components} components show only skew{{}}: one distribution with a single "
                f"peak describes the times better{by}. Do not report the classes as kinds of "
                "response.",
            ),
            (
                (margin > 0) & ~bics["apart"].to_numpy(),
                "The first two components differ in spread more than in speed{}, so do not report "
                "the classes as kinds of response.",
            ),
            (
                bics["supported"].to_numpy(),
                "The times support a mixture{}: it describes them better than one ex-Gaussian or "
                f"shifted lognormal distribution does{by}.",
            ),
        ]
    richer = (
        "One more component fits clearly better{}. Rare fast guesses, or a cluster of slow "
        f"responses, need one of their own: look at the plot, and try components={components + 1}."
    )
    said.append((needs_more, richer))
    return [text.replace("{}", groups.phrase(which)) for which, text in said if which.any()]
