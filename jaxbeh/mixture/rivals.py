"""A mixture's rivals: one ex-Gaussian and one shifted lognormal, with the same contaminant."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.packing import round_up
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.model import Model
from jaxbeh.core.problem import Problem
from jaxbeh.design.parameter import Parameter
from jaxbeh.design.penalties import Penalty
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.inference.mle.peaks import find_peaks
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.mixture import maxima
from jaxbeh.mixture.expectation import Windows
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.samples import MOST_POINTS, Sample
from jaxbeh.mixture.trials import MixtureTrials
from jaxbeh.mixture.windows import padded
from jaxbeh.numerics import precision
from jaxbeh.numerics.logarithm import log, log_add_exp
from jaxbeh.numerics.normal import log_tails, tail
from jaxbeh.responses.times.trials import TimedTrials

_CUT = 3  # The parameters that a cut counts as. With fewer, true mixtures of 200 trials often lose.
_FAR = 1e6  # SDs, beyond which a cut is none.
_LEAST_KEPT = 0.6  # Of a rival. Cut any shorter, it could take any rising shape.
_LENGTH = MOST_POINTS // 2
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_ROUNDING = 1e-6  # Of a difference between two probabilities.
_SHARE = 0.02  # The contaminant's, at the start.
# For each rival: a location, and the logarithms of a scale and a shape, on standardised times.
_STARTS = np.array(
    [
        [[-0.7, -0.5, 0.0], [-1.0, -1.5, 0.4], [-0.2, 0.0, -1.2]],
        [[0.0, 0.0, -1.0], [0.0, 0.0, -0.4], [0.0, 0.0, -3.0]],
    ]
)


class _Terms(NamedTuple):
    """A rival's survival is Φ(-score) + exp(log_excess)."""

    log_density: Array
    score: Array
    log_excess: Array


def _terms(z: Array, location: Array, log_scale: Array, log_shape: Array, lognormal: Any) -> _Terms:
    """Of standardised times."""
    u = (z - location) * jnp.exp(-log_scale)
    ratio = jnp.exp(log_scale - log_shape)
    # Early, or with no skew, the usual two terms cancel. The Mills ratio holds what is left.
    x = ratio - u
    mills = tail(jnp.where(x > 0, x, -x)).M
    late = 1 - mills * jnp.exp(-x * x / 2 - _LOG_ROOT_2PI)
    exponent = jnp.where(x > 0, -u * u / 2 - _LOG_ROOT_2PI, ratio * (ratio / 2 - u))
    log_excess = exponent + log(jnp.where(x > 0, mills, late))
    # By its median and its slope there, so that a normal distribution is the limit of no skew.
    shape = jnp.exp(log_shape)
    is_inside = shape * u > -1
    stretch = log(1 + jnp.where(is_inside, shape * u, 0))
    of_lognormal = -((stretch / shape) ** 2) / 2 - stretch - log_scale - _LOG_ROOT_2PI
    return _Terms(
        jnp.where(lognormal, jnp.where(is_inside, of_lognormal, -1e6), log_excess - log_shape),
        jnp.where(lognormal, jnp.where(is_inside, stretch / shape, -30), u),
        jnp.where(lognormal, -1e6, log_excess),
    )


# Where every time is exact, many samples' `coarse` points are fitted at once.


class _Points(NamedTuple):
    z: Float[Any, " length"]
    counts: Float[Any, " length"]
    contaminant: Float[Any, " length"]  # Its log density.
    lognormal: Any  # Whether the rival is that.
    top: Float[Any, ""]  # Where it is cut off.
    log_odds: Float[Any, ""]  # Of the contaminant, where its share is fixed.
    windows: Float[Any, "4 windows"] | None  # The fields of `Windows`, with standardised ends.


