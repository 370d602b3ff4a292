"""The EM algorithm of Prerau et al. (2009), accelerated.

Its E-step is approximate, so it climbs no objective, and an estimate is a fixed point of the
update. Plain updates can take thousands of steps to get there. These are implicit steps along the
same path, each standing for more updates than the last, and end as Newton's method.
"""

from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbeh.learning.likelihood import Parameters, Run, as_run, filter_run, smooth_filtered

# With no error the state would grow without limit, and with no change q would shrink for ever.
LOWEST = Parameters(rho=0.01, q=1e-5, x0=-8.0, alpha=-jnp.inf, beta=-jnp.inf, r=1e-5)
HIGHEST = Parameters(rho=1.0, q=4.0, x0=8.0, alpha=jnp.inf, beta=jnp.inf, r=jnp.inf)
# Steps are taken with the variances as logarithms.
_IS_LOGGED = Parameters(rho=False, q=True, x0=False, alpha=False, beta=False, r=True)
_LONGEST_STEP = Parameters(rho=0.1, q=1.0, x0=0.5, alpha=0.5, beta=0.5, r=1.0)
_MOST_STEPS = 200
_FARTHEST_HORIZON = 1e10


class FixedPoint(NamedTuple):
    """`converged` is whether any number of further updates would leave the `parameters` there."""

    parameters: Parameters
    converged: Bool[Array, ""]
    steps: Int[Array, ""]


class _Iterate(NamedTuple):
    x: Float[Array, " 6"]  # The parameters, with the variances as logarithms.
    horizon: Float[Array, ""]  # How many plain updates the next step stands for.
    converged: Bool[Array, ""]
    steps: Int[Array, ""]


def em(
    correct: ArrayLike | None,
    rt: ArrayLike | None,
    chance: ArrayLike,
    start: Parameters | None = None,
    count: ArrayLike = 1,
    *,
    fixed: Collection[str] = (),
) -> FixedPoint:
    """Estimate the parameters. Those named in `fixed` keep their values in `start`.

    The other arguments are those of `filter`.
    """
    run, given, _ = as_run(correct, rt, chance, start or Parameters(), count)
    is_free = jnp.array([name not in fixed for name in Parameters._fields])
    first = given if start else starting_values(run, jnp.where(is_free, jnp.nan, jnp.array(given)))
    return em_run(run, first, is_free, len(run.y))


def starting_values(run: Run, fixed: Float[Array, " 6"]) -> Parameters:
    """`fixed` is NaN where a parameter is free."""
    times = jnp.maximum(run.timed.sum(), 1)
    mean = (run.timed * run.y).sum() / times
    variance = jnp.maximum((run.timed * (run.y - mean) ** 2).sum() / times, 1e-4)
    # With times alone, a fixed beta sets the state's scale.
    beta = Parameters(*fixed).beta
    q = jnp.where(run.total.any() | ~(jnp.abs(beta) > 0), 0.1, variance / 40 / beta**2)
    usual = Parameters(rho=0.99, q=q, x0=0.0, alpha=mean, beta=-jnp.sqrt(variance) / 2, r=variance)
    return Parameters(*jnp.where(jnp.isnan(fixed), jnp.array(usual), fixed))


def update(run: Run, p: Parameters, is_free: Parameters, length: Int[ArrayLike, ""]) -> Parameters:
    """One E-step and M-step, on the first `length` trials."""

    def unless_fixed(name: str, value: Array) -> Array:
        limited = jnp.clip(value, getattr(LOWEST, name), getattr(HIGHEST, name))
        return jnp.where(getattr(is_free, name), limited, getattr(p, name))

    mean, variance, lag_one, _ = smooth_filtered(filter_run(run, p), p)

    is_real = jnp.arange(len(mean)) < length
    mean_before = jnp.roll(mean, 1).at[0].set(p.x0)
    variance_before = jnp.roll(variance, 1).at[0].set(0)
    squares = (is_real * (variance_before + mean_before**2)).sum()
    products = (is_real * (lag_one + mean_before * mean)).sum()
    rho = unless_fixed("rho", products / jnp.maximum(squares, 1e-30))
    squared_steps = (
        (mean - rho * mean_before) ** 2 + variance - 2 * rho * lag_one + rho**2 * variance_before
    )
    q = unless_fixed("q", (is_real * squared_steps).sum() / length)
    x0 = unless_fixed("x0", rho * mean[0])

    # The regression of log time on the state.
    weights = run.timed / jnp.maximum(run.timed.sum(), 1)
    centre = jnp.where(is_free.alpha, weights @ mean, 0)
    level = jnp.where(is_free.alpha, weights @ run.y, p.alpha)
    spread = jnp.maximum(weights @ ((mean - centre) ** 2 + variance), 1e-30)
    beta = unless_fixed("beta", weights @ ((mean - centre) * (run.y - level)) / spread)
    alpha = unless_fixed("alpha", level - beta * centre)
    r = unless_fixed("r", weights @ ((run.y - alpha - beta * mean) ** 2 + beta**2 * variance))
    return Parameters(rho, q, x0, alpha, beta, r)


