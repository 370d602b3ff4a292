"""What any race of independent accumulators shares: its shapes, its support and its winner."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxbeh.numerics.arrays import as_floats
from jaxbeh.numerics.slopes import Form, Values, on_support

Each = Sequence[Float[Array, "n *batch"]]  # Every parameter, for each accumulator.


class Accumulator(NamedTuple):
    """Functions of a decision time and then the parameters, which all have one shape."""

    log_density: Callable[..., Values]
    log_survival: Callable[..., Values]

    def log_prob(self, t: Values, choice: Array, race: Each) -> Values:
        # The winner needs only a density and the losers only survivals, so they are parted first.
        # Selections fuse with the arithmetic; a gather would not, and its gradient is a scatter.
        n, choice = len(race[0]), jnp.broadcast_to(choice, t.shape)
        won = [choice == i for i in range(1, n)]
        winner, losers = [], []
        for first, *rest in map(jnp.unstack, race):
            others = list(zip(won, rest, strict=True))
            winner.append(reduce(lambda best, other: jnp.where(*other, best), others, first))
            losers.append(jnp.stack([jnp.where(wins, first, own) for wins, own in others]))
        return of_a_choice(self.log_wins(t, winner, losers), choice, n)

    def log_wins(self, t: Values, winner: Sequence[Values], losers: Each) -> Values:
        density = self.log_density(*jnp.broadcast_arrays(t, *winner))
        return density + self.log_none_finished(t, losers)

    def log_none_finished(self, t: Values, race: Each) -> Values:
        # Stacking t and adding by hand keep reductions over this short axis, which are slow, out
        # of both the value and its gradient.
        each = jax.vmap(lambda *own: self.log_survival(*jnp.broadcast_arrays(*own)))
        first, *rest = each(jnp.stack([t] * len(race[0])), *race)
        return reduce(jnp.add, rest, first)


def accumulator(density: Form, survival: Form, out_of_range: Callable[..., Array]) -> Accumulator:
    return Accumulator(
        on_support(density, out_of_range, at_start=-jnp.inf),
        on_support(survival, out_of_range, at_start=0.0),
    )


def masked_accumulator(
    log_density: Callable[..., Values],
    log_survival: Callable[..., Values],
    out_of_range: Callable[..., Array],
) -> Accumulator:
    """From functions that JAX differentiates, and that need hold only on the support."""

    def masked(function: Callable[..., Values], at_start: float) -> Callable[..., Values]:
        def anywhere(t: Values, *parameters: Values) -> Values:
            is_impossible = out_of_range(*parameters) | (t == jnp.inf)
            is_outside = is_impossible | (t <= 0)
            value = function(*(jnp.where(is_outside, 1, x) for x in (t, *parameters)))
            return jnp.where(is_impossible, -jnp.inf, jnp.where(is_outside, at_start, value))

        return anywhere

    return Accumulator(masked(log_density, -jnp.inf), masked(log_survival, 0.0))


def line_up(
    rt: ArrayLike, ndt: ArrayLike, race: Sequence[ArrayLike], shape: tuple[int, ...] = ()
) -> tuple[Values, Each]:
    """Broadcast to decision times, and to parameters with the accumulators first."""
    rt, ndt, *each = as_floats(rt, ndt, *race)
    whole = jnp.broadcast_shapes(*(x.shape for x in each))
    if not whole or whole[-1] < 2:
        raise ValueError(
            f"The parameters have the shape {whole}, but a race needs two or more accumulators on "
            "the last axis."
        )
    batch = jnp.broadcast_shapes(rt.shape, ndt.shape, whole[:-1], shape)
    t = jnp.broadcast_to(rt, batch) - jnp.broadcast_to(ndt, batch)

    def by_accumulator(x: Array) -> Array:
        # The gradient of a broadcast over this short axis would be a reduction, which is slow.
        own = [jnp.broadcast_to(one, batch) for one in jnp.unstack(jnp.atleast_1d(x), axis=-1)]
        return jnp.stack(own * (whole[-1] // len(own)))

    return t, [by_accumulator(x) for x in each]


def of_a_choice(log_prob: Values, choice: Array, n: int) -> Values:
    """Minus infinity where `choice` is none of `n`, and NaN where it is missing."""
    choice = choice.astype(int) if choice.dtype == bool else choice
    valid = (choice >= 0) & (choice < n) & (choice == jnp.round(choice))
    return jnp.where(valid, log_prob, jnp.where(jnp.isnan(choice), jnp.nan, -jnp.inf))
