"""Priors as NumPyro sites, from which `theta` follows.

A parameter's default prior holds for its value in each of a few well-spread cells, one for each
coefficient that has no prior of its own. So it does not depend on contrasts or on units.
"""

import math
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Bool, Float
from numpyro.distributions import Distribution, ImproperUniform, constraints

from jaxbeh.design.coefficients import Coefficients, Linear, spread_cells
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.errors import ModelError, suggest

_MOST_BATCHES = 100


class _InOrder(eqx.Module):
    """A distribution's fields by name. NumPyro orders them by a set, so each process would compile
    a program of its own, and find none in the cache.
    """

    kind: Any = eqx.field(static=True)
    auxiliary: Any = eqx.field(static=True)
    fields: dict[str, Any]


def _packed(prior: Any) -> Any:
    if not isinstance(prior, Distribution):
        return prior
    values, auxiliary = prior.tree_flatten()
    fields = zip(prior.gather_pytree_data_fields(), map(_packed, values), strict=True)
    return _InOrder(type(prior), auxiliary, dict(fields))


def _unpacked(prior: Any) -> Any:
    if not isinstance(prior, _InOrder):
        return prior
    values = (_unpacked(prior.fields[name]) for name in prior.kind.gather_pytree_data_fields())
    return prior.kind.tree_unflatten(prior.auxiliary, tuple(values))


class _Site(eqx.Module):
    """Values that share a prior. They lie where both it and their link allow."""

    parameter: str = eqx.field(static=True)
    prior: Any  # As `_packed` gives it.
    knee: float | None  # If given, a positive value is sampled on a log scale only below this.
    link: Link = eqx.field(static=True)
    bounds: tuple[float, float] = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def sample(self, name: str) -> Float[Array, " size"]:
        """Link-scale values."""
        low, high = self.bounds
        support: Any = {
            (False, False): constraints.real,
            (True, False): constraints.greater_than(low),
            (False, True): constraints.less_than(high),
            (True, True): constraints.interval(low, high),
        }[low > -math.inf, high < math.inf]
        if self.bounds == (0, math.inf):
            support = constraints.positive if self.knee is None else constraints.softplus_positive
        flat = ImproperUniform(support, (), (self.size,), validate_args=False)
        value: Any = numpyro.sample(name, flat)
        value = value if self.knee is None else value * self.knee
        numpyro.factor(f"{name} prior", _unpacked(self.prior).log_prob(value).sum())
        if self.link == IDENTITY:
            return value
        return jnp.log(value - self.link.floor) - (
            jnp.log(self.link.ceiling - value) if self.link.bounded else 0
        )

    def unconstrained(self, linear: Float[np.ndarray, " size"]) -> Float[np.ndarray, " size"]:
        """Where NumPyro has these values, or 0 for one that the prior rules out."""
        value, (low, high) = self.link.inverse(linear), self.bounds
        if self.knee is not None:
            return value / self.knee + np.log(-np.expm1(-value / self.knee))
        link = Link(high, low)
        if low == -math.inf and high < math.inf:
            link, value = Link(), high - value
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(link.forward(value), posinf=0, neginf=0)

    def constrained(self, x: Float[np.ndarray, "*n size"]) -> Float[np.ndarray, "*n size"]:
        """The inverse of `unconstrained`."""
        low, high = self.bounds
        if self.knee is not None:
            return self.link.forward(self.knee * np.logaddexp(0, x))
        mirrored = low == -math.inf and high < math.inf
        return self.link.forward(high - np.exp(x) if mirrored else Link(high, low).inverse(x))

    def draw(self, count: int, generator: np.random.Generator) -> Float[np.ndarray, "count size"]:
        """Link-scale values from the prior, within its link's range."""
        values, (low, high) = np.empty(0), self.bounds
        for _ in range(_MOST_BATCHES):
            key = jax.random.key(generator.integers(2**31))
            new = np.asarray(_unpacked(self.prior).sample(key, (max(count * self.size, 1000),)))
            values = np.append(values, new[(new > low) & (new < high)])
            if len(values) >= count * self.size:
                return self.link.forward(values[: count * self.size].reshape(count, -1))
        raise ModelError(f"The prior on {self.parameter!r} lies almost wholly outside its range.")