def _estimable(run: Run, is_free: Bool[Array, " 6"]) -> Bool[Array, " 6"]:
    free = Parameters(*is_free)
    has_times = run.timed.any()
    # Times alone show only beta times the state's scale.
    has_scale = run.total.any() | ~free.q
    return jnp.array(
        free._replace(
            alpha=free.alpha & has_times,
            beta=free.beta & has_times & has_scale,
            r=free.r & has_times,
        )
    )


def em_run(
    run: Run, start: Parameters, is_free: Bool[Array, " 6"], length: Int[ArrayLike, ""]
) -> FixedPoint:
    dtype = run.y.dtype
    is_free = _estimable(run, is_free)
    is_logged = jnp.array(_IS_LOGGED)
    tolerance = jnp.finfo(dtype).eps ** 0.25
    farthest = min(_FARTHEST_HORIZON, float(jnp.finfo(dtype).eps ** -0.7))

    def pack(p: Parameters) -> Float[Array, " 6"]:
        values = jnp.array(p, dtype)
        return jnp.where(is_logged, jnp.log(jnp.where(is_logged & is_free, values, 1)), values)

    def unpack(x: Float[Array, " 6"]) -> Parameters:
        values = jnp.where(is_logged, jnp.exp(jnp.where(is_logged, x, 0)), x)
        return Parameters(*jnp.where(is_free, values, jnp.array(start, dtype)))

    def plain_step(x: Float[Array, " 6"]) -> tuple[Float[Array, " 6"], Float[Array, " 6"]]:
        """Twice, since one is differentiated."""
        step = jnp.where(is_free, pack(update(run, unpack(x), Parameters(*is_free), length)) - x, 0)
        return step, step

    lowest = jnp.where(is_free, pack(LOWEST), -jnp.inf)
    highest = jnp.where(is_free, pack(HIGHEST), jnp.inf)

    def advance(last: _Iterate) -> _Iterate:
        x = last.x
        jacobian, plain = jax.jacfwd(plain_step, has_aux=True)(x)
        implicit = jnp.eye(6, dtype=dtype) / last.horizon - jacobian
        step = jnp.linalg.solve(implicit, plain)
        # Where updates move away from a fixed point, too long a step would turn back to it.
        has_turned = ~((jnp.linalg.slogdet(implicit)[0] > 0) & jnp.isfinite(step).all())
        step = jnp.where(has_turned, plain, step)
        scale = jnp.where(is_logged, 1, jnp.maximum(jnp.abs(x), 1))
        longest = jnp.array(_LONGEST_STEP, dtype) * scale
        size = (jnp.abs(step) / longest).max()
        new = jnp.clip(x + step / jnp.maximum(size, 1), lowest, highest)
        is_still = (jnp.abs(new - x) / longest).max() < tolerance
        converged = ~has_turned & (last.horizon >= farthest) & is_still
        growth = jnp.where(has_turned, 0.25, jnp.clip(0.5 / size, 0.5, 4))
        horizon = jnp.clip(last.horizon * growth, 1, farthest)
        return _Iterate(new, horizon, converged, last.steps + 1)

    first = _Iterate(pack(start), jnp.ones((), dtype), jnp.array(False), jnp.zeros((), int))
    end = jax.lax.while_loop(lambda x: ~x.converged & (x.steps < _MOST_STEPS), advance, first)
    return FixedPoint(unpack(end.x), end.converged, end.steps)
