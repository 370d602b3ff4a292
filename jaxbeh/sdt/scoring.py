"""The likelihood of a fit's observations: of people where it can be, and otherwise of trials."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt64

from jaxbeh.core.compiled.hierarchy import Hierarchy, row_log_prob
from jaxbeh.inference.mle import quadrature
from jaxbeh.numerics import precision
from jaxbeh.results.criteria import Observations, evenly
from jaxbeh.sdt.quantities import Fitted

_ROWS = 512
_MEANINGS = {
    "person": "a person, with their effects integrated out, so the criteria predict new people",
    "trial": (
        "a trial, given its person's and item's effects, so the criteria predict new trials of the "
        "same people and items"
    ),
}
Piece = tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some draws"]]


def log_likelihood(fitted: Fitted, hierarchy: Hierarchy) -> float:
    """At the estimate: with people integrated out, or at the effects' means if there are items."""
    study = fitted.study
    if len(study.factors) > 1:
        return _given_effects(fitted) + study.log_orders.sum()
    return (
        quadrature.choose_rule(hierarchy, fitted.estimate).log_likelihood + study.log_orders.sum()
    )


def observations(groups: Sequence[Fitted], total: float, *, by_trial: bool) -> Observations:
    """`total` is the sum of each group's `log_likelihood`."""
    by_trial = by_trial or any(len(fitted.study.factors) > 1 for fitted in groups)
    signatures = [_signatures(fitted, by_trial) for fitted in groups]
    starts = np.cumsum([0, *map(len, signatures)])
    weights = np.ones(starts[-1])
    if by_trial:
        weights = np.concatenate([fitted.study.count for fitted in groups]).astype(float)
        total = sum(map(_given_effects, groups)) if np.isfinite(total) else total
    pieces = (
        (start + places, values)
        for start, fitted in zip(starts, groups, strict=False)
        for places, values in (_trials if by_trial else _people)(fitted)
    )
    unit, size = "trial" if by_trial else "person", sum(x.study.coefficients.size for x in groups)
    return Observations(
        unit, _MEANINGS[unit], np.concatenate(signatures), weights, size, pieces, total
    )


def _signatures(fitted: Fitted, by_trial: bool) -> UInt64[np.ndarray, " n"]:
    study = fitted.study
    columns = {"signal": study.signal, "category": study.category, "count": study.count}
    answers = pd.DataFrame(columns).assign(totals=not study.model.stimulus)
    own = pd.util.hash_pandas_object(answers, index=False).to_numpy()  # pyright: ignore
    people = np.zeros(len(study.people), np.uint64)
    np.add.at(people, study.person, own)
    return own * np.uint64(3) + people[study.person] if by_trial else people


def _people(fitted: Fitted) -> Iterator[Piece]:
    study = fitted.study
    with precision.scope():
        hierarchy = study.hierarchy.settled(fitted.estimate)
        rule = quadrature.choose_rule(hierarchy, fitted.estimate).rule
    theta = fitted.theta[evenly(len(fitted.theta), study.sizes[0] * len(rule.nodes))]
    pieces = np.array_split(theta, -(-len(theta) // 100))
    values = np.concatenate([quadrature.integrate(hierarchy, rule, piece) for piece in pieces])
    for places in np.array_split(np.arange(len(study.people)), -(-len(study.people) // _ROWS)):
        yield places, values[:, places].T + study.log_orders[places, None]


def _trials(fitted: Fitted) -> Iterator[Piece]:
    study = fitted.study
    chosen = evenly(len(fitted.theta), 10 * len(study.row))
    with precision.scope():
        effects = jax.device_put(fitted.laid_out(chosen, study.sizes[1:]))
    for start in range(0, len(study.row), _ROWS):
        places = np.arange(start, min(start + _ROWS, len(study.row)))
        with precision.scope():
            trials = study.single_trials(np.resize(places, _ROWS))
            values = np.asarray(row_log_prob(trials, fitted.theta[chosen], effects))
        yield places, values.T[: len(places)]


def _given_effects(fitted: Fitted) -> float:
    means = tuple(
        x.mean(0, keepdims=True) for x in fitted.laid_out(np.s_[:], fitted.study.sizes[1:])
    )
    with precision.scope():
        return float(
            np.sum(np.asarray(row_log_prob(fitted.study.hierarchy, fitted.estimate[None], means)))
        )
