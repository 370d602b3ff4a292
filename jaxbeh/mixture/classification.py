"""What a mixture says of each trial, whether it was timed, bounded or unanswered."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.mixture.classes import Components
from jaxbeh.responses.times.contaminant import ContaminantTimes
from jaxbeh.responses.times.timing import TIMED, Seconds, Timing

if TYPE_CHECKING:
    from jaxbeh.mixture.trials import MixtureTrials

_FAR = 10  # SDs beyond every mean, which stand for an infinite time.


def responsibilities(
    trials: "MixtureTrials", components: Components, timing: Timing, contaminant: ContaminantTimes
) -> Float[np.ndarray, "sources trials"]:
    """The probability of each component, and then that of the contaminant."""
    of_components = _log_terms(trials, components, timing)
    with np.errstate(divide="ignore", invalid="ignore"):
        of_contaminant = contaminant.log_density(timing.lower)
        if trials.mixture.is_logged:
            of_contaminant = of_contaminant + np.log(timing.lower)
        if (timing.kind != TIMED).any():
            lower, upper = _limits(trials, timing)
            between = np.log(contaminant.survival(lower) - contaminant.survival(upper))
            of_contaminant = np.where(timing.kind == TIMED, of_contaminant, between)
        return components.shares(of_components, of_contaminant)[1]


def _limits(trials: "MixtureTrials", timing: Timing) -> tuple[Seconds, Seconds]:
    """Between which each response came, or would have come."""
    low, high = trials.stated_limits
    lower = np.where(timing.answered, np.maximum(timing.lower, low), timing.deadline)
    upper = np.where(timing.answered, np.minimum(timing.upper, high), np.inf)
    has_no_lower = (timing.kind != TIMED) & (lower == 0)
    return np.where(has_no_lower, -np.inf, lower), upper


def _on_scale(trials: "MixtureTrials", rt: Seconds) -> Float[np.ndarray, " trials"]:
    """What the components are normal in."""
    if not trials.mixture.is_logged:
        return rt
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(rt, 0))


def _log_terms(
    trials: "MixtureTrials", components: Components, timing: Timing
) -> Float[np.ndarray, "components trials"]:
    """Each one's weight times its density at the time, or its probability of the interval."""
    is_timed = timing.kind == TIMED
    terms = components.log_terms(_on_scale(trials, timing.lower))
    if not is_timed.all():
        lower, upper = (_on_scale(trials, x)[~is_timed] for x in _limits(trials, timing))
        terms[:, ~is_timed] = components.take(~is_timed).log_masses(lower, upper)
    return terms


def classify(trials: "MixtureTrials", components: Components) -> pd.DataFrame:
    """See `MixtureFit.trials`. `components` has each trial's parameters.

    A trial with no exact time takes its likeliest class, among those that its limits allow.
    """
    timing = trials.timing
    *shares, p_contaminant = responsibilities(trials, components, timing, trials.contaminant)
    terms = _log_terms(trials, components, timing)
    log_ratio = np.full(len(p_contaminant), np.nan)
    if len(terms) > 1:
        log_ratio = terms[0] - np.logaddexp.reduce(terms[1:])

    lower, upper = (_on_scale(trials, x) for x in _limits(trials, timing))
    reach = _FAR * components.sds.max(0)
    lower = np.where(np.isinf(lower), np.minimum(components.means[0], upper) - reach, lower)
    upper = np.where(np.isinf(upper), np.maximum(components.means[-1], lower) + reach, upper)
    component = components.component(lower)
    p_rapid = components.p_rapid(lower)
    if (timing.kind != TIMED).any():
        component = np.clip(terms.argmax(0) + 1, component, components.component(upper))
        likely = np.exp(-np.logaddexp(0, -log_ratio)) if len(terms) > 1 else log_ratio
        p_rapid = np.clip(likely, components.p_rapid(upper), p_rapid)

    columns = {"since_display": trials.rt} if trials.model.cycle else {}
    columns |= {f"responsibility[{k}]": share for k, share in enumerate(shares, 1)}
    return pd.DataFrame(columns).assign(
        log_ratio=log_ratio,
        p_rapid=p_rapid,
        rapid=(component == 1) & (len(shares) > 1),
        component=component,
        p_contaminant=p_contaminant,
        is_contaminant=p_contaminant > 0.5,
    )


def p_kept(
    trials: "MixtureTrials", rows: Int[np.ndarray, " some"], components: Components
) -> Float[np.ndarray, " some"]:
    """The probability that each of these trials escapes any truncation."""
    if not trials.is_truncated:
        return np.ones(len(rows))
    lower, high = (end[rows] for end in trials.window)
    upper = np.where(high < trials.timing.deadline[rows], high, np.inf)
    masses = components.log_masses(_on_scale(trials, lower), _on_scale(trials, upper))
    if trials.cuts:
        of_contaminant = trials.contaminant_kept[rows]
    else:
        contaminant = trials.contaminant.take(rows)
        of_contaminant = contaminant.survival(lower) - contaminant.survival(upper)
    return (1 - components.share) * np.exp(masses).sum(0) + components.share * of_contaminant


def is_under_cutoff(trials: "MixtureTrials") -> Float[np.ndarray, " trials"]:
    """1 or 0, or NaN for a trial that was censored before the cutoff.

    A time between two bounds is taken at their middle.
    """
    lower, upper = _limits(trials, trials.timing)
    is_unknown = np.isinf(upper) & (lower < trials.mixture.cutoff)
    return np.where(is_unknown, np.nan, trials.rt < trials.mixture.cutoff)
