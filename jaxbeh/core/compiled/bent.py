"""A guess for effects on a log scale, where the likelihood is normal in their natural values.

A race's parameters trade off along straight lines, which the logarithms bend. And the likelihood of
a small drift is flat towards 0 and steep above, so its posterior has the population's tail on one
side and a wall on the other. The noise is bent to follow both. It is an exact change of variables.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.core.compiled.quadratic import Quadratic
from jaxbeh.design.effects import Layer
from jaxbeh.numerics.gaussian import Conditional, condition

_LEAST_SKEW = 1e-3
_MOST_BENT = 8  # Effects. Each adds to the cost of a step, and the widest matter most.

Straight = Mapping[int, Float[np.ndarray, "people theta"]]  # See `ridges.straight`.


class Bent(NamedTuple):
    """A `Quadratic`, bent for some effects in turn."""

    quadratic: Quadratic
    which: Float[Any, "bent q"]  # 1 for each of those effects.
    rows: Float[Any, "theta bent levels"]  # Of the population's value, to which it adds.
    origin: Float[Any, "bent levels"]  # The sum of the two, where the `quadratic` was made.

    def given(
        self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]
    ) -> "_BentConditional":
        precision, shift, response = self.quadratic
        shift = shift + jnp.tensordot(theta, response, 1)
        plain = condition(layer.scale(theta), precision, shift, whole=True)
        loadings = self.which @ plain.scale
        gradient = (plain.root * loadings[:, None, :, None]).sum(2)
        variance = (gradient * gradient).sum(1)
        along = gradient / variance[:, None]

        coupling = plain.scale.T @ jnp.tensordot(self.which, precision, 1)
        pull = -(plain.root * coupling[:, None]).sum(2)
        across = pull - along * (gradient * pull).sum(1, keepdims=True)

        narrowing = jnp.sqrt((loadings * loadings).sum(1, keepdims=True) / variance)
        skew = narrowing - 1 / narrowing + _LEAST_SKEW
        centre = jnp.tensordot(theta, self.rows, 1) + (gradient * plain.mean).sum(1) - self.origin
        return _BentConditional(plain, _Bend(gradient, along, across, skew, centre))


def with_bends(
    hierarchy: Hierarchy,
    straight: Straight,
    theta: Float[np.ndarray, " theta"],
    effects: Float[np.ndarray, "q people"],
    variances: Float[np.ndarray, " q"],
) -> Hierarchy:
    """For the widest of the `straight` effects. The very widest is bent last, and so most exactly.

    The people's guess is a `Quadratic` that was made at this `theta` and these `effects`.
    """
    if not straight:
        return hierarchy
    places = sorted(straight, key=lambda i: variances[i])[-_MOST_BENT:]
    rows = np.array([straight[i] for i in places])
    origin = rows @ theta + effects[places]
    which = np.eye(len(variances))[places]
    of_people, *of_others = hierarchy.guesses
    bent = Bent(cast(Quadratic, of_people), which, rows.transpose(2, 0, 1), origin)
    return replace(hierarchy, guesses=(bent, *of_others))


def noise_of(
    conditional: "Conditional | _BentConditional",
    effects: Float[Array, "q n"],
    spare: Float[Array, "q n"],
) -> Float[Array, "q n"]:
    """The inverse of `at`. Where an SD of 0 leaves it open, it is as the `spare` normal noise."""
    if isinstance(conditional, _BentConditional):
        bent = noise_of(conditional.plain, effects, spare)
        return jax.lax.scan(_unbend, bent, conditional.bends, reverse=True)[0]
    at_spare, move = jax.linearize(lambda noise: conditional.at(noise)[0], spare)
    identity = jnp.eye(len(spare))
    slopes = jax.vmap(move)(identity[..., None] * jnp.ones_like(spare)).T
    covariance = slopes @ slopes.mT
    covariance += identity * (covariance == 0)
    root = jnp.linalg.cholesky(covariance)
    weights = jax.scipy.linalg.cho_solve((root, True), (effects - at_spare).T[..., None])
    return spare + (slopes.mT @ weights)[..., 0].T


class _Bend(NamedTuple):
    """Of one effect. Several are stacked along a first axis."""

    gradient: Float[Array, "q n"]  # Of the effect, in the noise.
    along: Float[Array, "q n"]  # The shortest move of the noise that adds 1 to the effect.
    across: Float[Array, "q n"]  # How the others make up for its natural value, while it is held.
    skew: Float[Array, " n"]
    centre: Float[Array, " n"]  # The mean of the parameter's logarithm, less the origin.


class _BentConditional(NamedTuple):
    plain: Conditional
    bends: _Bend

    def at(self, noise: Float[Array, "q n"]) -> tuple[Float[Array, "q n"], Float[Array, " n"]]:
        bent, log_slopes = jax.lax.scan(_bend, noise, self.bends)
        effects, log_weight = self.plain.at(bent)
        return effects, log_weight + log_slopes.sum(0) + (noise**2 - bent**2).sum(0) / 2


def _bend(
    noise: Float[Array, "q n"], bend: _Bend
) -> tuple[Float[Array, "q n"], Float[Array, " n"]]:
    """With the log of its Jacobian. Moving at right angles to the effect keeps all volumes."""
    deviation = (bend.gradient * noise).sum(0)
    skewed, log_slope = _skewed(deviation, bend.skew)
    away = bend.centre + skewed
    beyond_tangent = jnp.expm1(away) - away
    return noise + bend.along * (skewed - deviation) + bend.across * beyond_tangent, log_slope


def _unbend(bent: Float[Array, "q n"], bend: _Bend) -> tuple[Float[Array, "q n"], None]:
    skewed = (bend.gradient * bent).sum(0)
    share = -jnp.expm1(-bend.skew)
    softplus = bend.skew * jnp.exp(skewed)
    deviation = (softplus - bend.skew + jnp.log(-jnp.expm1(-softplus) / share)) * share / bend.skew
    away = bend.centre + skewed
    beyond_tangent = jnp.expm1(away) - away
    return bent - bend.along * (skewed - deviation) - bend.across * beyond_tangent, None


def _skewed(
    deviation: Float[Array, " n"], skew: Float[Array, " n"]
) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
    """The logarithm of a softplus, with a value of 0 and a slope of 1 at 0; and its log slope.

    Far below, its slope is about the `narrowing`, which gives the effect the population's SD again.
    """
    share = -jnp.expm1(-skew)
    steepness = skew / share
    rise = jnp.log1p(share * jnp.expm1(steepness * deviation))
    skewed = jnp.log1p(rise / skew)
    return skewed, steepness * deviation - rise - skewed
