"""The tails of the standard normal distribution, without underflow or cancellation."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbeh.numerics.fusion import in_one_pass, shared
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.polynomial import polynomial

# Numerator and denominator of U, lowest power first, from scripts/fit_mills_ratio.py.
_SINGLE = (
    [583.8119794003187, 370.53977908777756, 119.38838768640731, 21.775908266998748, 2.0],
    [
        465.8145075361456,
        455.1708323457401,
        218.14032084810339,
        62.68874036395768,
        10.88800206685972,
        1.0,
    ],
)
_DOUBLE = (
    [
        20364402.63087331,
        25805829.94818645,
        16711517.270125676,
        7122015.894428972,
        2186856.0040790457,
        502463.3094658246,
        87285.3225389763,
        11330.546381877579,
        1056.6694676657378,
        64.54499600721667,
        2.0,
    ],
    [
        16248442.449147068,
        26154433.398025703,
        21140247.654322576,
        11168047.38865546,
        4250205.506383962,
        1218123.956396341,
        267840.2045834478,
        45215.665467633495,
        5762.090684976,
        531.3347338327648,
        32.272498003608476,
        1.0,
    ],
)


class Tail(NamedTuple):
    """The Mills ratio `M = (1 - Φ(x)) / φ(x)` and the remainders of its continued fraction.

    `M = 1 / (x + Q)` and `Q = 1 / (x + U)`. The remainders give the differences that would
    cancel for large `x`: `1 - x M = Q M` and `1 - x Q = U Q`.
    """

    M: Float[Array, "*batch"]
    Q: Float[Array, "*batch"]
    U: Float[Array, "*batch"]

    @property
    def R(self) -> Float[Array, "*batch"]:
        """`1 - x M`, which is also `-dM/dx`."""
        return self.Q * self.M


@jax.custom_jvp
@jax.jit
def tail(x: Float[Array, "*batch"]) -> Tail:
    """Evaluate the normal tail at `x >= 0`, to the precision of `x`."""
    # Past `far`, U is lost in the sum x + U, and the polynomials would go on to overflow.
    coefficients, far = (_DOUBLE, 1e9) if x.dtype == jnp.float64 else (_SINGLE, 1e4)
    above, below = (polynomial(c, jnp.where(x < far, x, far)) for c in coefficients)
    # Each level of the fraction gets its own quotient, so that no division waits for another.
    middle = x * below + above
    return Tail(*map(shared, (middle / (x * middle + below), below / middle, above / below)))


@tail.defjvp
def _tail_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Tail, Tail]:
    (x,), (dx,) = primals, tangents
    M, Q, U = value = tail(x)
    return value, Tail(-Q * M * dx, Q * (Q - U) * dx, (U * (x + U) - 2) * dx)


def log_tails(z: Float[Array, "*batch"]) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """`log Φ(z)` and `log Φ(-z)`."""
    below, above, *_ = _log_tails(z)
    return below, above


@jax.custom_jvp
def _log_tails(z: Float[Array, "*batch"]) -> tuple[Float[Array, "*batch"], ...]:
    """The two logarithms, then the size of each one's slope."""
    positive = z >= 0
    x = jnp.where(positive, z, -z)
    mills = tail(x).M
    log_density = -(x * x + math.log(2 * math.pi)) / 2
    density = shared(jnp.exp(log_density))
    p = density * mills
    small = log_density + log(mills)
    large = jnp.where(p < 1e-3, -p * polynomial([1, 1 / 2, 1 / 3, 1 / 4, 1 / 5], p), log(1 - p))
    steep, gentle = 1 / mills, density / (1 - p)
    pairs = (large, small), (small, large), (gentle, steep), (steep, gentle)
    return tuple(jnp.where(positive, *pair) for pair in pairs)


@_log_tails.defjvp
def _log_tails_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    (z,), (dz,) = primals, tangents
    _, _, up, down = value = _log_tails(z)
    return value, (up * dz, -down * dz, -up * (z + up) * dz, down * (down - z) * dz)


def log_between(
    lower: Float[Array, "*batch"], upper: Float[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """`log(Φ(upper) - Φ(lower))`, for finite `lower < upper`."""
    return log_intervals(jnp.stack(jnp.broadcast_arrays(lower, upper)))[0]


@jax.custom_jvp
def log_intervals(edges: Float[Array, "edges *batch"]) -> Float[Array, "edges-1 *batch"]:
    """`log_between` each of some rising `edges` and the next. Neighbours share a tail."""
    return in_one_pass(_log_intervals(edges)[0], edges[1:])[0]


@log_intervals.defjvp
def _log_intervals_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (edges,), (moves,) = primals, tangents
    value, in_lower, in_upper = in_one_pass(*_log_intervals(edges))
    return value, in_lower * moves[:-1] + in_upper * moves[1:]


def _log_intervals(edges: Float[Array, "edges *batch"]) -> tuple[Array, Array, Array]:
    """The logarithms, and their slopes in the lower and the upper edge."""
    sign = jnp.where(edges >= 0, 1, -1)
    mills, edges = in_one_pass(sign * tail(sign * edges).M, edges)
    lower = edges[:-1]
    upper = edges[1:]
    # Densities and areas are in units of the interval's highest density, so none underflows.
    peak = jnp.where(lower >= 0, lower, jnp.where(upper < 0, upper, 0))
    at_lower = shared(jnp.exp((peak - lower) * (peak + lower) / 2))
    at_upper = shared(jnp.exp((peak - upper) * (peak + upper) / 2))
    area = at_lower * mills[:-1] - at_upper * mills[1:]
    area = jnp.where((lower < 0) & (upper >= 0), area + math.sqrt(2 * math.pi), area)
    inverse = shared(1 / area)
    value = log(area) - (peak * peak + math.log(2 * math.pi)) / 2
    return value, -at_lower * inverse, at_upper * inverse
