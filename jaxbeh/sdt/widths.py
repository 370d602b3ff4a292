"""A guess at each person's posterior, when their last effects are the log widths of ratings.

The widths share one SD and correlate with nothing a priori, so a person's principal axes for them
serve at any SD, and nothing large has to be factorised again. The guess also follows their skew.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbeh.core.compiled.hierarchy import Guess, Hierarchy, LayerEffects
from jaxbeh.core.compiled.quadratic import Quadratic, expand
from jaxbeh.design.effects import Layer
from jaxbeh.numerics.fusion import in_one_pass, shared
from jaxbeh.numerics.gaussian import condition
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.precision import fetch

_MOST_BEND = 0.7  # The slope of `_skewed` stays this close to 1.


def guess_with_widths(
    hierarchy: Hierarchy, theta: Float[np.ndarray, " theta"], effects: LayerEffects
) -> tuple[Guess, ...]:
    """A `WidthsGuess` for the people, and an expansion for any items."""
    people, *items = expand(hierarchy, theta, effects)
    scale = fetch(hierarchy.layers[0]).scale(theta)
    return _on_axes(people, scale, hierarchy.data.weights.shape[1]), *items


class WidthsGuess(NamedTuple):
    """A `Quadratic` for the widths along their principal `axes`, and for the others given them.

    The widths' part of `shift` and `response` is along those axes too.
    """

    precision: Float[Any, "others others people"]
    coupling: Float[Any, "others widths people"]
    curvatures: Float[Any, "widths people"]
    axes: Float[Any, "widths widths people"]
    skew: Float[Any, "widths people"]
    shift: Float[Any, "q people"]
    response: Float[Any, "theta q*people"]

    def given(self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]) -> "_Given":
        others = len(self.precision)
        scale = layer.scale(theta)
        shift = self.shift + (theta @ self.response).reshape(self.shift.shape)
        return _Given(self, scale[:others, :others], layer.nonzero, scale[-1, -1], shift)


def _on_axes(quadratic: Quadratic, scale: Float[np.ndarray, "q q"], widths: int) -> WidthsGuess:
    """The other effects are integrated out of the widths' part, under the prior with this root."""
    others = len(scale) - widths
    precision = np.moveaxis(quadratic.precision, 2, 0)
    root = scale[:others, :others]
    whitened = np.eye(others) + root.T @ precision[:, :others, :others] @ root
    coupling = precision[:, :others, others:]
    absorbed = coupling.mT @ root @ np.linalg.inv(whitened) @ root.T
    of_widths = precision[:, others:, others:] - absorbed @ coupling
    curvatures, axes = np.linalg.eigh(of_widths)

    def turned(slopes: Float[np.ndarray, "*theta q n"]) -> Float[np.ndarray, "*theta q n"]:
        in_others, in_widths = np.split(slopes, [others], axis=-2)
        unexplained = in_widths - np.einsum("nij,...jn->...in", absorbed, in_others)
        along_axes = np.einsum("nji,...jn->...in", axes, unexplained)
        return np.concatenate([in_others, along_axes], axis=-2)

    # Like a Poisson rate's, a log width's likelihood has equal second and third derivatives.
    over_prior = np.einsum("nii->in", of_widths).clip(0) * scale[-1, -1] ** 2
    return WidthsGuess(
        precision=quadratic.precision[:others, :others].copy(),
        coupling=np.moveaxis(coupling, 0, 2).copy(),
        curvatures=curvatures.T.clip(0).copy(),
        axes=np.moveaxis(axes, 0, 2).copy(),
        skew=over_prior / (1 + over_prior) / 3,
        shift=turned(quadratic.shift),
        response=turned(quadratic.response).reshape(len(quadratic.response), -1),
    )


class _Given(NamedTuple):
    """Like a `Conditional`. `scale` is that of the other effects, and `sd` that of the widths."""

    guess: WidthsGuess
    scale: Float[Array, "others others"]
    nonzero: Bool[np.ndarray, "q q"]
    sd: Float[Array, ""]
    shift: Float[Array, "q n"]

    def at(self, noise: Float[Array, "q n"]) -> tuple[Float[Array, "q n"], Float[Array, " n"]]:
        guess, scale, nonzero, sd, shift = self
        others_noise, noise = jnp.split(jnp.broadcast_to(noise, shift.shape), [len(scale)])
        others_shift, shift = jnp.split(shift, [len(scale)])

        # The widths, in units of their prior SD.
        noise, shift = _stored(noise, shift)
        spread = shared(1 / jnp.sqrt(1 + sd * sd * guess.curvatures))
        mean, deviation = _stored(sd * shift * spread * spread, noise * spread)
        mean, deviation = _stored(_times(guess.axes, mean), _times(guess.axes, deviation))
        skewed, slope = _skewed(deviation, sd * guess.skew)
        standard = mean + skewed
        log_weights = (noise * noise - standard * standard) / 2 + log(spread * slope)
        log_widths, log_weights = _stored(sd * standard, log_weights)

        others_shift -= _times(guess.coupling, sd * (mean + deviation))
        others_noise, others_shift = _stored(others_noise, others_shift)
        others = condition(scale, guess.precision, others_shift, nonzero)
        others_effects, others_log_weight = others.at(others_noise)
        effects = jnp.concatenate([others_effects, log_widths])
        return effects, log_weights.sum(0) + others_log_weight


def _skewed(
    x: Float[Array, "*batch"], skew: Float[Array, "*batch"]
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """A function that rises everywhere and is `x - skew x² / 2` near 0; and its slope."""
    bend = skew * x
    root = shared(jnp.sqrt(1 + (bend / _MOST_BEND) ** 2))
    return x - x * shared(bend / (1 + root)), 1 - shared(bend / root)


@jax.custom_vjp
def _times(matrices: Float[Array, "i j n"], x: Float[Array, "j n"]) -> Float[Array, "i n"]:
    """Each person's constant matrix times their vector. XLA's own sums take ten times as long."""
    return _weighted_sum(matrices.swapaxes(0, 1), x)


def _weighted_sum(parts: Float[Array, "j i n"], x: Float[Array, "j n"]) -> Float[Array, "i n"]:
    first, *rest = (parts[j] * x[j] for j in range(len(x)))
    return sum(rest, first)


_times.defvjp(
    lambda matrices, x: (_weighted_sum(matrices.swapaxes(0, 1), x), matrices),
    lambda matrices, slopes: (None, _weighted_sum(matrices, slopes)),
)


@jax.custom_vjp
def _stored(*arrays: Float[Array, "*batch"]) -> tuple[Float[Array, "*batch"], ...]:
    """`in_one_pass`, for their gradients too. XLA would compute them anew for each use."""
    return in_one_pass(*arrays)


_stored.defvjp(lambda *arrays: (in_one_pass(*arrays), None), lambda _, slopes: in_one_pass(*slopes))
