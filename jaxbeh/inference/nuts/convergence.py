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

_PIECE = 64  # Quantities at a time, so that the work stays in cache.


def mixing(draws: Float[np.ndarray, "chains draws n"]) -> Mixing:
    """A quantity that never moves gets NaN."""
    pieces = [draws[..., i : i + _PIECE] for i in range(0, draws.shape[2], _PIECE)]
    half = draws.shape[1] // 2
    total = 2 * half * len(draws)
    # Tied draws share a rank, so ranks come in halves.
    scores = scipy.special.ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = [_mixing(np.moveaxis(piece, 2, 0), half, scores) for piece in pieces]
    return Mixing(*np.concatenate([np.empty((3, 0)), *found], axis=1))


def _mixing(
    x: Float[np.ndarray, "n chains draws"], half: int, scores: Float[np.ndarray, " ranks"]
) -> Float[np.ndarray, "3 n"]:
    low, high = np.quantile(x, [0.05, 0.95], axis=(1, 2), keepdims=True)
    x = np.concatenate([x[..., :half], x[..., -half:]], axis=1)
    normal = _normalised(x, scores)
    folded = _normalised(np.abs(x - np.median(x, axis=(1, 2), keepdims=True)), scores)
    tails = [_ess((x <= end).astype(np.float32)) for end in (low, high)]
    found = np.maximum(_r_hat(normal), _r_hat(folded)), _ess(normal), np.minimum(*tails)
    return np.where(np.ptp(x, axis=(1, 2)) > 0, found, np.nan)


def _normalised(
    x: Float[np.ndarray, "n chains draws"], scores: Float[np.ndarray, " ranks"]
) -> Float[np.ndarray, "n chains draws"]:
    flat = x.reshape(len(x), -1)
    order = np.argsort(flat, axis=1) + flat.shape[1] * np.arange(len(x))[:, None]
    ordered = flat.ravel()[order]
    first = np.ones(flat.shape, dtype=bool)
    first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(first)
    lengths = np.diff(starts, append=flat.size)
    result = np.empty(flat.size)
    result[order.ravel()] = np.repeat(scores[2 * (starts % flat.shape[1]) + lengths - 1], lengths)
    return result.reshape(x.shape)


def _r_hat(x: Float[np.ndarray, "n chains draws"]) -> Float[np.ndarray, " n"]:
    within, between = x.var(2, ddof=1).mean(1), x.mean(2).var(1, ddof=1)
    return np.sqrt(1 - 1 / x.shape[2] + between / within)


def _ess(x: Float[np.ndarray, "n chains draws"]) -> Float[np.ndarray, " n"]:
    """By Geyer's initial monotone sequence."""
    _, chains, n = x.shape
    means, length = x.mean(2, keepdims=True), scipy.fft.next_fast_len(2 * n, real=True)
    spectrum: Any = scipy.fft.rfft(x - means, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    covariance = np.asarray(scipy.fft.irfft(power, length))[:, :n].astype(float) / n
    variance = covariance[:, :1] + means.var(1, ddof=1)
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / variance
    rho[:, 0] = 1
    usable = max((n - 1) // 2, 1)
    even = rho[:, : 2 * usable : 2]
    pairs = even + rho[:, 1 : 2 * usable : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    after = np.take_along_axis(even, kept.sum(1, keepdims=True), 1)[:, 0]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(1) - 1 + np.maximum(after, 0)
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))
