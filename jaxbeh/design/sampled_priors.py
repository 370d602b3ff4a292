"""Priors as NumPyro sites, from which `theta` follows.

A parameter's default prior holds for its value in each of a few conditions, one for each
coefficient that has no prior of its own. So it does not depend on contrasts or on units.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Bool, Float
from numpyro.distributions import ImproperUniform, constraints

from jaxbeh import programs
from jaxbeh.design.balanced import balanced_conditions, real_conditions
from jaxbeh.design.coefficients import Block, Coefficients, Linear
from jaxbeh.design.distributions import HalfT, log_mass_within, support_of
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.priors import PartialCorrelation, require_free
from jaxbeh.errors import ModelError
from jaxbeh.numerics.batches import in_batches
from jaxbeh.programs.distributions import packed, unpacked

_MOST_BATCHES = 100
_LEAST_BATCH = 1000
_BATCH = 1024  # Of points whose density is wanted.
# Priors whose numbers may differ from value to value.
_ELEMENTWISE = (HalfT, PartialCorrelation)
_POSITIVE = (0, math.inf)
_UNBOUNDED = (-math.inf, math.inf)


class _Site(eqx.Module):
    """Values that share a kind of prior. They lie where both it and their link allow."""

    parameters: tuple[str, ...] = eqx.field(static=True)  # Of each value.
    prior: Any  # As `packed` gives it.
    # If given, a positive value is sampled on a log scale only below this.
    knee: Float[Any, "*size"] | None
    link: Link = eqx.field(static=True)
    bounds: tuple[float, float] = eqx.field(static=True)

    @property
    def size(self) -> int:
        return len(self.parameters)

    def joined(self, other: "_Site") -> "_Site | None":
        """One site for the values of both, if they can share one. Fewer sites are quicker."""
        kinds = [(x.link, x.bounds, x.knee is None, type(unpacked(x.prior))) for x in (self, other)]
        if kinds[0] != kinds[1] or not isinstance(unpacked(self.prior), _ELEMENTWISE):
            return None

        def end_to_end(first: Any, second: Any) -> Float[np.ndarray, " size"]:
            return np.append(np.broadcast_to(first, self.size), np.broadcast_to(second, other.size))

        prior, knee = jax.tree.map(end_to_end, (self.prior, self.knee), (other.prior, other.knee))
        return _Site(self.parameters + other.parameters, prior, knee, self.link, self.bounds)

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

    def unconstrained(self, linear: Float[np.ndarray, "*n size"]) -> Float[np.ndarray, "*n size"]:
        """Where NumPyro has these values. It is not finite for one that the prior rules out."""
        low, high = self.bounds
        value = self.link.inverse(linear)
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.knee is not None:
                return value / self.knee + np.log(-np.expm1(-value / self.knee))
            if self._has_only_a_ceiling:
                return np.log(high - value)
            return Link(high, low).forward(value)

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

    def log_slopes(self, x: Float[np.ndarray, "n size"]) -> Float[np.ndarray, "n size"]:
        """Of `constrained`."""
        low, high = self.bounds
        if self.knee is not None:
            of_value = np.log(self.knee) - np.logaddexp(0, -x)
        elif self._has_only_a_ceiling:
            of_value = x
        else:
            of_value = np.log(Link(high, low).slope(x))
        return of_value - np.log(self.link.slope(self.constrained(x)))

    def draw(self, count: int, generator: np.random.Generator) -> Float[np.ndarray, "count size"]:
        """Link-scale values from the prior, within its link's range."""
        low, high = self.bounds
        shape = max(count, _LEAST_BATCH), self.size
        columns = [np.empty(0)] * self.size
        for _ in range(_MOST_BATCHES):
            key = jax.random.key(generator.integers(2**31))
            batch = np.asarray(unpacked(self.prior).sample(key, shape))
            inside = (new[(new > low) & (new < high)] for new in batch.T)
            columns = list(map(np.append, columns, inside))
            if min(map(len, columns)) >= count:
                return self.link.forward(np.column_stack([x[:count] for x in columns]))
        name = self.parameters[0]
        raise ModelError(f"The prior on {name!r} lies almost wholly outside its range.")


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
        for block in coefficients:
            for each in _with_priors(coefficients, block, given, defaults):
                bounds = _bounds(each.name, each.prior, each.range)
                names = (block.parameter.name,) * len(each.values.rows)
                knee = (knees or {}).get(each.name) if bounds == _POSITIVE else None
                site = _Site(names, packed(each.prior), knee, each.link, bounds)
                if sites and (joined := sites[-1].joined(site)):
                    sites[-1] = joined
                else:
                    sites.append(site)
                values.append(each.values)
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
        is_stretch = np.array([name == stretch for x in self.sites for name in x.parameters])
        is_logarithm = np.repeat([x.bounds == _POSITIVE for x in self.sites], sizes)
        is_plain = np.repeat([x.bounds == _UNBOUNDED for x in self.sites], sizes)
        return is_logarithm & is_stretch, is_plain & ~is_stretch

    def draw(self, count: int, generator: np.random.Generator) -> Float[np.ndarray, "count theta"]:
        return self.to_theta.at(np.hstack([site.draw(count, generator) for site in self.sites]))

    def constrained(self, x: Float[np.ndarray, "*n theta"]) -> Float[np.ndarray, "*n theta"]:
        """`theta`, from the sites' unconstrained values end to end."""
        values = [site.constrained(part) for site, part in self._by_site(x)]
        return self.to_theta.at(np.hstack(values))

    def unconstrained(self, theta: Float[np.ndarray, " theta"]) -> dict[str, np.ndarray]:
        """Each site's values, under its name."""
        position = np.nan_to_num(self.positions(theta), posinf=0, neginf=0)
        return {f"prior {i}": part for i, (_, part) in enumerate(self._by_site(position))}

    def positions(self, theta: Float[np.ndarray, "*n theta"]) -> Float[np.ndarray, "*n theta"]:
        """The inverse of `constrained`. It is not finite where the priors rule `theta` out."""
        return np.hstack([site.unconstrained(part) for site, part in self._linear(theta)])

    def log_jacobian(self, x: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, " n"]:
        """Of `constrained`."""
        of_sites = sum(site.log_slopes(part).sum(1) for site, part in self._by_site(x))
        return of_sites + np.linalg.slogdet(self.to_theta.rows)[1]

    def log_density(self, theta: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, " n"]:
        """Of `theta`, up to the constant `log_mass`."""
        total = np.full(len(theta), -np.linalg.slogdet(self.to_theta.rows)[1])
        values = []
        for site, linear in self._linear(theta):
            low, high = site.bounds
            values.append(site.link.inverse(linear))
            is_inside = (values[-1] > low) & (values[-1] < high)
            total += np.where(is_inside, np.log(site.link.slope(linear)), -np.inf).sum(1)
        packed_priors = [site.prior for site in self.sites]
        of_values = in_batches(partial(_log_prob, packed_priors), values, _BATCH)
        return np.where(np.isfinite(total), total + of_values, -np.inf)

    def log_mass(self, generator: np.random.Generator) -> float:
        """Of `log_density`. A prior that reaches beyond its parameter's range has less than 1."""
        return sum(
            log_mass_within(x.parameters, unpacked(x.prior), x.bounds, generator)
            for x in self.sites
        )

    def _linear(
        self, theta: Float[np.ndarray, "*n theta"]
    ) -> Iterator[tuple[_Site, Float[np.ndarray, "*n size"]]]:
        """Each site's link-scale values."""
        rows, offsets = self.to_theta
        return self._by_site(np.linalg.solve(rows, (theta - offsets).T).T)

    def _by_site(
        self, values: Float[np.ndarray, "*n theta"]
    ) -> Iterator[tuple[_Site, Float[np.ndarray, "*n size"]]]:
        ends = np.cumsum([site.size for site in self.sites])
        return zip(self.sites, np.split(values, ends[:-1], axis=-1), strict=True)


@programs.jit
def _log_prob(priors: list[Any], values: list[Float[Any, "n _"]]) -> Float[Array, " n"]:
    pairs = zip(priors, values, strict=True)
    return jnp.hstack([unpacked(prior).log_prob(value) for prior, value in pairs]).sum(1)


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
    least, most = support_of(distribution)
    low = max(limits.floor, least)
    high = min(limits.ceiling, most)
    if low >= high:
        raise ModelError(f"The prior on {name!r} allows none of the values that it can take.")
    return low, high
