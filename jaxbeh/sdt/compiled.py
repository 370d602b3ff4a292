"""A population's answers inside compiled code: their likelihood, and a guess at it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float, Int

from jaxbeh import programs
from jaxbeh.core.compiled.hierarchy import Guess, Hierarchy, LayerEffects
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.design.coefficients import Linear
from jaxbeh.design.effects import Layer
from jaxbeh.design.predictors import Predictor, linear_values
from jaxbeh.numerics.gaussian import Conditional, condition
from jaxbeh.numerics.normal import log_intervals
from jaxbeh.sdt.likelihood import FAR, LEAST_SD, answers_log_prob

# Someone who always gave one answer has a likelihood that is flat on one side, and the curvature
# at the mode overstates it. This share of it doubled the effective sample size at 4 + 4 trials.
_ONE_SIDED = 0.35


class YesNo(NamedTuple):
    predictors: list[Predictor]
    signal: Float[Any, " rows"]  # 1 or 0.
    no: Float[Any, " rows"]
    yes: Float[Any, " rows"]
    log_orders: Float[Any, " rows"]  # Any binomial coefficients.
    # With items: the same design without them, in fewer rows, and each row's place there.
    coarse: Hierarchy | None = None
    place: Int[Any, " rows"] | None = None


class Ratings(NamedTuple):
    """Each row counts some neighbouring ratings: the whole scale, or just one."""

    predictors: list[Predictor]
    signal: Float[Any, " rows"]
    counts: Float[Any, "ratings rows"]
    edges: Int[Any, "ratings+1 rows"]  # The thresholds around them, as places in (edges, people).
    log_widths: Linear
    weights: Float[Any, "thresholds widths"]


def _evidence(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: LayerEffects
) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
    """How far the mean evidence is above `c`, and the inverse of its SD."""
    data = hierarchy.data
    linear = {name: x[0] for name, x in linear_values(theta, data.predictors).items()}
    for layer, of_layer in zip(hierarchy.layers, effects, strict=False):
        linear = layer.add(linear, of_layer)
    d, c, sigma_s = (predictor.natural(linear[predictor.name]) for predictor in data.predictors)
    inverse_sd = jnp.where(data.signal > 0, 1 / jnp.maximum(sigma_s, LEAST_SD), 1)
    return (data.signal - 0.5) * d - c, inverse_sd


def yes_no_log_prob(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: LayerEffects
) -> Float[Array, " rows"]:
    data = hierarchy.data
    return answers_log_prob(data.yes, data.no, _z(hierarchy, theta, effects)) + data.log_orders


@programs.jit
def _z(
    hierarchy: Hierarchy, theta: Float[Any, " theta"], effects: LayerEffects
) -> Float[Array, " rows"]:
    return jnp.multiply(*_evidence(hierarchy, theta, effects))


def ratings_log_prob(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: LayerEffects
) -> Float[Array, " rows"]:
    data = hierarchy.data
    mean, inverse_sd = _evidence(hierarchy, theta, effects)
    widths = jnp.exp(data.log_widths.at(theta)[:, None] + effects[0][-data.weights.shape[1] :])
    far = jnp.full((1, widths.shape[1]), FAR)
    edges = jnp.concatenate([-far, data.weights @ widths, far]).ravel()
    of_rows = edges.at[data.edges].get(mode="promise_in_bounds", wrap_negative_indices=False)
    log_shares = log_intervals((of_rows - mean) * inverse_sd)
    return jnp.where(data.counts > 0, data.counts * log_shares, 0).sum(0)


class ProbitGuess(NamedTuple):
    """Each row's log likelihood as `shift z - precision z² / 2`.

    `z` is linear in a person's effects on `d` and `c`, so this stays as good at any `sigma_s`. That
    matters, since yes and no leave `sigma_s` loose.
    """

    precision: Float[Any, " rows"]
    shift: Float[Any, " rows"]

    def given(
        self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]
    ) -> Conditional:
        hierarchy = hierarchy.data.coarse or hierarchy
        (people,) = hierarchy.layers
        mean, inverse_sd = _evidence(hierarchy, theta, ())
        loads = {"d": hierarchy.data.signal - 0.5, "c": -1}
        pairs = zip(people.parameters, people.design, strict=True)
        slopes = [inverse_sd * loads[name] * (1 if x is None else x) for name, x in pairs]
        residual = self.shift - self.precision * mean * inverse_sd
        q = range(len(slopes))
        lower = [[self.precision * slopes[i] * slopes[j] for j in q[: i + 1]] for i in q]
        lower, shift = jax.tree.map(people.per_level, (lower, [residual * x for x in slopes]))
        precision = [[lower[max(i, j)][min(i, j)] for j in q] for i in q]
        return condition(people.scale(theta), precision, shift, people.nonzero)


def guess_probit(
    hierarchy: Hierarchy, theta: Float[np.ndarray, " theta"], effects: LayerEffects
) -> tuple[Guess, ...]:
    """A `ProbitGuess` for the people, and an expansion for any items."""
    data = hierarchy.data
    z = np.asarray(_z(hierarchy, theta, effects))
    up, down = (np.sqrt(2 / np.pi) / scipy.special.erfcx(x / np.sqrt(2)) for x in (-z, z))
    precision = data.yes * up * (up + z) + data.no * down * (down - z)
    kind = 2 * hierarchy.layers[0].level + (data.signal > 0)
    mixed = (np.bincount(kind, data.yes) * np.bincount(kind, data.no))[kind] > 0
    precision *= np.where(mixed, 1, _ONE_SIDED)
    slope = data.yes * up - data.no * down
    items = ()
    if data.coarse is not None:
        z = np.asarray(_z(data.coarse, theta, effects[:1]))
        items = expand(hierarchy, theta, effects)[1:]
        precision, slope = (np.bincount(data.place, x, len(z)) for x in (precision, slope))
    return ProbitGuess(precision, slope + precision * z), *items
