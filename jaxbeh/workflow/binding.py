"""`jb.bind`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxbeh.arguments import checked
from jaxbeh.core.model import Model, require_model
from jaxbeh.core.preparation import one_problem
from jaxbeh.core.request import Request
from jaxbeh.data.reading import Source
from jaxbeh.data.wanted import Options
from jaxbeh.errors import ModelError
from jaxbeh.inference.nuts.chain import Metric
from jaxbeh.inference.nuts.engine import posterior
from jaxbeh.inference.nuts.mode import contenders
from jaxbeh.inference.nuts.sampler import NameSites
from jaxbeh.inference.target import Target
from jaxbeh.numerics import precision
from jaxbeh.numerics.arrays import as_floats


@dataclass(frozen=True, eq=False, repr=False)
class Density:
    """A posterior on one flat vector with no bounds, scaled to be close to a standard normal."""

    _target: Target
    _metric: Metric
    _name_sites: NameSites

    @property
    def start(self) -> Float[Array, " size"]:
        """A point at or near the mode, in the caller's precision."""
        return jnp.zeros(self._target.size)

    def log_density(self, x: Float[ArrayLike, " size"]) -> Float[Array, ""]:
        """The log posterior up to a constant, Jacobians included. It is pure JAX."""
        return _log_density(self._target, self._metric, self._checked(as_floats(x)[0], 1))

    def values(self, x: Float[ArrayLike, "*draws size"]) -> dict[str, Float[np.ndarray, "*draws"]]:
        """The rows of a fit's summary at each point, and any effects with their levels last."""
        points = self._checked(np.asarray(x, dtype=float), np.ndim(x))
        # JAX remembers the precision to which it once converted an array, so these are copies.
        target, metric = jax.tree.map(np.array, (self._target, self._metric))
        with precision.scope():
            sites = jax.device_get(_sites(target, metric, points.reshape(-1, target.size)))
            population, effects = self._name_sites({name: own[None] for name, own in sites.items()})
        found = {**population, **effects}
        return {name: own.reshape(points.shape[:-1] + own.shape[2:]) for name, own in found.items()}

    def _checked(self, x: Any, axes: int) -> Any:
        if x.shape[-1:] != (self._target.size,) or x.ndim != axes:
            raise ModelError(
                f"A point has {self._target.size} numbers, but the shape is {x.shape}."
            )
        return x


def _plain_log_density(
    target: Target, metric: Metric, x: Float[Array, " size"]
) -> Float[Array, ""]:
    log_density = -target.potential(metric.position(x))
    return jnp.where(jnp.isnan(log_density), -jnp.inf, log_density).astype(x.dtype)


@jax.custom_jvp
def _precise_log_density(
    target: Target, metric: Metric, x: Float[Array, " size"]
) -> Float[Array, ""]:
    """An accelerator would otherwise multiply single-precision matrices with half the digits."""
    with jax.default_matmul_precision("highest"):
        return _plain_log_density(target, metric, x)


@_precise_log_density.defjvp
def _precise_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """The likelihood's own rules of differentiation are traced only now, so need the same scope."""
    _, _, x_tangent = tangents
    with jax.default_matmul_precision("highest"):
        value, gradient = jax.value_and_grad(_plain_log_density, argnums=2)(*primals)
        return value, gradient @ x_tangent


_log_density = jax.jit(_precise_log_density)


@jax.jit
def _sites(target: Target, metric: Metric, x: Float[Any, "points size"]) -> dict[str, Array]:
    return jax.lax.map(lambda one: target.values(metric.position(one)), x)


@checked
def bind(
    model: Model,
    data: Source,
    *,
    pool: bool = False,
    where: Mapping[str, Any] | None = None,
    rt_unit: str | None = None,
    **reading: Any,
) -> Density:
    """The posterior that `method="nuts"` would sample, for a sampler or optimiser of your own.

    The arguments are those of `jb.fit`, and `reading` any other option of `jb.read`. For a
    learning model, the data are one learner's.
    """
    require_model(model)
    model.require_priors("jb.bind")
    request = Request(data, Options(where, rt_unit, **reading), pool=pool)
    with precision.scope():
        target, modes, name_sites = posterior(one_problem(model, request), 0)
    if not any(np.isfinite(mode.log_density) for mode in modes):
        raise ModelError("No starting values make the data possible. Check the fixed values.")
    mode = contenders(modes)[0]
    metric = Metric(mode.position, mode.whitener, np.ones(target.size - target.dense))
    # As NumPy arrays, the data take the caller's precision.
    return Density(jax.device_get(target), metric, name_sites)
