"""What a mixture fit does and does not show, in plain sentences."""

from typing import cast

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.core.notes import WHERE
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.maxima import LEAST_TRIALS
from jaxbeh.mixture.model import POOLING
from jaxbeh.mixture.problem import MixtureProblem
from jaxbeh.mixture.trials import MixtureTrials
from jaxbeh.responses.times.cuts import Cuts

_NOTABLE = 0.05  # A share of trials that are missing.

OUT_OF_ORDER = (
    f"The fit did not converge{WHERE}: the best components are not in order of speed, so their "
    "numbers mislead. If a mean is fixed, fix that of another component."
)
RUNS = (
    "Rapid responses come in runs (see the previous trial). The sampler takes trials as "
    "independent, so the intervals of the weights are too narrow. Use method='mle', which allows "
    "for runs."
)


def on_components(
    problem: MixtureProblem, components: Components, trials: Int[np.ndarray, " units"]
) -> list[str]:
    """`components` are those of each set of trials that share them, of which there are so many."""
    model = problem.model
    sample = problem.sample
    notes = []
    if sample.pile and model.contaminant != 0:
        when = "" if problem.trials.by else f" at {sample.pile.mean:.4g} s"
        advice = "" if model.deadline else " If they are timeouts, give `deadline`."
        notes.append(
            f"The slowest times pile up{WHERE}{when}, as timeouts do, so the contaminant takes "
            f"them and the components leave them out.{advice}"
        )
    sizes = components.weights @ trials
    for k, (size, sds) in enumerate(zip(sizes, components.sds, strict=True), 1):
        if size < LEAST_TRIALS:
            advice = " The default contaminant would take them." if model.contaminant == 0 else ""
            notes.append(
                f"Component {k} holds two trials or fewer{WHERE}, so it is no kind of "
                f"response.{advice}"
            )
        elif sds.min() < 1.01 * sample.least_sd and f"sd[{k}]" not in model.fixed:
            notes.append(
                f"sd[{k}] is at its lower bound{WHERE}, which keeps a component from collapsing on "
                "to equal times. Its trials may be timeouts, or a chance cluster."
            )
    if problem.hides_times or sample.windows:
        notes += _on_unseen(problem, components)
    if sample.windows and _share_missing(problem, components, trials) > _NOTABLE:
        notes.append(
            f"The times begin or end abruptly{WHERE}, as after a trim or a time limit. The weights "
            "include the trials that the fit takes to be missing, and so rest on the components' "
            "shape. Each person's scores are of the trials that are there."
        )
    if model.components > 1 and len(trials) == 1 and not components.apart:
        notes.append(
            f"The odds of the first two components are never even between their means{WHERE}, "
            "so the boundary is put at the nearer mean."
        )
    return notes


def _share_missing(
    problem: MixtureProblem, components: Components, trials: Int[np.ndarray, " units"]
) -> float:
    """Beyond the slowest time, and beyond the fastest if that is a cut."""
    rt = problem.trials.rt
    x = np.log(rt) if problem.model.is_logged else rt
    is_cut = np.isfinite(cast(Cuts, problem.trials.cuts).low).any()
    seen = np.exp(components.log_masses(x.min() if is_cut else -np.inf, x.max())).sum(0)
    return 1 - np.average(seen, weights=trials) - 2 / len(x)  # Whole times leave that much.


def _on_unseen(problem: MixtureProblem, components: Components) -> list[str]:
    trials = problem.trials
    low, high = (trials.rt.min(), trials.rt.max()) if trials.cuts else trials.stated_limits
    high = min(high, trials.timing.deadline.max())
    means = np.median(components.means, axis=1)
    middles = np.exp(means.clip(max=700)) if problem.model.is_logged else means
    return [
        f"Most of component {k} lies outside the times that could be seen{WHERE}, so its "
        "estimates rest on its assumed shape."
        for k, middle in enumerate(middles, 1)
        if not low <= middle <= high
    ]


def on_boundary(row: pd.Series, cutoff: float) -> str:
    return (
        f"Responses are rapid up to {row['estimate']:.3f} s (95% interval {row['lower']:.3f} to "
        f"{row['upper']:.3f}), and the cutoff is {cutoff:g} s."
    )


def on_intervals(problem: MixtureProblem, method: str, *, has_profiles: bool) -> list[str]:
    """EM says for itself where its intervals come from."""
    model = problem.model
    if not model.subject or len(problem.people) == 1:
        return ["The intervals are profile limits."] if has_profiles else []
    if method not in POOLING:
        return ["Each person has their own weight and means."]
    notes = ["The intervals come from the differences between people."] if method == "mle" else []
    if not model.predictors:
        notes.append(
            "Everyone is scored with the pooled parameters, so a slower person seems to have fewer "
            "rapid responses. To compare groups, use a formula such as "
            "'weight ~ group'."
        )
    return notes


def on_trials(trials: MixtureTrials, method: str) -> list[str]:
    model = trials.mixture
    notes = []
    if trials.response.stated_window and model.components > 1:
        notes.append(
            "The weights include the trials that the truncation took away. Each person's scores "
            "are of those that are left."
        )
    if trials.cuts and method in POOLING and not model.is_flat:
        notes.append(
            "The estimates and intervals are penalised by the prior Beta(2, 1) on the share of "
            "trials that lie within the cuts."
        )
    return notes
