"""Rank-normalised R-hat and effective sample sizes, for thousands of quantities at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian
Analysis 16, 667-718. ArviZ has them too, but takes one quantity at a time and a second to import.
"""

from typing import Any

import numpy as np
import scipy.fft
import scipy.special
from jaxtyping import Float

from jaxbeh.core.draws import Mixing

_BATCH = 64  # Quantities at a time, so that the work stays in cache.
_TAILS = [0.05, 0.95]


def mixing(draws: Float[np.ndarray, "chains draws n"]) -> Mixing:
    """A quantity that never moves gets NaN."""
    chains, length, n = draws.shape
    total = 2 * (length // 2) * chains
    # Tied draws share a rank, so ranks come in halves.
    ranks = np.arange(2, 2 * total + 1) / 2
    normal_scores = scipy.special.ndtri((ranks - 3 / 8) / (total + 1 / 4))
    diagnostics = np.empty((3, n))
    with np.errstate(invalid="ignore", divide="ignore"):
        for start in range(0, n, _BATCH):
            batch = np.s_[..., start : start + _BATCH]
            diagnostics[batch] = _diagnostics(np.moveaxis(draws[batch], 2, 0), normal_scores)
    return Mixing(*diagnostics)


def _diagnostics(
    draws: Float[np.ndarray, "n chains draws"], normal_scores: Float[np.ndarray, " ranks"]
) -> Float[np.ndarray, "3 n"]:
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    normalised = _rank_normalised(split, normal_scores)
    from_median = np.abs(split - np.median(split, axis=(1, 2), keepdims=True))
    folded = _rank_normalised(from_median, normal_scores)
    r_hat = np.maximum(_r_hat(normalised), _r_hat(folded))
    bulk = effective_size(normalised)

    low, high = np.quantile(draws, _TAILS, axis=(1, 2), keepdims=True)
    lower_tail = effective_size((split <= low).astype(np.float32))
    upper_tail = effective_size((split <= high).astype(np.float32))
    moves = np.ptp(split, axis=(1, 2)) > 0
    return np.where(moves, (r_hat, bulk, np.minimum(lower_tail, upper_tail)), np.nan)


def _rank_normalised(
    draws: Float[np.ndarray, "n chains draws"], normal_scores: Float[np.ndarray, " ranks"]
) -> Float[np.ndarray, "n chains draws"]:
    """Each draw replaced by the normal score of its rank among its quantity's draws."""
    pooled = draws.reshape(len(draws), -1)
    n, total = pooled.shape
    order = np.argsort(pooled, axis=1) + total * np.arange(n)[:, None]
    ordered = pooled.ravel()[order]
    begins_tie = np.ones(pooled.shape, dtype=bool)
    begins_tie[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    tie_starts = np.flatnonzero(begins_tie)
    tie_lengths = np.diff(tie_starts, append=pooled.size)
    tie_scores = normal_scores[2 * (tie_starts % total) + tie_lengths - 1]
    scores = np.empty(pooled.size)
    scores[order.ravel()] = np.repeat(tie_scores, tie_lengths)
    return scores.reshape(draws.shape)


def _r_hat(draws: Float[np.ndarray, "n chains draws"]) -> Float[np.ndarray, " n"]:
    within = draws.var(2, ddof=1).mean(1)
    between = draws.mean(2).var(1, ddof=1)
    return np.sqrt(1 - 1 / draws.shape[2] + between / within)


def effective_size(draws: Float[np.ndarray, "n chains draws"]) -> Float[np.ndarray, " n"]:
    """By Geyer's initial monotone sequence."""
    _, chains, length = draws.shape
    correlations = _autocorrelations(draws)
    lags = 2 * max((length - 1) // 2, 1)
    even = correlations[:, :lags:2]
    pairs = even + correlations[:, 1:lags:2]
    is_initial = np.logical_and.accumulate(pairs > 0, axis=1)
    is_initial[:, -1] = False
    monotone_sum = (np.minimum.accumulate(pairs, axis=1) * is_initial).sum(1)
    next_even = np.take_along_axis(even, is_initial.sum(1, keepdims=True), 1)[:, 0]
    correlation_time = 2 * monotone_sum - 1 + np.maximum(next_even, 0)
    return chains * length / np.maximum(correlation_time, 1 / np.log10(chains * length))


def _autocorrelations(draws: Float[np.ndarray, "n chains draws"]) -> Float[np.ndarray, "n lags"]:
    """Pooled over the chains, and raised by any disagreement between them."""
    length = draws.shape[2]
    means = draws.mean(2, keepdims=True)
    padded = scipy.fft.next_fast_len(2 * length, real=True)
    spectrum: Any = scipy.fft.rfft(draws - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    covariance = np.asarray(scipy.fft.irfft(power, padded))[:, :length].astype(float) / length
    within = covariance[:, :1] * length / (length - 1)
    variance = covariance[:, :1] + means.var(1, ddof=1)
    correlations = 1 - (within - covariance) / variance
    correlations[:, 0] = 1
    return correlations
