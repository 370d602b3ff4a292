"""A fit without group effects, in which each `by` group has its own coefficients."""

import abc
from functools import cached_property, partial

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.compiled.objective import per_draw
from jaxbeh.design.coefficients import Block
from jaxbeh.design.estimability import Estimability
from jaxbeh.design.links import IDENTITY
from jaxbeh.errors import ModelError, suggest
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.mle.quantity import Quantity
from jaxbeh.numerics import precision
from jaxbeh.results import contrasts
from jaxbeh.results.criteria import Observations, evenly
from jaxbeh.trialwise.bound import Bound
from jaxbeh.trialwise.fit import TrialFit, Values


class SeparateFit(TrialFit):
    @cached_property
    @abc.abstractmethod
    def _bound(self) -> Bound: ...

    def _compared(self, quantity: str) -> contrasts.Compared:
        blocks = self._bound.coefficients.blocks
        free = [name for name, block in blocks.items() if block.free]
        if quantity not in free:
            raise ModelError(f"{quantity!r} is not a free parameter. {suggest(quantity, free)}")
        cells, design = blocks[quantity].matrix.reported()
        combine = partial(
            self._sum_draws if self._draws else self._profile, blocks[quantity], design
        )
        return contrasts.Compared(quantity, cells, combine)

    def observations(self, *, by_trial: bool = False) -> Observations:
        bound, total = self._bound, self._tables["overview"]["log_likelihood"].sum(skipna=False)
        theta = self._theta[:, evenly(self._theta.shape[1], 3 * len(bound.frame))]
        size = bound.coefficients.size * len(bound.groups)
        size -= Estimability(bound.coefficients, bound.groups).undetermined
        with precision.scope():
            pieces = per_draw(bound.unpenalised, bound.packing, theta)
        return Observations(
            "trial", "a trial", self._signatures, np.ones(len(bound.frame)), size, pieces, total
        )

    def _values(
        self, rows: Int[np.ndarray, " trials"], repeats: int, generator: np.random.Generator
    ) -> Values:
        repeat, rows, theta = (
            np.repeat(np.arange(repeats), len(rows)),
            np.tile(rows, repeats),
            self._theta,
        )
        if self._draws:
            theta = theta[:, generator.integers(theta.shape[1], size=repeats)]
        which = self._groups.codes[rows] * theta.shape[1] + repeat % theta.shape[1]
        return self._bound.coefficients.per_trial(theta.reshape(-1, theta.shape[2]), which, rows)

    @cached_property
    def _theta(self) -> Float[np.ndarray, "groups draws theta"]:
        """The posterior draws, or the estimate as the only one."""
        if not self._draws:
            return self._peaks[:, :1]
        convert = self._bound.coefficients.from_reported
        found = np.array([convert(draws.population) for draws in self._draws if draws.population])
        theta = np.full((len(self._draws), *found.shape[1:]), np.nan)
        theta[self._usable] = found
        return theta

    def _sum_draws(
        self,
        block: Block,
        design: Float[np.ndarray, "cells coefficients"],
        weights: Float[np.ndarray, "sums cells"],
    ) -> Float[np.ndarray, "groups sums n"]:
        """Weighted sums of a parameter's cells, with their limits and their draws."""
        bound = self._bound
        linear = bound.coefficients.linear(block, design)
        sums = (block.parameter.link.inverse(linear.at(self._theta)) @ weights.T).mT
        unknown = ~Estimability(bound.coefficients, bound.groups).of(linear.rows)
        sums[unknown @ (weights != 0).T] = np.nan
        return np.concatenate([self._draws[self._usable.argmax()].intervals(sums), sums], axis=2)

    @cached_property
    def _peaks(self) -> Float[np.ndarray, "groups peaks theta"]:
        return self._bound.coefficients.untabulate(self._tables["peaks"])

    def _profile(
        self,
        block: Block,
        design: Float[np.ndarray, "cells coefficients"],
        weights: Float[np.ndarray, "sums cells"],
    ) -> Float[np.ndarray, "groups sums 3"]:
        """Weighted sums of a parameter's cells, with their profile intervals."""
        bound, link = self._bound, block.parameter.link
        used, sound = weights != 0, self._usable
        sound = sound & ~bound.runaway(self._peaks[:, 0])[:, block.span].any(1)
        if (used.sum(1) == 1).all():
            cells = self._tables["cells"]
            values = cells.loc[cells["parameter"] == block.parameter.name, contrasts.COLUMNS]
            values = values.to_numpy().reshape(len(bound.groups), -1, 3)[:, used.argmax(1)]
            return np.where(sound[:, None, None], values, np.nan)
        linear = bound.coefficients.linear(block, design)
        terms = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(1).max()]
        quantities = Quantity(
            linear.rows[terms],
            linear.offsets[terms],
            link.scale * np.take_along_axis(weights, terms, 1),
            np.full(len(terms), link != IDENTITY),
            np.full(len(terms), link.bounded),
        )
        unknown = ~Estimability(bound.coefficients, bound.groups).of(linear.rows)
        wanted = ~(unknown @ used.T) & sound[:, None]
        with precision.scope():
            found = mle.intervals_at(bound.searcher, self._peaks, quantities, wanted)
        least = np.where((weights >= 0).all(1) & (link.floor == 0), 0, -np.inf)
        limits = np.stack([found.estimate, np.maximum(found.lower, least), found.upper], axis=-1)
        return limits + (0 if link == IDENTITY else link.floor * weights.sum(1, keepdims=True))
