"""Priors as NumPyro sites, from which `theta` follows.

A parameter's default prior holds for its value in each of a few conditions, one for each
coefficient that has no prior of its own. So it does not depend on contrasts or on units.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Bool, Float
from numpyro.distributions import ImproperUniform, constraints

from jaxbeh.design.balanced import balanced_conditions, real_conditions
from jaxbeh.design.coefficients import Block, Coefficients, Linear
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.priors import require_free
from jaxbeh.errors import ModelError
from jaxbeh.programs.distributions import packed, unpacked

_MOST_BATCHES = 100
_POSITIVE = (0, math.inf)
_UNBOUNDED = (-math.inf, math.inf)


class _Site(eqx.Module):
    """Values that share a prior. They lie where both it and their link allow."""

    parameter: str = eqx.field(static=True)
    prior: Any  # As `packed` gives it.
    knee: float | None  # If given, a positive value is sampled on a log scale only below this.
    link: Link = eqx.field(static=True)
    bounds: tuple[float, float] = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def sample(self, name: str) -> Float[Array, " size"]:
        """Link-scale values."""
        flat = ImproperUniform(self._support, (), (self.size,), validate_args=False)
        value: Any = numpyro.sample(name, flat)
        if self.knee is not None:
            value = value * self.knee
        numpyro.factor(f"{name} prior", unpacked(self.prior).log_prob(value).sum())
        if self.link == IDENTITY:
            return value
        linear = jnp.log(value - self.link.floor)
        return linear - jnp.log(self.link.ceiling - value) if self.link.bounded else linear

    @property
    def _support(self) -> Any:
        low, high = self.bounds
        if self.bounds == _UNBOUNDED:
            return constraints.real
        if self.bounds == _POSITIVE:
            return constraints.positive if self.knee is None else constraints.softplus_positive
        if high == math.inf:
            return constraints.greater_than(low)
        if low == -math.inf:
            return constraints.less_than(high)
        return constraints.interval(low, high)

    @property
    def _has_only_a_ceiling(self) -> bool:
        low, high = self.bounds
        return low == -math.inf and high < math.inf

    def unconstrained(self, linear: Float[np.ndarray, " size"]) -> Float[np.ndarray, " size"]:
        """Where NumPyro has these values, or 0 for one that the prior rules out."""
        low, high = self.bounds
        value = self.link.inverse(linear)
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.knee is not None:
                x = value / self.knee + np.log(-np.expm1(-value / self.knee))
            elif self._has_only_a_ceiling:
                x = np.log(high - value)
            else:
                x = Link(high, low).forward(value)
        return np.nan_to_num(x, posinf=0, neginf=0)

    def constrained(self, x: Float[np.ndarray, "*n size"]) -> Float[np.ndarray, "*n size"]:
        """The inverse of `unconstrained`."""
        low, high = self.bounds
        if self.knee is not None:
            value = self.knee * np.logaddexp(0, x)
        elif self._has_only_a_ceiling:
            value = high - np.exp(x)
        else:
            value = Link(high, low).inverse(x)
        return self.link.forward(value)

    def draw(self, count: int, generator: np.random.Generator) -> Float[np.ndarray, "count size"]:
        """Link-scale values from the prior, within its link's range."""
        low, high = self.bounds
        values = np.empty(0)
        for _ in range(_MOST_BATCHES):
            key = jax.random.key(generator.integers(2**31))
            new = np.asarray(unpacked(self.prior).sample(key, (max(count * self.size, 1000),)))
            values = np.append(values, new[(new > low) & (new < high)])
            if len(values) >= count * self.size:
                return self.link.forward(values[: count * self.size].reshape(count, -1))
        raise ModelError(f"The prior on {self.parameter!r} lies almost wholly outside its range.")


