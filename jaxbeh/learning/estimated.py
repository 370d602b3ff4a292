"""The methods that estimate the parameters and then smooth with them: EM and maximum likelihood."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from scipy.special import expit, ndtr, ndtri

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.notes import WHERE
from jaxbeh.data.groups import Groups
from jaxbeh.design import matrix
from jaxbeh.design.coefficients import Coefficients, Linear
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.design.penalties import bind_penalties
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.learning import expectation
from jaxbeh.learning.learners import Steps
from jaxbeh.learning.likelihood import Parameters, Run, Smoothed, filter_run, smooth_filtered
from jaxbeh.learning.model import Learning
from jaxbeh.learning.outcome import LEVELS, Outcome
from jaxbeh.results.profiles import ProfileTables

_LINKS = Parameters(Link(1.0), Link(), IDENTITY, IDENTITY, IDENTITY, Link())


def held(model: Learning) -> dict[str, float]:
    """Times alone fix only `beta` times the state's scale, so the state takes that of log time."""
    scale = {} if model.correct or {"q", "beta"} & set(model.fixed) else {"beta": -1.0}
    return {**scale, **model.fixed}


@jax.jit
def _smooth(run: Run, p: Parameters) -> tuple[Smoothed, Array]:
    filtered = filter_run(run, p)
    return smooth_filtered(filtered, p), filtered.log_prob.sum()


@jax.jit
def _em(run: Run, fixed: Float[Any, " 6"], length: Int[Any, ""]) -> expectation.Estimate:
    return expectation.em_run(
        run, expectation.starting_values(run, fixed), jnp.isnan(fixed), length
    )


def by_em(model: Learning, steps: Steps) -> Outcome:
    fixed = np.array([held(model).get(name, np.nan) for name in Parameters._fields])
    found = jax.device_get(_em(steps.padded(), fixed, np.int64(steps.length)))
    p = Parameters(*map(float, found.parameters))
    shown = Parameters._fields[: 6 if steps.timed else 3]
    notes = [
        f"{name} is at the limit of {limit:g} that EM keeps it within{WHERE}."
        for name in shown
        for limit in (getattr(expectation.LOWEST, name), getattr(expectation.HIGHEST, name))
        if name not in held(model)
        and np.isclose(getattr(p, name), limit, 1e-6, 0)
        and (name, limit) != ("rho", 1)
    ]
    estimates = {name: (getattr(p, name), np.nan, np.nan, np.nan) for name in shown}
    return smoothed(steps, p, estimates, bool(found.converged))._replace(notes=tuple(notes))


def smoothed(
    steps: Steps, p: Parameters, estimates: Mapping[str, tuple[float, ...]], converged: bool
) -> Outcome:
    found, log_likelihood = jax.device_get(_smooth(steps.padded(), Parameters(*map(np.float64, p))))
    e, E = found.mean[: steps.length], np.maximum(found.variance[: steps.length], 1e-300)
    z = ndtri(LEVELS)[:, None]
    modes = {"accuracy_mode": _accuracy_mode(steps.run.offset + e, E)} if steps.answered else {}
    if steps.timed:
        modes["rt_mode"] = np.exp(p.alpha + p.beta * e - p.beta**2 * E)
    return Outcome(
        estimates,
        e + z * np.sqrt(E),
        p.alpha + p.beta * e + z * abs(p.beta) * np.sqrt(E) if steps.timed else None,
        ndtr((e - p.x0) / np.sqrt(E)),
        float(log_likelihood),
        converged and bool(np.isfinite(e + E).all()),
        modes=modes,
    )


def _accuracy_mode(
    mean: Float[np.ndarray, " trials"], E: Float[np.ndarray, " trials"]
) -> Float[np.ndarray, " trials"]:
    """The higher peak, where `logit p = mean + E (2 p - 1)`. It is on the mean's side of a half."""
    z = np.abs(mean) + E
    for _ in range(20):
        z -= (z - np.abs(mean) - E * np.tanh(z / 2)) / np.maximum(
            1 - E / 2 * (1 - np.tanh(z / 2) ** 2), 1e-12
        )
    return expit(np.copysign(z, mean))


