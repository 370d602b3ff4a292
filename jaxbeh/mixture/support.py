"""Whether times show several kinds of response, or only the skew that all response times have."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from jaxbeh.columns import beside
from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.packing import round_up
from jaxbeh.data.groups import Groups
from jaxbeh.design.penalties import Penalty
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.errors import DataError
from jaxbeh.inference.mle import peaks as maximum
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.mixture import preparation
from jaxbeh.mixture.maxima import find_peaks
from jaxbeh.mixture.model import MOST_COMPONENTS, Mixture
from jaxbeh.mixture.samples import MOST_POINTS, Sample
from jaxbeh.numerics import precision
from jaxbeh.numerics.logarithm import log, log_add_exp
from jaxbeh.numerics.normal import log_tails

_RIVALS = ["bic_ex_gaussian", "bic_shifted_lognormal"]
_CLEAR = 10  # A difference in BIC.
_CUT = 3  # The parameters that a cut counts as. With fewer, true mixtures of 200 trials often lose.
_FAR = 1e6  # SDs, beyond which a cut is none.
_LEAST_KEPT = 0.6  # Of a rival. Cut any shorter, it could take any rising shape.
_LENGTH = MOST_POINTS // 2
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
# For each rival: a location, and the logarithms of a scale and a shape, on standardised times.
_STARTS = np.array(
    [
        [[-0.7, -0.5, 0.0], [-1.0, -1.5, 0.4], [-0.2, 0.0, -1.2]],
        [[0.0, 0.0, -1.0], [0.0, 0.0, -0.4], [0.0, 0.0, -3.0]],
    ]
)


def table(model: Mixture, frame: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Each group's BICs and verdicts. They are empty where there are too few trials.

    Conditions that differ in speed would pass for components, so each is fitted apart.
    """
    options = {name: getattr(model, name) for name in ("family", "cutoff", "cycle", "contaminant")}
    k = model.components
    plain, richer = (Mixture(components=n, **options) for n in (k, min(k + 1, MOST_COMPONENTS)))
    times, samples, owners = preparation.times(model, frame), [], []
    for members in preparation.conditions(model, frame, groups.by).members():
        try:
            samples.append(Sample(plain, times[members]))
            owners.append(groups.codes[members[0]])
        except DataError:
            continue
    found = pd.DataFrame(
        index=owners, columns=["bic", "bic_one_more", *_RIVALS, "apart"], dtype=float
    )
    if samples:
        found["bic"], found["apart"] = _mixture(plain, samples)
        found["bic_one_more"] = _mixture(richer, samples)[0]
        with precision.scope():
            found[_RIVALS] = _rivals(plain, samples)
    if model.cycle:
        found["bic_flat"] = [2 * len(sample.x) * np.log(model.cycle) for sample in samples]
    found = found.groupby(level=0).sum().reindex(range(len(groups)))
    apart = found.pop("apart") > 0
    supported = (found["bic"] < _best_rival(found)) & apart
    return beside(groups.keys, found.assign(apart=apart, supported=supported))


def _best_rival(found: pd.DataFrame) -> pd.Series:
    return found.filter([*_RIVALS, "bic_flat"]).min(axis=1)


def _mixture(model: Mixture, samples: Sequence[Sample]) -> tuple[list[float], list[float]]:
    """BICs of the `coarse` points, and a vote by size on whether two components differ in speed."""
    size, bics, votes = 3 * model.components - 1 + (model.contaminant == "estimate"), [], []
    for sample, peaks in zip(samples, find_peaks(model, samples), strict=True):
        bics.append(
            size * np.log(len(sample.x)) - 2 * (peaks.log_likelihood[0] + sample.log_jacobian)
        )
        votes.append(len(sample.x) * (1 if peaks.components.take(0).apart else -1))
    return bics, votes


class _Chunk(NamedTuple):
    z: Float[Any, " length"]  # Standardised times.
    counts: Float[Any, " length"]
    stray: Float[Any, " length"]
    lognormal: Any  # Whether the rival is that.
    top: Float[Any, ""]  # Where it is cut off.
    log_odds: Float[Any, ""]  # Of the contaminant, where its share is fixed.


def _log_prob(theta: Float[Array, " theta"], chunk: _Chunk) -> Float[Array, " length"]:
    u, shape = (jnp.append(chunk.z, chunk.top) - theta[0]) * jnp.exp(-theta[1]), jnp.exp(theta[2])
    ratio = jnp.exp(theta[1] - theta[2])
    ex_gaussian = ratio * (ratio / 2 - u) + log_tails(u - ratio)[0] - theta[2]
    # By its median and its slope there, so that a normal distribution is the limit of no skew.
    inside = shape * u > -1
    stretch = log(1 + jnp.where(inside, shape * u, 0))
    lognormal = -((stretch / shape) ** 2) / 2 - stretch - theta[1] - _LOG_ROOT_2PI
    one = jnp.where(chunk.lognormal, jnp.where(inside, lognormal, -1e6), ex_gaussian)
    below = jax.scipy.special.ndtr(jnp.where(chunk.lognormal, stretch[-1] / shape, u[-1]))
    below -= jnp.where(chunk.lognormal, 0, jnp.exp(ex_gaussian[-1] + theta[2]))
    one = one[:-1] - jnp.log(jnp.maximum(below, _LEAST_KEPT))
    odds = theta[3] if len(theta) > 3 else chunk.log_odds
    return chunk.counts * (log_add_exp(one, chunk.stray + odds) - jax.nn.softplus(odds))