class SampledPriors(eqx.Module):
    """`to_theta` takes the link-scale values of all the sites, end to end."""

    sites: tuple[_Site, ...]
    to_theta: Linear

    @classmethod
    def bind(
        cls,
        coefficients: Coefficients,
        given: Mapping[str, Any],
        defaults: Mapping[str, Any],
        knees: Mapping[str, float] | None = None,
    ) -> Self:
        """`given` are for rows of the summary, and `defaults` for each parameter's values.

        `knees` suit parameters that trade off along straight lines, which a logarithm would bend.
        """
        require_free(given, coefficients.free()[0]["parameter"].tolist())
        sites: list[_Site] = []
        values = []
        previous = None
        for block in coefficients:
            for each in _with_priors(coefficients, block, given, defaults):
                bounds = _bounds(each.name, each.prior, each.range)
                size = len(each.values.rows)
                is_alike = sites and (sites[-1].link, sites[-1].bounds) == (each.link, bounds)
                if is_alike and each.prior is previous:
                    size += sites.pop().size  # Fewer sites compile faster.
                knee = (knees or {}).get(each.name) if bounds == _POSITIVE else None
                prior = packed(each.prior)
                sites.append(_Site(block.parameter.name, prior, knee, each.link, bounds, size))
                values.append(each.values)
                previous = each.prior
        rows, offsets = Linear.end_to_end(values)
        inverse = np.linalg.inv(rows)
        return cls(tuple(sites), Linear(inverse, -inverse @ offsets))

    def sample(self) -> Float[Array, " theta"]:
        """Draw `theta`, inside a NumPyro program."""
        values = [site.sample(f"prior {i}") for i, site in enumerate(self.sites)]
        return numpyro.deterministic("theta", self.to_theta.at(jnp.concatenate(values)))  # pyright: ignore

    def ridge(self, stretch: str) -> tuple[Bool[np.ndarray, " theta"], Bool[np.ndarray, " theta"]]:
        """Which coordinates are logarithms of one parameter, and which are others' plain values."""
        sizes = [site.size for site in self.sites]
        logarithms = [x.bounds == _POSITIVE and x.parameter == stretch for x in self.sites]
        plain = [x.bounds == _UNBOUNDED and x.parameter != stretch for x in self.sites]
        return np.repeat(logarithms, sizes), np.repeat(plain, sizes)

    def draw(self, count: int, generator: np.random.Generator) -> Float[np.ndarray, "count theta"]:
        return self.to_theta.at(np.hstack([site.draw(count, generator) for site in self.sites]))

    def constrained(self, x: Float[np.ndarray, "*n theta"]) -> Float[np.ndarray, "*n theta"]:
        """`theta`, from the sites' unconstrained values end to end."""
        values = [site.constrained(part) for site, part in self._by_site(x)]
        return self.to_theta.at(np.hstack(values))

    def unconstrained(self, theta: Float[np.ndarray, " theta"]) -> dict[str, np.ndarray]:
        """Each site's values, under its name."""
        linear = np.linalg.solve(self.to_theta.rows, theta - self.to_theta.offsets)
        values = [site.unconstrained(part) for site, part in self._by_site(linear)]
        return {f"prior {i}": value for i, value in enumerate(values)}

    def _by_site(
        self, values: Float[np.ndarray, "*n theta"]
    ) -> Iterator[tuple[_Site, Float[np.ndarray, "*n size"]]]:
        ends = np.cumsum([site.size for site in self.sites])
        return zip(self.sites, np.split(values, ends[:-1], axis=-1), strict=True)


class _WithPrior(NamedTuple):
    """Link-scale values whose inverse `link` has a prior, within a `range`."""

    name: str
    prior: Any
    link: Link
    range: Link
    values: Linear


def _with_priors(
    coefficients: Coefficients, block: Block, given: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Iterator[_WithPrior]:
    """Each free coefficient that has a prior of its own, and then a cell for each that has none."""
    parameter = block.parameter
    others = []
    for place, i in enumerate(block.free):
        name = block.names[i]
        value = coefficients.some_of(block, [i])
        if name not in given:
            others.append(place)
        elif block.is_constant:
            yield _WithPrior(name, given[name], parameter.link, parameter.range, value)
        else:
            yield _WithPrior(name, given[name], IDENTITY, IDENTITY, value)
    if others:
        prior = defaults[parameter.name]
        # A made-up condition may lie beyond the real ones, so it must not meet a hard limit.
        whole_range = parameter.link.floor, parameter.link.ceiling
        has_limits = _bounds(parameter.name, prior, parameter.range) != whole_range
        conditions = real_conditions if has_limits else balanced_conditions
        values = coefficients.linear(block, conditions(block, others))
        yield _WithPrior(parameter.name, prior, parameter.link, parameter.range, values)


def _bounds(name: str, distribution: Any, limits: Link) -> tuple[float, float]:
    support = getattr(distribution, "support", None)
    low = max(limits.floor, float(getattr(support, "lower_bound", -math.inf)))
    high = min(limits.ceiling, float(getattr(support, "upper_bound", math.inf)))
    if low >= high:
        raise ModelError(f"The prior on {name!r} allows none of the values that it can take.")
    return low, high
