"""Wider limits for a population's coefficients where people are few, as a t test's are.

A maximum understates how far people differ, and then takes that as known. For a mean over `n`
people in a model with `p` such means, the exact limits are a t with `n - p` degrees of freedom.
The limits here are those in a normal model, and the same factor is used in any other.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
from jaxtyping import Float

from jaxbeh.core.draws import Z
from jaxbeh.core.estimate import Intervals
from jaxbeh.design.coefficients import Block
from jaxbeh.design.structure import Structure

_ABSORBED = 1e-8  # The share of a column's sum of squares that may be left, by rounding.


def widening(people: int, means: int = 1) -> float:
    """From a z with the variance that a maximum gives, to the t."""
    freedom = max(people - means, 1)
    return float(np.sqrt(people / freedom) * scipy.special.stdtrit(freedom, 0.975) / Z)


class FewPeople(NamedTuple):
    """What of an estimate's error is that of a mean over people, and how far to widen it."""

    projection: Float[np.ndarray, "theta theta"]  # From an error to that part of it.
    covariance: Float[np.ndarray, "theta theta"]
    people: int
    factor: float

    def draws(self, theta: Float[np.ndarray, "draws theta"]) -> Float[np.ndarray, "draws theta"]:
        """The first is the estimate."""
        return theta + (self.factor - 1) * (theta - theta[0]) @ self.projection.T

    def limits(self, limits: Intervals, rows: Float[np.ndarray, "n theta"]) -> Intervals:
        """Of the quantities `rows @ theta`. A profile already goes some of the way."""
        of_profile = np.sqrt(self.people * np.expm1(Z**2 / self.people)) / Z
        factor = max(self.factor / of_profile, 1)
        share = self._variance(rows @ self.projection) / self._variance(rows).clip(1e-300)
        stretch = np.sqrt(1 + share.clip(0, 1) * (factor**2 - 1))
        centre = np.where(np.isfinite(limits.estimate), limits.estimate, 0)
        return limits._replace(
            lower=centre + stretch * (limits.lower - centre),
            upper=centre + stretch * (limits.upper - centre),
        )

    def _variance(self, rows: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, " n"]:
        return ((rows @ self.covariance) * rows).sum(1)


def few_people(structure: Structure, whitener: Float[np.ndarray, "theta theta"]) -> FewPeople:
    """`whitener @ whitener.T` is the covariance of the estimate."""
    people = structure.factors[0]
    size = len(whitener)
    is_coefficient = np.zeros(size, dtype=bool)
    directions = [np.zeros((size, 0))]
    means = 1
    for name, block in structure.blocks.items():
        is_coefficient[block.elements] = True
        effects = [x.values for x in people.effects if name in x.parameters]
        if effects and block.is_estimated:
            absorbed = _absorbed(structure, block, effects)
            directions.append(np.eye(size)[:, block.elements] @ absorbed)
            means = max(means, -(-absorbed.shape[1] // len(effects)))
    covariance = whitener @ whitener.T
    projection = np.zeros((size, size))
    inner = np.ix_(is_coefficient, is_coefficient)
    if np.isfinite(covariance[inner]).all():
        basis = np.hstack(directions)[is_coefficient]
        weighted = basis.T @ np.linalg.pinv(covariance[inner], hermitian=True)
        projection[inner] = basis @ np.linalg.pinv(weighted @ basis, hermitian=True) @ weighted
    count = len(people.levels)
    return FewPeople(projection, np.nan_to_num(covariance), count, widening(count, means))


def _absorbed(
    structure: Structure, block: Block, effects: list[Float[np.ndarray, " rows"] | None]
) -> Float[np.ndarray, "elements directions"]:
    """The changes in a parameter's share of `theta` that each person's effects could undo."""
    design = (block.matrix.values @ block.basis)[structure.cells_of_rows(block)]
    loads = np.column_stack([np.ones(len(design)) if x is None else x for x in effects])
    loads /= np.abs(loads).max(0)
    left = np.zeros((design.shape[1],) * 2)
    for rows in structure.factors[0].levels.members():
        residuals = design[rows] - loads[rows] @ np.linalg.lstsq(loads[rows], design[rows])[0]
        left += residuals.T @ residuals
    shares, axes = scipy.linalg.eigh(left, design.T @ design)
    return axes[:, shares < _ABSORBED]
