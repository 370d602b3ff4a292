"""Curves from the paper's smoother, which takes estimates as known: those of EM or of a maximum."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import expit, ndtr, ndtri

from jaxbeh import programs
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.learning import chain, expectation
from jaxbeh.learning.autoregression import Autoregression
from jaxbeh.learning.estimate import LEVELS, Curves, LearnerEstimate, Summary
from jaxbeh.learning.learners import Learner
from jaxbeh.learning.likelihood import Parameters, Run, Smoothed, filter_run, smooth_filtered
from jaxbeh.learning.problem import LearningProblem

_TINY = 1e-300
_NEWTON_STEPS = 20


@programs.jit
def _smooth(run: Run, parameters: Parameters) -> tuple[Smoothed, Float[Array, ""]]:
    filtered = filter_run(run, parameters)
    return smooth_filtered(filtered, parameters), filtered.log_prob.sum()


@programs.jit
def _em(run: Run, fixed: Float[Any, " 6"], length: Int[Any, ""]) -> expectation.FixedPoint:
    start = expectation.starting_values(run, fixed)
    return expectation.em_run(run, start, jnp.isnan(fixed), length)


def by_em(problem: LearningProblem, group: int) -> LearnerEstimate:
    learner = problem.learners[group]
    fixed = problem.model.fixed
    nan_if_free = np.array([fixed.get(name, np.nan) for name in Parameters._fields])
    run = learner.padded(learner.program_length)
    fixed_point = jax.device_get(_em(run, nan_if_free, np.int64(learner.length)))
    parameters = Parameters(*map(float, fixed_point.parameters))
    estimated = {
        name: value
        for name, value in parameters._asdict().items()
        if name not in fixed and (learner.has_times or name in Autoregression.parameters)
    }
    notes = []
    for name, value in estimated.items():
        for limit in getattr(expectation.LOWEST, name), getattr(expectation.HIGHEST, name):
            if np.isclose(value, limit, 1e-6, 0) and (name, limit) != ("rho", 1):
                notes.append(f"{name} is at the limit of {limit:g} that EM keeps it within{WHERE}.")
    if not fixed_point.converged:
        notes.append(
            f"The fit did not converge{WHERE}: the updates did not settle. Use the default method, "
            "or fix a parameter."
        )
    estimate = LearnerEstimate(
        problem,
        group,
        bool(fixed_point.converged),
        notes=notes,
        parameters={name: Summary(value) for name, value in estimated.items()},
    )
    return _with_curves(estimate, learner, parameters)


def at_maxima(
    problem: LearningProblem, estimates: Sequence[Estimate]
) -> Callable[[int], LearnerEstimate]:
    """A function that adds the curves to one group's estimate by "mle"."""
    maxima = problem.coefficients.reported(np.array([estimate.point for estimate in estimates]))

    def at_maximum(group: int) -> LearnerEstimate:
        free = {name: values[group] for name, values in maxima.items()}
        parameters = Parameters(**problem.model.fixed, **free)
        return _with_curves(estimates[group], problem.learners[group], parameters)

    return at_maximum


def _smoothed(learner: Learner, parameters: Parameters) -> tuple[Smoothed, float]:
    """As NumPy arrays, with the padding; and the log likelihood."""
    as_arrays = Parameters(*map(np.float64, parameters))
    run = learner.padded(learner.program_length)
    smoothed, log_likelihood = jax.device_get(_smooth(run, as_arrays))
    return smoothed, float(log_likelihood)


def _with_curves(estimate: Estimate, learner: Learner, parameters: Parameters) -> LearnerEstimate:
    smoothed, log_likelihood = _smoothed(learner, parameters)
    mean = np.asarray(smoothed.mean)[: learner.length]
    variance = np.maximum(smoothed.variance[: learner.length], _TINY)
    sd = np.sqrt(variance)
    z = ndtri(LEVELS)[:, None]
    curves = Curves(mean + z * sd, None, ndtr((mean - parameters.x0) / sd))
    if learner.has_answers:
        curves = curves._replace(accuracy_mode=_accuracy_mode(learner.run.offset + mean, variance))
    if learner.has_times:
        log_rt = parameters.alpha + parameters.beta * mean
        curves = curves._replace(
            log_rt=log_rt + z * abs(parameters.beta) * sd,
            rt_mode=np.exp(log_rt - parameters.beta**2 * variance),
        )
    is_finite = bool(np.isfinite(mean + variance).all())
    notes = list(estimate.notes)
    if estimate.converged and not is_finite:
        notes.append(f"The fit did not converge{WHERE}: its states are not finite.")
    return LearnerEstimate.of(
        estimate,
        converged=estimate.converged and is_finite,
        log_likelihood=log_likelihood,
        notes=notes,
        curves=curves,
    )


def _accuracy_mode(
    mean: Float[np.ndarray, " trials"], variance: Float[np.ndarray, " trials"]
) -> Float[np.ndarray, " trials"]:
    """The higher peak of `p`, whose log odds are normal: `logit p = mean + variance (2 p - 1)`.

    It is on the mean's side of a half.
    """
    log_odds = np.abs(mean) + variance
    for _ in range(_NEWTON_STEPS):
        tanh = np.tanh(log_odds / 2)
        slope = np.maximum(1 - variance / 2 * (1 - tanh**2), 1e-12)
        log_odds -= (log_odds - np.abs(mean) - variance * tanh) / slope
    return expit(np.copysign(log_odds, mean))


def pairwise(
    learner: Learner, parameters: Parameters, chosen: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some some"]:
    """The probability that each column's state exceeds each earlier row's."""
    smoothed, _ = _smoothed(learner, parameters)
    return chain.p_higher(smoothed.mean, smoothed.variance, smoothed.gain, chosen)