def _views(model: Mixture, sample: Sample) -> list[tuple[Float[np.ndarray, " points"], float]]:
    """The times and where they end: as they are, and with a cut.

    The cut is a deadline at the slowest time. On a cycle, it opens the circle where that is
    emptiest, so that one peak at the cycle's end does not count as two.
    """
    x, counts, _ = sample.coarse
    times = np.exp(x) if sample.logged else x
    if model.cycle:
        heights, edges = np.histogram(times, 20, (0, model.cycle), weights=counts)
        start = edges[(heights + np.roll(heights, 1)).argmin()]
        return [(times, np.inf), ((times - start) % model.cycle, model.cycle)]
    piled = sample.strays.pile.lowest if sample.strays.pile else np.inf
    return [(times, np.inf), (times, min(sample.times.max(), piled))]


def _rivals(model: Mixture, samples: Sequence[Sample]) -> Float[np.ndarray, "samples 2"]:
    """The least BICs of one ex-Gaussian and one shifted lognormal, on the `coarse` points."""
    estimated = model.contaminant == "estimate"
    with np.errstate(divide="ignore"):
        odds = np.log(share := model.fixed.get("contaminant", 0.02)) - np.log1p(-share)
    chunks, ends, offsets = [], [0], []
    for sample in samples:
        counts, n = sample.coarse.counts, len(sample.x)
        for cut, (times, top) in enumerate(_views(model, sample)):
            lower, centre, upper = np.quantile(
                times, [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf"
            )
            scale = (upper - lower) / 1.349 or times.std()
            stray = sample.strays.log_prob(times) + np.log(scale)
            padded = np.pad(
                [(times - centre) / scale, counts, stray], ((0, 0), (0, -len(times) % _LENGTH))
            )
            pieces, top = (
                np.hsplit(padded, padded.shape[1] // _LENGTH),
                min((top - centre) / scale, _FAR),
            )
            for lognormal in False, True:
                chunks += [
                    _Chunk(z, each, stray, lognormal, top, odds) for z, each, stray in pieces
                ]
                ends.append(len(chunks))
                offsets.append((3 + estimated + _CUT * cut) * np.log(n) + 2 * n * np.log(scale))
    chunks += chunks[:1] * (round_up(len(chunks), least=32) - len(chunks))
    stacked = jax.device_put(_Chunk._make(map(np.array, zip(*chunks, strict=True))))
    priors = (Penalty(CONTAMINANT, jnp.eye(4)[3], (0.0, 1.0, 1.0)),) * estimated
    starts = np.tile(_STARTS, (2 * len(samples), 1, 1))
    starts = np.insert(starts, 3, odds, axis=2) if estimated else starts
    problem = Objective(_log_prob, stacked, stacked.counts > 0, priors)
    searcher = Searcher(problem, np.column_stack([ends[:-1], ends[1:]]), starts[:, 0])
    peaks = maximum.find_peaks(searcher, np.arange(len(starts)), starts).point
    best = np.arange(len(starts)), peaks.loss.argmin(1)
    heights = (peaks.anchor - peaks.loss)[best]
    if estimated:
        heights -= np.asarray(CONTAMINANT.log_prob(jax.nn.sigmoid(peaks.theta[best][:, 3])))
    return (offsets - 2 * heights).reshape(-1, 2, 2).min(1)


def sentences(found: pd.DataFrame, groups: Groups, components: int) -> list[str]:
    margin = (_best_rival(found) - found["bic"]).to_numpy()
    more = (found["bic"] - np.maximum(-margin, 0) - found["bic_one_more"] > _CLEAR).to_numpy()
    by = f", by {abs(margin[0]):,.1f} in BIC" * (len(groups) == 1)
    verdicts = [
        (
            (margin <= 0) & ~more,
            "The times show only skew{}: one distribution with a single peak describes them better "
            f"than {components} components do{by}. The classes merely cut that distribution up, so "
            "do not report them as kinds of response.",
        ),
        (
            (margin <= 0) & more,
            f"These {components} components show only skew{{}}: one distribution with a single "
            f"peak describes the times better{by}. Do not report the classes as kinds of response.",
        ),
        (
            (margin > 0) & ~found["apart"].to_numpy(),
            "The first two components differ in spread more than in speed{}, so do not report the "
            "classes as kinds of response.",
        ),
        (
            found["supported"].to_numpy(),
            "The times support a mixture{}: it describes them better than one ex-Gaussian or "
            f"shifted lognormal distribution does{by}.",
        ),
    ] * (components > 1)
    richer = (
        "One more component fits clearly better{}. Rare fast guesses, or a cluster of slow "
        f"responses, need one of their own: look at the plot, and try components={components + 1}."
    )
    said = [*verdicts, (more, richer)]
    return [text.replace("{}", groups.phrase(which)) for which, text in said if which.any()]