def pairwise(
    steps: Steps, p: Parameters, chosen: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some some"]:
    """The probability that each column's state exceeds each earlier row's."""
    found, _ = jax.device_get(_smooth(steps.padded(), Parameters(*map(np.float64, p))))
    log_gain = np.append(0, np.cumsum(np.log(np.maximum(found.gain, 1e-300))))[chosen]
    e, E = found.mean[chosen], found.variance[chosen]
    covariance = np.exp(np.minimum(log_gain - log_gain[:, None], 700)) * E
    return ndtr((e - e[:, None]) / np.sqrt(np.maximum(E + E[:, None] - 2 * covariance, 1e-300)))


def _log_prob(theta: Float[Array, " theta"], chunk: tuple[Run, Linear]) -> Float[Array, " trials"]:
    rho, q, x0, alpha, beta, r = chunk[1].at(theta)  # pyright: ignore[reportArgumentType]
    return filter_run(
        chunk[0], Parameters(jax.nn.sigmoid(rho), jnp.exp(q), x0, alpha, beta, jnp.exp(r))
    ).log_prob


def by_likelihood(
    model: Learning, learners: Sequence[Steps], groups: Groups
) -> tuple[list[tuple[Parameters, dict[str, tuple[float, ...]], bool]], list[str]]:
    """Each learner's parameters, their profile limits, and whether they converged."""
    fixed = ({} if model.rt else {"alpha": 0.0, "beta": 0.0, "r": 1.0}) | held(model)
    formulas = [Formula(name, "1") for name in Parameters._fields]
    parts = [
        (
            LinkedParameter(f, f.parameter, link, fixed.get(f.parameter)),
            matrix.build(f, groups.keys, 0),
        )
        for f, link in zip(formulas, _LINKS, strict=True)
    ]
    coefficients, n = Coefficients(parts, {}), len(learners)
    if not coefficients.size:
        return [(Parameters(**fixed), {}, True)] * n, []
    linear, size = (
        coefficients.constants(Parameters._fields),
        max(len(x.padded().y) for x in learners),
    )
    chunks = jax.tree.map(
        lambda *x: jnp.asarray(np.array(x)), *[(x.padded(size), linear) for x in learners]
    )
    real = jnp.asarray(np.arange(size) < np.array([[x.length] for x in learners]))
    problem = Objective(_log_prob, chunks, real, bind_penalties(model.priors, coefficients))
    level = np.array([[x.level] for x in learners])
    sd = np.array([[x.run.y[x.run.timed > 0].std() + 1e-3 if x.timed else 1.0] for x in learners])
    tries = Parameters(
        [0.99, 0.99, 0.9], [0.1, 0.03, 0.3], [0, 0.5, -0.5], level, sd * [-0.5, 0.3, -0.2], sd**2
    )
    starts = coefficients.theta(
        {name: np.broadcast_to(x, (n, 3)) for name, x in tries._asdict().items()}
    )
    searcher = Searcher(problem, np.arange(n)[:, None] + [0, 1], starts[:, 0], cost=10 * size)
    reported = ProfileTables(coefficients, groups)
    of_times = np.abs(reported.rows @ linear.rows[3:].T).sum(1) > 0
    wanted = np.array([(x.timed | ~of_times) & (x.timed or x.answered) for x in learners])
    found = mle.estimate(searcher, starts, on_link_scale(reported.rows), wanted)
    values = np.array(
        [link.inverse(x) for link, x in zip(_LINKS, linear.at(found.theta).T, strict=True)]
    ).T
    summary: pd.DataFrame = reported.summary(found.intervals)
    rows = summary[["estimate", "se", "lower", "upper"]].to_numpy().reshape(n, -1, 4).tolist()
    estimates = [dict(zip(summary["parameter"], map(tuple, own), strict=False)) for own in rows]
    results = zip(
        (Parameters(*own) for own in values), estimates, found.converged.tolist(), strict=True
    )
    notes = [x for x in reported.notes(found.intervals, found.converged) if "no trials" not in x]
    return list(results), notes
