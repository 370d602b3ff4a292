"""A distribution that is easy to draw from, with the correlations and the skew of some draws."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.linalg
import scipy.special
from jaxtyping import Float

_SHARES = scipy.special.ndtr([-2.2, -1.1, 0, 1.1, 2.2])  # Below each knot.
_LEAST_FREEDOM = 6
_LEAST_STEP = 0.05  # From one knot to the next, in SDs.
_RIDGE = 1e-9

Points = Float[np.ndarray, "n size"]


@dataclass(frozen=True)
class Proposal:
    """A multivariate t, of which each dense coordinate is stretched piecewise and then mixed.

    The dense coordinates come first. The others are many, and each has only a centre and an SD.
    """

    centre: Float[np.ndarray, " size"]
    sds: Float[np.ndarray, " size"]
    root: Float[np.ndarray, "dense dense"]  # Upper triangular, so SDs of effects keep their skew.
    quantiles: Float[np.ndarray, "knots dense"]  # Of the whitened coordinates.
    width: float = 1.0

    @classmethod
    def like(cls, points: Points, weights: Float[np.ndarray, " n"], dense: int) -> Self:
        weights = weights / weights.sum()
        centre = weights @ points
        sds = np.sqrt(weights @ (points - centre) ** 2) + _RIDGE
        standard = ((points - centre) / sds)[:, :dense]
        correlations = standard.T * weights @ standard + _RIDGE * np.eye(dense)
        root = np.linalg.cholesky(correlations[::-1, ::-1])[::-1, ::-1]
        whitened = scipy.linalg.solve_triangular(root, standard.T).T
        quantiles = np.quantile(whitened, _SHARES, 0, weights=weights, method="inverted_cdf")
        steps = np.diff(quantiles, axis=0).clip(_LEAST_STEP)
        return cls(centre, sds, root, np.vstack([quantiles[:1], steps]).cumsum(0))

    def widened(self, width: float) -> Self:
        return replace(self, width=width)

    def draw(self, count: int, generator: np.random.Generator) -> Points:
        dense = len(self.root)
        t = self.width * generator.normal(size=(count, len(self.centre)))
        t /= np.sqrt(generator.chisquare(self._freedom, (count, 1)) / self._freedom)
        whitened, _ = _piecewise(t[:, :dense], self._knots, self.quantiles)
        return self.centre + self.sds * np.hstack([whitened @ self.root.T, t[:, dense:]])

    def log_density(self, points: Points) -> Float[np.ndarray, " n"]:
        dense = len(self.root)
        size = len(self.centre)
        freedom = self._freedom
        standard = (points - self.centre) / self.sds
        whitened = scipy.linalg.solve_triangular(self.root, standard[:, :dense].T).T
        t, slopes = _piecewise(whitened, self.quantiles, self._knots)
        squares = ((t**2).sum(1) + (standard[:, dense:] ** 2).sum(1)) / self.width**2
        log_height = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        log_height -= size / 2 * math.log(freedom * math.pi)
        log_volume = np.log(self.width * self.sds).sum() + np.log(self.root.diagonal()).sum()
        of_t = log_height - (freedom + size) / 2 * np.log1p(squares / freedom)
        return of_t + np.log(slopes).sum(1) - log_volume

    @property
    def _freedom(self) -> int:
        """In many dimensions, long tails would waste most of the draws."""
        return max(len(self.centre), _LEAST_FREEDOM)

    @property
    def _knots(self) -> Float[np.ndarray, "knots dense"]:
        of_t = scipy.special.stdtrit(self._freedom, _SHARES)
        return np.broadcast_to(of_t[:, None], self.quantiles.shape)


def _piecewise(
    x: Float[np.ndarray, "n dense"],
    knots: Float[np.ndarray, "knots dense"],
    values: Float[np.ndarray, "knots dense"],
) -> tuple[Float[np.ndarray, "n dense"], Float[np.ndarray, "n dense"]]:
    """Each column's interpolation, which goes straight on beyond its ends; and the slopes."""
    piece = (x[:, None] > knots[1:-1]).sum(1), np.arange(x.shape[1])
    slopes = (np.diff(values, axis=0) / np.diff(knots, axis=0))[piece]
    return values[piece] + slopes * (x - knots[piece]), slopes
