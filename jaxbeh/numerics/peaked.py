"""The integral of a density of time that has one peak, between any two times."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Values = Float[Array, "*batch"]

# In log time: how far the density is followed from its peak, and the spacing of nodes there.
_EARLIER = 16.0
_LATER = 20.0
_WIDEST = 0.25
_STEP = 0.01
_NOTHING = -1e30
_SEARCHES = (9.0, 0.75, 0.06)  # How far each grid reaches on either side, in log time.
_GRID = np.linspace(-1, 1, 25)


def log_integral(
    log_density: Callable[[Array], Array],
    lower: Values,
    upper: Values,
    peak: Values,
    corners: Float[Array, "corners *batch"] | None = None,
    widest: Values | float = _WIDEST,
) -> Values:
    """`peak` is a guess at the mode of the log time. `log_density` must take a first axis more.

    Nodes spread from the peak, or from the end of the interval that is nearest to it, as the sinh
    of even steps. They are closer where the density falls more steeply. Any `corners` are times
    at which it may turn sharply, and each begins a new panel of nodes. `widest` limits their
    spacing at the peak, in log time.
    """
    lower, upper, peak = jnp.broadcast_arrays(lower, upper, jax.lax.stop_gradient(peak))
    empty = upper <= jnp.maximum(lower, 0)
    has_lower = (lower > 0) & ~empty
    has_upper = (upper < jnp.inf) & ~empty
    low = jnp.log(jnp.where(has_lower, lower, 1))
    high = jnp.log(jnp.where(has_upper, upper, 1))
    centre = jnp.clip(
        jnp.log(peak), jnp.where(has_lower, low, -jnp.inf), jnp.where(has_upper, high, jnp.inf)
    )
    centre = jax.lax.stop_gradient(centre)
    low = jnp.where(has_lower, low, centre - _EARLIER)
    high = jnp.where(has_upper, high, centre + _LATER)

    def shaped(x: np.ndarray) -> Array:
        return jnp.asarray(x, centre.dtype).reshape(-1, *[1] * centre.ndim)

    nearby = jax.lax.stop_gradient(log_density(jnp.exp(centre + shaped(np.array([-_STEP, _STEP])))))
    width = 1 / jnp.hypot(jnp.nan_to_num((nearby[1] - nearby[0]) / (2 * _STEP)), 1 / widest)
    first, last = (jnp.arcsinh((x - centre) / width) for x in (low, high))
    panels, order = (1, 24) if corners is None else (4, 8)
    shares = shaped(np.arange(1, panels + 1) / panels)
    edges = jnp.concatenate([first * shares[::-1], 0 * first[None], last * shares])
    if corners is not None:
        log_corners = jnp.log(jnp.maximum(jax.lax.stop_gradient(corners), 1e-30))
        corner_edges = jnp.clip(jnp.arcsinh((log_corners - centre) / width), first, last)
        edges = jnp.sort(jnp.concatenate([edges, corner_edges]), axis=0)
    nodes, weights = (shaped(x)[:, None] for x in np.polynomial.legendre.leggauss(order))
    halves = jnp.diff(edges, axis=0) / 2
    steps = (edges[:-1] + halves * (nodes + 1)).reshape(-1, *centre.shape)
    log_times = centre + width * jnp.sinh(steps)
    weights = (halves * weights).reshape(steps.shape) * width * jnp.cosh(steps)
    heights = jnp.maximum(log_density(jnp.exp(log_times)) + log_times, _NOTHING)
    # An empty panel must not set the scale, though it carries the slope in its end.
    top = jax.lax.stop_gradient(jnp.where(weights > 0, heights, _NOTHING).max(0))
    total = (weights * jnp.exp(jnp.minimum(heights - top, 50))).sum(0)
    return jnp.where(empty | (top == _NOTHING), -jnp.inf, top + jnp.log(jnp.where(empty, 1, total)))


def earliest_node(upper: Values, peak: Values) -> Values:
    """The time at which `log_integral` begins, where it has no lower limit."""
    return jnp.minimum(peak, upper) * math.exp(-_EARLIER)


def log_integral_anywhere(
    log_density: Callable[[Array], Array], lower: Values, upper: Values
) -> Values:
    """`log_integral`, with the peak and its width found by search."""

    def height(log_time: Array) -> Array:
        value = jax.lax.stop_gradient(log_density(jnp.exp(log_time))) + log_time
        return jnp.maximum(jnp.nan_to_num(value, nan=_NOTHING), _NOTHING)

    grid = jnp.asarray(_GRID, lower.dtype).reshape(-1, *[1] * lower.ndim)

    def refine(centre: Values, reach: Array) -> tuple[Values, Array]:
        heights = height(centre + reach * grid)
        return centre + reach * grid.ravel()[heights.argmax(0)], heights

    reaches = jnp.asarray(_SEARCHES, lower.dtype)
    centre, heights = jax.lax.scan(refine, jnp.zeros_like(lower), reaches)
    first, middle, last = heights[-1, :: len(_GRID) // 2]
    curvature = (2 * middle - first - last) / _SEARCHES[-1] ** 2
    width = jnp.clip(1 / jnp.sqrt(jnp.maximum(curvature, 1)), _STEP, _WIDEST)
    no_corners = jnp.zeros((0, *lower.shape), lower.dtype)
    return log_integral(log_density, lower, upper, jnp.exp(centre), no_corners, width)
