"""A group's mean curve, from its learners' responses.

One learner's curve is smoothed heavily and pulled towards its prior, since one learner says little.
Those biases are alike in everyone, so a mean of such curves keeps them while its interval narrows.
Here the responses are averaged first, and the means are smoothed only as much as their own noise
calls for. docs/learning-mathematics.md has the equations.
"""

from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.special import expit, softmax

Curve = Float[np.ndarray, " trials"]

_START_PRECISION = 1 / 25  # Of the first log odds. It keeps them finite if every answer is right.
_LARGEST_STEP_SD = 3.0
_EARLY_TRIALS = 4  # Learning is often fastest at first, so step t has 1 + this / t times the SD.
_TRIED_STEP_SDS = 20
_MOST_NEWTON_STEPS = 50
_LONGEST_NEWTON_STEP = 2.0
_SETTLED = 1e-2  # The error after such a step is about its square.
_NUDGE = 1e-4  # For a derivative by a finite difference.


class Responses(NamedTuple):
    """Each has a row per learner and a column per trial, with NaN where there is no response."""

    values: pd.DataFrame  # The share of right answers, or the mean log time.
    counts: pd.DataFrame  # How many responses a value is worth.


class MeanCurve(NamedTuple):
    """On the scale of log odds or of log time."""

    centre: Curve
    influences: pd.DataFrame  # Each learner's part in the error of `centre`.
    noise_variance: Curve  # What the sampling variance would be if all learners were alike.
    smoothing_variance: Curve  # The expected square of the bias that smoothing leaves.

    @property
    def sampling_variance(self) -> Curve:
        return np.maximum((self.influences.to_numpy() ** 2).sum(0), self.noise_variance)

    @property
    def variance(self) -> Curve:
        return self.sampling_variance + self.smoothing_variance


class _Likelihood(Protocol):
    """Of each trial's mean response, at a curve `x`."""

    def __call__(self, x: Curve, /) -> tuple[float, Curve, Curve]:
        """Its log, its slope in `x`, and minus its curvature."""
        ...


def of_answers(responses: Responses) -> MeanCurve:
    share, answers = _pooled(responses)

    def binomial(x: Curve) -> tuple[float, Curve, Curve]:
        p = expit(x)
        log_likelihood = float(answers @ (share * x - np.logaddexp(0, x)))
        return log_likelihood, answers * (share - p), answers * p * expit(-x)

    return _smoothed(responses, binomial, answers, _START_PRECISION)


def of_log_times(responses: Responses) -> MeanCurve:
    mean, times = _pooled(responses)
    precision = times / _variance_of_one(responses)

    def normal(x: Curve) -> tuple[float, Curve, Curve]:
        return float(-precision @ (mean - x) ** 2 / 2), precision * (mean - x), precision

    return _smoothed(responses, normal, precision, 0.0)


def _pooled(responses: Responses) -> tuple[Curve, Curve]:
    """Each trial's mean, in which every learner counts once, and how many responses it is worth."""
    worth = responses.values.count() ** 2 / (1 / responses.counts).sum()
    return responses.values.mean().fillna(0).to_numpy(), worth.fillna(0).to_numpy()


def _variance_of_one(responses: Responses) -> float:
    """From the changes between each learner's successive values, which are nearly all noise."""
    values, counts = (part.to_numpy() for part in responses)
    learners, trials = np.nonzero(~np.isnan(values))
    values = values[learners, trials]
    variances = 1 / counts[learners, trials]
    squares = np.diff(values) ** 2 / (variances[1:] + variances[:-1])
    of_one_learner = squares[np.diff(learners) == 0]
    return max(of_one_learner.mean() if len(of_one_learner) else values.var(), 1e-6)


