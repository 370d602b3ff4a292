"""The skewed posterior of an SD or a correlation, which a normal approximation would miss.

Its shape is taken from the linear mixed model that matches each person's likelihood at their mode.
That model's means are integrated out. Otherwise an SD would come out too small, as it does by
maximum likelihood.
"""

import numpy as np
import scipy.special
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator

from jaxbeh.inference.laplace.marginal import (
    Evaluation,
    Marginal,
    positive_definite,
    standard_precision,
)

_DIFFERENCE = 0.1  # In posterior SDs.
_LEAST_CURVATURE = 0.01
_KNOTS = np.sinh(np.linspace(-3, 3, 19))  # In posterior SDs, as is the next.
_TAIL_FROM = 1.5
_GRID_POINTS = 801
_NEGLIGIBLE = 40  # A log density this far below the highest.


def skewed(
    marginal: Marginal, mode: Evaluation, i: int, sd: float, normal: Float[np.ndarray, " count"]
) -> Float[np.ndarray, " count"]:
    """Give standard `normal` draws the shape of coordinate `i`'s posterior, whose SD is `sd`."""
    position = mode.population.position
    information = positive_definite(mode.information, 1e-6)
    shift = mode.joint.in_effects + np.einsum("nij,nj->ni", information, mode.effects)

    def log_densities(steps: Float[np.ndarray, " steps"]) -> Float[np.ndarray, "2 steps"]:
        moved = position + np.outer(steps, np.eye(len(position))[i])
        points = zip(moved, marginal.scale(moved), strict=True)
        return np.transpose([at_point(*point) for point in points])

    def at_point(
        moved: Float[np.ndarray, " size"], scale: Float[np.ndarray, "q q"]
    ) -> tuple[float, float]:
        """The matched model's with its means held, and what integrating them out adds to that."""
        root = np.linalg.cholesky(standard_precision(scale, information))
        whitening = np.linalg.solve(root, scale.T[None])
        log_volume = -np.log(root.diagonal(0, 1, 2)).sum()
        log_likelihood = ((whitening @ shift[..., None]) ** 2).sum() / 2 + log_volume
        absorbed = (whitening @ information).mT @ (whitening @ information)
        _, log_precision_of_means = np.linalg.slogdet((information - absorbed).sum(0))
        potential, _ = marginal.prior_potential(moved)
        return log_likelihood - potential, -log_precision_of_means / 2

    (down, middle, up), _ = log_densities(_DIFFERENCE * sd * np.array([-1, 0, 1]))
    curvature = (2 * middle - down - up) / _DIFFERENCE**2
    if not curvature > _LEAST_CURVATURE:
        return normal
    # In units of this curve's own width, and tilted to have its mode where the true one is.
    width = curvature**-0.5
    tilt = (up - down) / (2 * _DIFFERENCE)
    means_held, of_means = log_densities(_KNOTS * width * sd)
    log_density = means_held - middle - tilt * width * _KNOTS + of_means
    log_density = np.nan_to_num(log_density, nan=-np.inf)
    _make_tails_fall(log_density)
    return _quantiles(log_density, scipy.special.ndtr(normal))


def _make_tails_fall(log_density: Float[np.ndarray, " knots"]) -> None:
    """A tilt must not raise a far tail, of which the matched model knows little."""
    far = _KNOTS[_KNOTS > _TAIL_FROM]
    upper_tail = log_density[-len(far) :]
    lower_tail = log_density[len(far) - 1 :: -1]
    for tail in (upper_tail, lower_tail):
        tail[:] = np.minimum.accumulate(tail + far / 2) - far / 2


def _quantiles(
    log_density: Float[np.ndarray, " knots"], probabilities: Float[np.ndarray, " count"]
) -> Float[np.ndarray, " count"]:
    floor = log_density.max() - _NEGLIGIBLE
    spline = PchipInterpolator(_KNOTS, np.maximum(log_density, floor) - floor - _NEGLIGIBLE)
    grid = np.linspace(_KNOTS[0], _KNOTS[-1], _GRID_POINTS)
    density = np.exp(spline(grid))
    cumulative = (np.cumsum(density) - density / 2) / density.sum()
    return np.interp(probabilities, cumulative, grid)
