"""Two identities that make XLA compile a long formula into one loop over the trials.

Left alone, the CPU compiler gives each result its own loop and stores each quotient in between:
some eighty passes over memory for the gradient of a race.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def shared(x: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Return `x`, a quotient, root or exponential that several expressions will use.

    XLA ends a loop at any costly operation with more than one user. Rounding to the precision
    that `x` already has is free, and becomes that operation's only user.
    """
    info = jnp.finfo(x.dtype)
    return jax.lax.reduce_precision(x, info.nexp, info.nmant)


@jax.custom_jvp
def in_one_pass(*arrays: Float[Array, "*batch"]) -> tuple[Float[Array, "*batch"], ...]:
    """Return two or more arrays of one shape, computed in the same loop."""
    return jax.lax.platform_dependent(*arrays, cpu=_last_of_two, default=lambda *same: same)


def _last_of_two(*arrays: Float[Array, "*batch"]) -> tuple[Float[Array, "*batch"], ...]:
    # A reduction is the CPU's only loop with several outputs, and it is vectorised only if the
    # reducer ignores its running value. That relies on the CPU reducing in order. The filler is
    # NaN, so that another order could never pass for a result.
    axis = arrays[0].ndim
    filler = np.array(np.nan, arrays[0].dtype)
    widths = [(0, 0, 0)] * axis + [(1, 0, 0)]
    pairs = tuple(jax.lax.pad(x[..., None], filler, widths) for x in arrays)
    return jax.lax.reduce(pairs, (filler,) * len(pairs), lambda _, last: last, (axis,))


@in_one_pass.defjvp
def _in_one_pass_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    return in_one_pass(*primals), tuple(tangents)


_POINTS_PER_PASS = 4


def sums_over_points(
    terms: Callable[..., Sequence[Float[Array, " lanes"]]], arrays: Sequence[Any]
) -> Sequence[Float[Array, " lanes"]]:
    """The sum of each of `terms(*point)`, over the first axis of the `arrays`.

    That axis is short, and a multiple of 4. The sums stay in vector registers for several points.
    """

    def add(sums: Sequence[Array], points: Sequence[Any]) -> tuple[Sequence[Array], None]:
        for i in range(_POINTS_PER_PASS):
            point = jax.tree.map(operator.itemgetter(i), points)
            sums = [total + term for total, term in zip(sums, terms(*point), strict=True)]
        return list(in_one_pass(*sums)) if len(sums) > 1 else sums, None

    shapes = jax.eval_shape(terms, *jax.tree.map(operator.itemgetter(0), arrays))
    zeros = [jnp.zeros(shape.shape, shape.dtype) for shape in shapes]
    passes = jax.tree.map(lambda x: x.reshape(-1, _POINTS_PER_PASS, *x.shape[1:]), arrays)
    return jax.lax.scan(add, zeros, passes)[0]
