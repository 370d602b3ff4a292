"""The joint density of one learner's data, states and parameters, as the grid and NUTS need it.

The default priors are `sqrt(q) ~ HalfNormal(0.5)`, `N(0, 0.5²)` on the coupling `beta sqrt(q / r)`,
and flat ones on `alpha` and `log r`. Here `log_sd` is the log of `sqrt(q)`, and `p` holds `n`
values of each parameter.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbeh.learning import chain
from jaxbeh.learning.chain import NormalChain, Sites, StatePrior, Tally
from jaxbeh.learning.likelihood import Parameters, Run
from jaxbeh.learning.model import StartPrior

_NO_VARIANCE = 1e-12  # That of a fixed x_0, and the least q.
_IMPOSSIBLE = -1e4  # The log density outside a prior's support.


class Assumptions(NamedTuple):
    fixed: Parameters  # NaN where free.
    start: StartPrior
    priors: Mapping[str, Any]  # In place of the other default ones.
    level: Float[Any, ""]  # What was taken from the log times and from alpha.


class Approximation(NamedTuple):
    """A normal one to the posterior of the states, at each value of `q` and the coupling."""

    sites: Sites  # The stand-ins for the answers.
    r: Float[Array, " n"]
    mean: Float[Array, "states n"]
    log_mass: Float[Array, " n"]
    movement: Float[Array, " n"]  # Of `mean` in the last step, in SDs.

    @classmethod
    def of(cls, sites: Sites, r: Float[Array, " n"]) -> Self:
        """To start from. Its mean is far from any real one, so that the first step moves it."""
        return cls(sites, r, jnp.full_like(sites.shift, 1e3), 0 * r, 0 * r)


class GivenAlpha(NamedTuple):
    """The states at one `alpha`, how they move with it, and its own normal posterior."""

    states: NormalChain
    slope: Float[Array, "states n"]  # Of the states' means.
    alpha_mean: Float[Array, " n"]
    alpha_sd: Float[Array, " n"]


class Joint(NamedTuple):
    """A run with a first place for `x_0`, and what is assumed of its parameters."""

    answers: Tally
    y: Float[Array, "states 1"] | None  # The log times, unless none is used.
    timed: Float[Array, "states 1"]
    assumptions: Assumptions

    @classmethod
    def of(cls, run: Run, assumptions: Assumptions, length: int, *, timed: bool) -> Self:
        """In NumPy arrays, with empty steps up to `length`."""
        columns: Any = np.zeros((len(run), 1 + length, 1))
        columns[:, 1 : len(run.y) + 1, 0] = run
        correct, total, offset, y, has_time = columns
        answers = Tally(correct, total, offset, len(run.y) + 1)
        return cls(answers, y if timed else None, has_time, assumptions)

    def unless_fixed(self, name: str, value: ArrayLike) -> Array:
        fixed = getattr(self.assumptions.fixed, name)
        return jnp.where(jnp.isnan(fixed), value, fixed)

    def is_free(self, name: str) -> Array:
        return jnp.isnan(getattr(self.assumptions.fixed, name))

    def parameters(self, log_sd: Array, coupling: Array, r: Array) -> Parameters:
        """With `x0` at its prior mean, and a free `alpha` at 0."""
        q = jnp.maximum(self.unless_fixed("q", jnp.exp(2 * log_sd)), _NO_VARIANCE)
        r = self.unless_fixed("r", r)
        return Parameters(
            rho=self.unless_fixed("rho", 1.0),
            q=q,
            x0=self.unless_fixed("x0", self.assumptions.start.mean),
            alpha=self.unless_fixed("alpha", 0 * q),
            beta=self.unless_fixed("beta", coupling * jnp.sqrt(r / q)),
            r=r,
        )

    def state_prior(self, p: Parameters) -> StatePrior:
        variance = self.assumptions.start.sd**2
        return StatePrior(p.rho, p.q, p.x0, jnp.where(self.is_free("x0"), variance, _NO_VARIANCE))

    def log_prior_ratio(self, p: Parameters, log_sd: Array, coupling: Array) -> Array:
        """The user's priors over the default ones, on `log_sd`, `coupling`, `alpha` and `log r`."""
        defaults = {"q": log_sd - 2 * jnp.exp(2 * log_sd), "beta": -2 * coupling**2}
        jacobians = {"q": p.q}
        if self.y is not None:
            jacobians |= {"beta": jnp.sqrt(p.r / p.q), "alpha": 1, "r": p.r}
        p = p._replace(alpha=p.alpha + self.assumptions.level)
        total = jnp.zeros_like(log_sd)
        for name, jacobian in jacobians.items():
            if (prior := self.assumptions.priors.get(name)) is not None:
                value = getattr(p, name)
                log_prob = jnp.where(prior.support(value), prior.log_prob(value), _IMPOSSIBLE)
                total += log_prob + jnp.log(jacobian) - defaults.get(name, 0)
        return total

    def times(self, p: Parameters) -> tuple[Sites, Float[Array, " n"]]:
        """The times' likelihood, as factors on the states and the log of a constant."""
        if self.y is None:
            return Sites(jnp.zeros(()), jnp.zeros(())), jnp.zeros(())
        weight = self.timed / p.r
        gap = self.y - p.alpha
        constant = (weight * gap**2).sum(0) + self.timed.sum() * jnp.log(2 * jnp.pi * p.r)
        return Sites(weight * p.beta**2, weight * p.beta * gap), -constant / 2

    def improve(
        self, log_sd: Array, coupling: Array, old: Approximation, step: Int[Array, ""] | int
    ) -> Approximation:
        """Better stand-ins and `r`, and the approximate likelihood with `alpha` integrated out."""
        p = self.parameters(log_sd, coupling, old.r)
        states, slope, alpha, alpha_sd = self.with_alpha_free(p, old.sites)
        mean = states.mean + slope * (alpha - p.alpha)
        variance = states.variance + (slope * alpha_sd) ** 2
        sites, of_answers = chain.match(self.answers, old.sites, mean, variance, step)
        log_mass = states.log_mass + of_answers + ((alpha - p.alpha) / alpha_sd) ** 2 / 2
        log_mass += jnp.log(alpha_sd)
        r = old.r
        if self.y is not None:
            # A free beta moves with sqrt(r), which changes the equation that the best r solves.
            residual = self.y - alpha - p.beta * mean
            with_fixed_beta = residual**2 + p.beta**2 * states.variance
            squares = jnp.where(self.is_free("beta"), (self.y - alpha) * residual, with_fixed_beta)
            degrees_of_freedom = jnp.maximum(self.timed.sum() - self.is_free("alpha"), 1)
            r = jnp.clip((self.timed * squares).sum(0) / degrees_of_freedom, p.r / 4, p.r * 4)
        log_mass += self.log_prior_ratio(p._replace(alpha=alpha), log_sd, coupling)
        return Approximation(sites, r, mean, log_mass, chain.movement(old.mean, mean, variance))

    def with_alpha_free(self, p: Parameters, sites: Sites) -> GivenAlpha:
        """With `sites` for the answers. An `alpha` that is fixed or unused has an SD of 1."""
        of_times, log_constant = self.times(p)
        prior = self.state_prior(p)
        factors = sites.times(of_times)
        states = chain.smooth(prior, factors)
        states = states._replace(log_mass=states.log_mass + log_constant)
        if self.y is None:
            return GivenAlpha(states, jnp.zeros(()), p.alpha, jnp.ones_like(p.alpha))
        per_alpha = factors._replace(shift=-self.timed * p.beta / p.r)
        slope = chain.smooth(prior._replace(start=jnp.zeros(())), per_alpha).mean
        mean = states.mean

        # The times' share alone gives both sums, but as a small difference of large terms. As the
        # mean is stationary, adding the other factors along the slope changes only the rounding.
        slope_of_y = self.timed * (1 + p.beta * slope)
        residual = self.y - p.alpha - p.beta * mean
        slope_of_steps = slope[1:] - p.rho * slope[:-1]
        steps = mean[1:] - p.rho * mean[:-1]
        of_start = slope[0] / prior.start_variance
        precision = (slope_of_y**2 / p.r + sites.precision * slope**2).sum(0)
        precision += (slope_of_steps**2).sum(0) / p.q
        precision = jnp.maximum(precision + of_start * slope[0], 1e-12)
        score = (slope_of_y * residual / p.r + slope * (sites.shift - sites.precision * mean)).sum(
            0
        )
        score -= (slope_of_steps * steps).sum(0) / p.q + of_start * (mean[0] - prior.start)
        is_free = self.is_free("alpha")
        alpha_mean = p.alpha + is_free * score / precision
        alpha_sd = jnp.where(is_free, precision**-0.5, 1)
        return GivenAlpha(states, slope * is_free, alpha_mean, alpha_sd)