def _smoothed(
    responses: Responses, likelihood: _Likelihood, weights: Curve, start_precision: float
) -> MeanCurve:
    """`weights` turn an error in a trial's mean into the slope of the `likelihood`."""
    trials = len(weights)
    step_sd = _step_sd(likelihood, weights, start_precision)
    prior = _walk_precision(trials, step_sd, start_precision)
    centre, _ = _mode(likelihood, prior, np.zeros(trials))
    _, slope, information = likelihood(centre)
    precision = _with_diagonal(prior, information)
    factor = cholesky_banded(precision), False

    learners = responses.values.count().to_numpy()
    departures = (responses.values - responses.values.mean()).fillna(0).to_numpy()
    scores = departures * weights / np.sqrt(np.maximum(learners * (learners - 1), 1))
    influences = cho_solve_banded(factor, scores.T).T

    # The posterior variance is the sum of the parts that the noise and the smoothing cause. The
    # first is the rate at which it falls as the information grows.
    variance = _variances(precision)
    noise_variance = (
        variance - _variances(_with_diagonal(precision, _NUDGE * information))
    ) / _NUDGE
    # At a sharp bend the bias is above its average, and the smoothed residuals show half of it.
    local_bias = 2 * cho_solve_banded(factor, slope)
    return MeanCurve(
        centre,
        pd.DataFrame(influences, responses.values.index),
        noise_variance,
        np.maximum(variance - noise_variance, local_bias**2),
    )


def _step_sd(likelihood: _Likelihood, weights: Curve, start_precision: float) -> float:
    """The posterior mean of the SD of the curve's steps, under a flat prior.

    The most likely SD is often 0, which would claim that the curve is known to be flat.
    """
    trials = len(weights)
    too_small_to_show = 0.3 / np.sqrt(trials * weights.sum())
    sds = np.geomspace(too_small_to_show, _LARGEST_STEP_SD, _TRIED_STEP_SDS)
    x = np.zeros(trials)
    log_masses = []
    for sd in sds:
        x, log_evidence = _mode(likelihood, _walk_precision(trials, sd, start_precision), x)
        # The walk's density has a factor 1 / sd for each step, and a cell's width grows with sd.
        log_masses.append(log_evidence - (trials - 2) * np.log(sd))
    return float(softmax(log_masses) @ sds)


def _mode(
    likelihood: _Likelihood, prior: Float[np.ndarray, "2 trials"], x: Curve
) -> tuple[Curve, float]:
    """By Newton's method from `x`; and Laplace's log evidence, less the prior's constant."""
    above = prior[0, 1:]
    log_evidence = np.nan
    for _ in range(_MOST_NEWTON_STEPS):
        log_likelihood, slope, information = likelihood(x)
        pull_of_prior = prior[1] * x
        pull_of_prior[1:] += above * x[:-1]
        pull_of_prior[:-1] += above * x[1:]
        factor = cholesky_banded(_with_diagonal(prior, information), check_finite=False)
        step = cho_solve_banded((factor, False), slope - pull_of_prior, check_finite=False)
        gain = step @ (slope - pull_of_prior) / 2
        log_evidence = log_likelihood - x @ pull_of_prior / 2 + gain - np.log(factor[1]).sum()
        largest = np.abs(step).max()
        x = x + step / max(largest / _LONGEST_NEWTON_STEP, 1)
        if largest < _SETTLED:
            break
    return x, log_evidence


def _walk_precision(
    trials: int, step_sd: float, start_precision: float
) -> Float[np.ndarray, "2 trials"]:
    """A random walk's precision matrix, as the band above its diagonal and then the diagonal."""
    step_sds = step_sd * (1 + _EARLY_TRIALS / np.arange(1, trials))
    from_before = np.append(0, step_sds**-2)
    diagonal = from_before + np.roll(from_before, -1)
    diagonal[0] += start_precision
    return np.array([-from_before, diagonal])


def _with_diagonal(
    bands: Float[np.ndarray, "2 trials"], added: Curve
) -> Float[np.ndarray, "2 trials"]:
    return np.array([bands[0], bands[1] + added])


def _variances(precision: Float[np.ndarray, "2 trials"]) -> Curve:
    """The diagonal of its inverse, from an elimination in each direction."""
    reverse = np.array([np.roll(precision[0, ::-1], 1), precision[1, ::-1]])
    forward = cholesky_banded(precision)[1] ** 2
    backward = cholesky_banded(reverse)[1, ::-1] ** 2
    return 1 / (forward + backward - precision[1])
