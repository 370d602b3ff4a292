"""A NumPyro program as a potential on one flat vector."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import constrain_fn, potential_energy

from jaxbeh import programs


class Shear(NamedTuple):
    """A change of coordinates that straightens a ridge, and leaves volumes as they are.

    The ridge is linear in the exponentials of some dense coordinates. The others move by `slopes`
    times the gap between those exponentials and their tangents at `origin`.
    """

    origin: Float[Any, " dense"]
    slopes: Float[Any, "dense dense"]

    def apply(self, x: Float[Array, " size"]) -> Float[Array, " size"]:
        dense = len(self.origin)
        away = jnp.where(self.slopes.any(0), x[:dense] - self.origin, 0)
        beyond_tangent = jnp.exp(away) - 1 - away
        return x + jnp.pad(self.slopes @ beyond_tangent, (0, len(x) - dense))


class Target(eqx.Module):
    """`program(*arguments)` in unconstrained coordinates.

    The first `dense` coordinates may be correlated in any way. The rest, those of the `local`
    sites, are many and should each be close to a standard normal.
    """

    program: Callable[..., Any] = eqx.field(static=True)
    arguments: tuple[Any, ...]
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = eqx.field(static=True)
    local: tuple[str, ...] = eqx.field(static=True)
    shear: Shear | None = None

    @classmethod
    def of(cls, program: Callable[..., Any], *arguments: Any, local: Sequence[str] = ()) -> Self:
        shapes = [(name, x.shape) for name, x in _origin(program, arguments).items()]
        shapes.sort(key=lambda site: site[0] in local)
        return cls(program, arguments, tuple(shapes), tuple(local))

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    @property
    def dense(self) -> int:
        return sum(math.prod(shape) for name, shape in self.shapes if name not in self.local)

    def potential(self, x: Float[Array, " size"]) -> Float[Array, ""]:
        return jnp.asarray(potential_energy(self.program, self.arguments, {}, self._sites(x)))

    def values(self, x: Float[Array, " size"]) -> dict[str, Array]:
        """Every deterministic site, and every sampled one that is not local."""
        sites = constrain_fn(self.program, self.arguments, {}, self._sites(x), True)
        return {name: value for name, value in sites.items() if name not in self.local}

    def _sites(self, x: Float[Array, " size"]) -> dict[str, Array]:
        if self.shear is not None:
            x = self.shear.apply(x)
        ends = np.cumsum([math.prod(shape) for _, shape in self.shapes])
        parts = zip(self.shapes, jnp.split(x, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def flatten(self, unconstrained: Mapping[str, Any]) -> Float[np.ndarray, " size"]:
        """A point from some sites' unconstrained values. The others are 0."""
        parts = [
            np.broadcast_to(unconstrained.get(name, 0.0), shape) for name, shape in self.shapes
        ]
        return np.concatenate([part.ravel() for part in parts])


@programs.jit
def _origin(program: Callable[..., Any], arguments: Any) -> OrderedDict[str, Array]:
    """Zeros in the unconstrained shape of each sampled site."""
    origin = OrderedDict()

    def record_site(site: dict[str, Any]) -> Array | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        transform = biject_to(site["fn"].support)
        origin[site["name"]] = jnp.zeros(transform.inverse_shape(site["fn"].shape()))
        return transform(origin[site["name"]])

    handlers.substitute(program, substitute_fn=record_site)(*arguments)
    return origin