class SampledPriors(eqx.Module):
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
        known = coefficients.free()[0]["parameter"].tolist()
        for name in given:
            if name not in known:
                raise ModelError(
                    f"There is no free {name!r} to put a prior on. {suggest(name, known)}"
                )
        sites: list[_Site] = []
        parts, used = [], []

        def add(name: str, distribution: Any, link: Link, linear: Linear) -> None:
            size = len(linear.rows)
            if sites and used[-1] is distribution and sites[-1].link == link:
                size += sites.pop().size
            bounds = _bounds(name, distribution, link)
            knee = (knees or {}).get(name) if bounds == (0, math.inf) else None
            sites.append(
                _Site(block.parameter.name, _packed(distribution), knee, link, bounds, size)
            )
            used.append(distribution)
            parts.append(linear)

        for block in coefficients:
            name, link, design = block.parameter.name, block.parameter.link, block.matrix.values
            rest = [i for i in block.free if block.names[i] not in given]
            for i in sorted(set(block.free) - set(rest)):
                own = coefficients.linear(block, np.eye(len(block.names))[[i]])
                scale = link if block.is_constant else IDENTITY
                add(block.names[i], given[block.names[i]], scale, own)
            if rest:
                cells = coefficients.linear(block, design[spread_cells(design[:, rest])])
                add(name, defaults[name], link, cells)
        rows, offsets = map(np.concatenate, zip(*parts, strict=True))
        inverse = np.linalg.inv(rows)
        return cls(tuple(sites), Linear(inverse, -inverse @ offsets))

    def sample(self) -> Float[Array, " theta"]:
        """Draw `theta`, inside a NumPyro program."""
        values = [site.sample(f"prior {i}") for i, site in enumerate(self.sites)]
        return numpyro.deterministic("theta", self.to_theta.at(jnp.concatenate(values)))  # pyright: ignore

    def ridge(self, stretch: str) -> tuple[Bool[np.ndarray, " theta"], Bool[np.ndarray, " theta"]]:
        """Which coordinates are logarithms of one parameter, and which are others' plain values."""
        kinds = [
            (x.bounds == (0, math.inf) and own, x.bounds == (-math.inf, math.inf) and not own)
            for x in self.sites
            for own in [x.parameter == stretch] * x.size
        ]
        logarithms, plain = np.array(kinds).T
        return logarithms, plain

    def draw(self, count: int, generator: np.random.Generator) -> Float[np.ndarray, "count theta"]:
        return self.to_theta.at(np.hstack([site.draw(count, generator) for site in self.sites]))

    def constrained(self, x: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, "n theta"]:
        """`theta`, from the sites' unconstrained values end to end."""
        parts = zip(self.sites, np.hsplit(x, np.cumsum([s.size for s in self.sites])), strict=False)
        return self.to_theta.at(np.hstack([site.constrained(own) for site, own in parts]))

    def unconstrained(self, theta: Float[np.ndarray, " theta"]) -> dict[str, np.ndarray]:
        linear = np.linalg.solve(self.to_theta.rows, theta - self.to_theta.offsets)
        parts = np.split(linear, np.cumsum([site.size for site in self.sites]))
        return {f"prior {i}": site.unconstrained(parts[i]) for i, site in enumerate(self.sites)}


def _bounds(name: str, distribution: Any, link: Link) -> tuple[float, float]:
    support = getattr(distribution, "support", None)
    low = max(link.floor, float(getattr(support, "lower_bound", -math.inf)))
    high = min(link.ceiling, float(getattr(support, "upper_bound", math.inf)))
    if low >= high:
        raise ModelError(f"The prior on {name!r} allows none of the values that it can take.")
    return low, high
