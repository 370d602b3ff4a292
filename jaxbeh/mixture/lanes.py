"""EM for thousands of small samples, side by side in a processor's vector lanes.

`em` climbs row by row, and on a few points it then spends its time between operations. Here the
last axis of every array is the sample. Those that have not converged are gathered and go on.
All is in single precision, which has twice the lanes. `slopes` is there to check the result.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbeh import programs
from jaxbeh.mixture.steps import (
    Conditions,
    State,
    cycle,
    first_state,
    heights_of,
    parts,
    slope_at,
    update,
)
from jaxbeh.numerics import devices, precision
from jaxbeh.numerics.fusion import shared, sums_over_points
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.trees import take

_LANES = 256  # In a block, whose work a CPU keeps in cache.
_BLOCKS = 8  # In a call.


class Shared(NamedTuple):
    """What the resamples of one sample have in common. The first axis is the sample."""

    x: Float[Any, "samples points"]
    contaminant: Float[Any, "samples points"] | None  # Its density.
    conditions: Conditions  # With `Resamples.seen` for the counts of any windows.


class Resamples(NamedTuple):
    sample: Any  # Each one's place in `Shared`.
    counts: Float[Any, "resamples points"]
    total: Float[Any, " resamples"]
    seen: Float[Any, "resamples windows"] | None


def climb_all(common: Shared, resamples: Resamples) -> Float[np.ndarray, "resamples size"]:
    """Where EM stops for each, or NaN if it failed."""
    start = common.conditions.start[resamples.sample]
    states = _packed(first_state(start.T, np.zeros(len(start))), np).T.copy()
    size = _BLOCKS * _LANES
    waiting = np.arange(len(start))
    with precision.scope("float32"):
        common = jax.device_put(common)
        while len(waiting):
            chosen = waiting[:size]
            filled = np.resize(chosen, size)
            is_real = np.arange(size) < len(chosen)
            results = _advance(common, take(resamples, filled), states[filled], is_real)
            advanced, is_going = (np.asarray(x)[: len(chosen)] for x in results)
            states[chosen] = advanced
            waiting = np.concatenate([waiting[size:], chosen[is_going]])
    end = _unpacked(states.T)
    return np.where(np.isfinite(end.log_likelihood + end.slope), end.point, np.nan).T


def slopes(
    sample: Shared, resamples: Resamples, points: Float[np.ndarray, "resamples size"]
) -> Float[np.ndarray, " resamples"]:
    """`State.slope` of each resample of one sample, at its own point."""
    with precision.scope("float32"):
        return np.asarray(_slopes(sample, resamples, points))


@partial(programs.jit, one_core=True)
def _slopes(
    sample: Shared, resamples: Resamples, points: Float[Array, "resamples size"]
) -> Float[Array, " resamples"]:
    x, contaminant = jax.tree.map(jnp.transpose, sample[:2])
    conditions = _conditions(sample.conditions, resamples)
    after, _ = _step(x, resamples.counts.T, contaminant, conditions, points.T, with_height=False)
    return slope_at(conditions, points.T, after)


def _in_lanes(of_samples: Any, resamples: Resamples) -> Any:
    return jax.tree.map(lambda x: jnp.moveaxis(x[resamples.sample], 0, -1), of_samples)


def _conditions(of_samples: Conditions, resamples: Resamples) -> Conditions:
    conditions = _in_lanes(of_samples, resamples)
    conditions = conditions._replace(settings=conditions.settings.at[0].set(resamples.total))
    if resamples.seen is None:
        return conditions
    return conditions._replace(windows=conditions.windows.at[2].set(resamples.seen.T))


def _packed(state: State, xp: Any) -> Float[Any, "fields lanes"]:
    return xp.concatenate([state.point, state.after, xp.stack(state[2:])])


def _unpacked(fields: Float[Any, "fields lanes"]) -> State:
    size = (len(fields) - 4) // 2
    return State(fields[:size], fields[size:-4], *fields[-4:])


@partial(programs.jit, one_core=True)
def _advance(
    common: Shared,
    resamples: Resamples,
    states: Float[Array, "resamples fields"],
    is_real: Bool[Array, " resamples"],
) -> tuple[Float[Array, "resamples fields"], Bool[Array, " resamples"]]:
    """Each block climbs until half of its lanes have stopped."""
    blocks = 1 if devices.in_step() else _BLOCKS
    given = jax.tree.map(
        lambda x: x.reshape(blocks, -1, *x.shape[1:]), (resamples, states, is_real)
    )
    advanced, is_going = jax.lax.map(lambda block: _advance_block(common, *block), given)
    return advanced.reshape(states.shape), is_going.ravel()


def _advance_block(
    common: Shared,
    resamples: Resamples,
    states: Float[Array, "lanes fields"],
    is_real: Bool[Array, " lanes"],
) -> tuple[Float[Array, "lanes fields"], Bool[Array, " lanes"]]:
    x, contaminant = _in_lanes(common[:2], resamples)
    conditions = _conditions(common.conditions, resamples)
    is_contaminated = contaminant is not None
    step = partial(_step, x, resamples.counts.T, contaminant, conditions)

    def are_going(state: State) -> Bool[Array, " lanes"]:
        return conditions.is_going(state) & is_real

    def one_cycle(state: State) -> State:
        new = cycle(step, conditions, state, is_contaminated=is_contaminated)
        return jax.tree.map(partial(jnp.where, are_going(state)), new, state)

    first = _unpacked(states.T)
    half = are_going(first).sum() // 2
    end = jax.lax.while_loop(lambda state: are_going(state).sum() > half, one_cycle, first)
    return _packed(end, jnp).T, are_going(end)


def _step(
    x: Float[Array, "points #lanes"],
    counts: Float[Array, "points lanes"],
    contaminant: Float[Array, "points #lanes"] | None,
    conditions: Conditions,
    point: Float[Array, "size lanes"],
    with_height: bool,
) -> tuple[Array, Array]:
    """A density that underflows gives NaN, and the caller then uses `em`."""
    _, means, sds, share = parts(point)
    heights = heights_of(point)
    per_sd = 1 / sds

    def terms(x: Array, count: Array, contaminant: Array | None) -> list[Array]:
        densities = [
            heights[k] * shared(jnp.exp(-(((x - means[k]) * per_sd[k]) ** 2) / 2))
            for k in range(len(sds))
        ]
        total = sum(densities[1:], densities[0])
        if contaminant is not None:
            total += contaminant * share
        scaled = shared(count / total)
        members = [density * scaled for density in densities]
        moments = [term for member in members for term in (member, member * x, member * x * x)]
        return [*moments, count * log(total)] if with_height else moments

    sums = sums_over_points(terms, (x, counts, contaminant))
    log_likelihood = sums[-1] if with_height else jnp.zeros_like(share)
    moments = sums[: 3 * len(sds)]
    moments = jnp.stack(moments).reshape(len(sds), 3, -1)
    is_contaminated = contaminant is not None
    return update(conditions, point, moments, log_likelihood, is_contaminated=is_contaminated)