def _of_points(theta: Float[Array, " theta"], points: _Points) -> Float[Array, " terms"]:
    """The log likelihood of each point, and then what each window adds."""
    ends = points.top[None] if points.windows is None else points.windows[:2].ravel()
    terms = _terms(jnp.append(points.z, ends), theta[0], theta[1], theta[2], points.lognormal)
    n = len(points.z)
    below = jax.scipy.special.ndtr(terms.score[n:]) - jnp.exp(terms.log_excess[n:])
    of_rival = terms.log_density[:n]
    if points.windows is None:
        of_rival -= jnp.log(jnp.maximum(below, _LEAST_KEPT))
    odds = theta[3] if len(theta) > 3 else points.log_odds
    log_prob = log_add_exp(of_rival, points.contaminant + odds) - jax.nn.softplus(odds)
    if points.windows is None:
        return points.counts * log_prob
    _, _, counts, of_contaminant = points.windows
    low, high = jnp.split(below, 2)
    share = jax.nn.sigmoid(odds)
    kept = jnp.maximum((1 - share) * (high - low) + share * of_contaminant, _ROUNDING)
    return jnp.append(points.counts * log_prob, -counts * jnp.log(kept))


def _views(model: Mixture, sample: Sample) -> list[tuple[Float[np.ndarray, " points"], float]]:
    """The times and where they end: as they are, and with a cut unless they have their own.

    The cut is a deadline at the slowest time. On a cycle, it opens the circle where that is
    emptiest, so that one peak at the cycle's end does not count as two.
    """
    x, counts, _ = sample.coarse
    times = np.exp(x) if sample.logged else x
    if sample.windows:
        return [(times, np.inf)]
    if model.cycle:
        heights, edges = np.histogram(times, 20, (0, model.cycle), weights=counts)
        start = edges[(heights + np.roll(heights, 1)).argmin()]
        return [(times, np.inf), ((times - start) % model.cycle, model.cycle)]
    piled = sample.pile.lowest if sample.pile else np.inf
    return [(times, np.inf), (times, min(sample.times.max(), piled))]


def _centre_and_scale(
    times: Float[np.ndarray, " n"], counts: Float[np.ndarray, " n"] | None = None
) -> tuple[float, float]:
    quartiles = np.quantile(times, [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf")
    return quartiles[1], np.ptp(quartiles) / 1.349 or times.std()


def of_samples(model: Mixture, samples: Sequence[Sample]) -> Float[np.ndarray, "samples 2"]:
    """The least BIC of each rival."""
    is_estimated = model.contaminant == "estimate"
    share = model.fixed.get("contaminant", _SHARE)
    with np.errstate(divide="ignore"):
        odds = np.log(share) - np.log1p(-share)
    width = max(len(x.windows.low) if x.windows else 0 for x in samples)
    chunks = []
    ends = [0]
    penalties = []
    for sample in samples:
        counts = sample.coarse.counts
        n = len(sample.x)
        for cut, (times, top) in enumerate(_views(model, sample)):
            centre, scale = _centre_and_scale(times, counts)
            contaminant = sample.contaminant.log_density(times) + np.log(scale)
            rows = [(times - centre) / scale, counts, contaminant]
            parts = _in_parts(np.array(rows), _standardised(sample, centre, scale), width)
            top = min((top - centre) / scale, _FAR)
            for lognormal in False, True:
                chunks += [
                    _Points._make([*part, lognormal, top, odds, seen]) for part, seen in parts
                ]
                ends.append(len(chunks))
                penalties.append(
                    (3 + is_estimated + _CUT * cut) * np.log(n) + 2 * n * np.log(scale)
                )
    starts = np.tile(_STARTS, (len(penalties) // 2, 1, 1))
    if is_estimated:
        starts = np.insert(starts, 3, odds, axis=2)
    with precision.scope():
        heights = _highest(chunks, np.column_stack([ends[:-1], ends[1:]]), starts)
    return (penalties - 2 * heights).reshape(len(samples), -1, 2).min(1)


def _standardised(sample: Sample, centre: float, scale: float) -> Windows | None:
    if sample.windows is None:
        return None
    ends = np.array(sample.windows[:2])
    low, high = ((np.exp(ends) if sample.logged else ends) - centre) / scale
    return sample.penalised(sample.windows)._replace(low=low, high=high)


def _in_parts(
    points: Float[np.ndarray, "3 points"], windows: Windows | None, width: int
) -> list[tuple[Float[np.ndarray, "3 length"], Float[np.ndarray, "4 width"] | None]]:
    """Some of the points for each chunk. The first has the windows, and the rest padding."""
    parts = -(-points.shape[1] // _LENGTH)
    of_windows = [None] * parts
    if windows:
        fields = np.array(padded(windows, parts * width))
        fields[:2] = fields[:2].clip(-_FAR, _FAR)
        of_windows = np.hsplit(fields, parts)
    points = np.pad(points, ((0, 0), (0, parts * _LENGTH - points.shape[1])))
    return list(zip(np.hsplit(points, parts), of_windows, strict=True))


def _highest(
    chunks: list[_Points], spans: np.ndarray, starts: Float[np.ndarray, "fits starts theta"]
) -> Float[np.ndarray, " fits"]:
    """Log likelihoods at the maxima."""
    is_estimated = starts.shape[2] > 3
    chunks = chunks + chunks[:1] * (round_up(len(chunks), least=32) - len(chunks))
    stacked = jax.device_put(jax.tree.map(lambda *each: np.array(each), *chunks))
    real = stacked.counts > 0
    if stacked.windows is not None:
        real = jnp.hstack([real, stacked.windows[:, 2] > 0])
    priors = (Penalty(CONTAMINANT, jnp.eye(4)[3], (0.0, 1.0, 1.0)),) if is_estimated else ()
    objective = Objective(_of_points, stacked, real, priors)
    fits = np.arange(len(starts))
    peaks = find_peaks(Searcher(objective, spans, starts[:, 0]), fits, starts).point
    best = fits, peaks.loss.argmin(1)
    heights = (peaks.anchor - peaks.loss)[best]
    if is_estimated:
        heights -= np.asarray(CONTAMINANT.log_prob(jax.nn.sigmoid(peaks.theta[best][:, 3])))
    return heights


# Where times are censored or truncated, a rival is a model of times like the mixture itself.


def _log_prob(rt: Array, centre: Array, scale: Array, **rest: Array) -> Array:
    return _terms((rt - centre) / scale, **rest).log_density - log(scale)


def _log_survival(rt: Array, centre: Array, scale: Array, **rest: Array) -> Array:
    terms = _terms((rt - centre) / scale, **rest)
    return log_add_exp(log_tails(-terms.score)[0], terms.log_excess)


class _Rival(Model):
    likelihood = Likelihood(
        _log_prob,
        response="time",
        parameters=dict.fromkeys(
            ("location", "log_scale", "log_shape"), Parameter(link="identity")
        ),
        log_survival=_log_survival,
        starts=lambda _: {},
    )


class _RivalTrials(TimedTrials):
    def __init__(self, trials: MixtureTrials, *, lognormal: bool) -> None:
        options = ("rt", "contaminant", "deadline", "rt_bounds", "truncation")
        rival = _Rival(**{name: getattr(trials.model, name) for name in options})
        super().__init__(rival, trials.frame, ())
        self.window = trials.window
        self.contaminant = trials.contaminant
        centre, scale = _centre_and_scale(trials.answered_times)
        inputs = {"centre": centre, "scale": scale, "lognormal": lognormal}
        self.inputs = {name: np.full(len(trials.frame), float(x)) for name, x in inputs.items()}


def of_trials(trials: MixtureTrials) -> list[float]:
    """The BIC of each rival, censored and truncated as these trials are."""
    bics = []
    for lognormal, starts in zip((False, True), _STARTS, strict=True):
        problem = Problem(_RivalTrials(trials, lognormal=lognormal))
        values = dict(zip(problem.model.likelihood.declared, starts.T, strict=True))
        theta = problem.coefficients.theta(values | {"contaminant": np.full(len(starts), _SHARE)})
        height = np.nanmax(maxima.search(problem, theta).log_likelihood)
        bics.append(problem.coefficients.size * np.log(len(trials.frame)) - 2 * height)
    return bics
