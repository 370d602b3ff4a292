"""The learning curves of a race that learns, with the parameters integrated out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from scipy.special import ndtr, ndtri

from jaxbeh import programs
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.design.structure import Effects
from jaxbeh.inference.nuts import importance
from jaxbeh.inference.nuts.engine import target_without_effects
from jaxbeh.inference.nuts.mode import find_mode
from jaxbeh.joint.likelihood import drift
from jaxbeh.joint.states import smoothed
from jaxbeh.learning.events import CURVES
from jaxbeh.race.wald import wald_log_prob, wald_log_survival

DRAWS = 200
_LEAST_EFFECTIVE = 40
_NODES = np.linspace(-2.6, 2.6, 49)

Draw = tuple[Float[np.ndarray, " theta"], Effects]


def of_estimate(estimate: Estimate, generator: np.random.Generator) -> pd.DataFrame:
    """Indexed by the group's rows of the fit. They are NaN if its posterior is out of reach."""
    problem = estimate.problem
    effective = np.inf
    if estimate.has_draws:
        chosen = generator.integers(len(estimate.theta), size=DRAWS)
        draws = [estimate.at(draw) for draw in chosen]
    else:
        theta, effective = _about_maximum(estimate, generator)
        draws = [(one, ()) for one in theta]
    table = curves(problem, estimate.group, draws, generator)
    table = table.set_axis(problem.rows[table.index])
    return table if effective > _LEAST_EFFECTIVE else table * np.nan


def _about_maximum(
    estimate: Estimate, generator: np.random.Generator
) -> tuple[Float[np.ndarray, "draws theta"], float]:
    """Posterior draws under the priors of NUTS, with their effective number."""
    target, priors = target_without_effects(estimate.problem, estimate.group)
    usual = estimate.problem.starts[estimate.group, 0]
    start = np.clip(estimate.point, usual - 2, usual + 2)
    mode = find_mode(target, target.flatten(priors.unconstrained(start)))
    sites, effective = importance.resample(target, mode, DRAWS, generator)
    return sites["theta"], effective


def curves(
    problem: Problem, group: int, draws: Sequence[Draw], generator: np.random.Generator
) -> pd.DataFrame:
    """Indexed by the group's trials."""
    packing = problem.layout.packing
    # Each trial's draws of the state are spread evenly over a normal, in a random order.
    evenly_normal = ndtri((np.arange(len(draws)) + 0.5) / len(draws))
    parts = []
    for i in range(*packing.spans[group]):
        chunk = jax.tree.map(lambda x: x[i], problem.layout.chunks)  # noqa: B023
        trials = packing.trials[i]
        values = problem.structure.at_draws(draws, trials)
        values = {name: x[..., 0] for name, x in values.items()}
        mean, sd = jax.device_get(smoothed(chunk, values))
        steps, lanes = chunk.is_real.shape
        x0 = np.tile(values["x0"][:, :lanes], steps)
        x = mean + sd * generator.permutation(evenly_normal)[:, None]
        of_race = (values[name] for name in ("v", "A", "k", "ndt", "share"))
        accuracy, rt = jax.device_get(_behaviour(x, *of_race))
        bands = [np.quantile(y, [0.5, 0.025, 0.975], axis=0) for y in (accuracy, rt, x)]
        shares = [ndtr((mean - start) / sd).mean(0, keepdims=True) for start in (0, x0)]
        real = packing.real[i]
        parts.append(pd.DataFrame(np.vstack([*bands, *shares]).T[real], trials[real], CURVES))
    return pd.concat(parts)


@partial(programs.jit, one_core=True)
def _behaviour(*each: Float[Any, "draws rows"]) -> tuple[Float[Array, "draws rows"], ...]:
    """The race's accuracy and geometric mean time, by the trapezium rule in sinh⁻¹ of log time."""

    def one_draw(values: tuple[Array, ...]) -> tuple[Array, Array]:
        x, v, A, k, ndt, share = values
        right = drift(x, v, share, is_error=0)
        wrong = drift(x, v, share, is_error=1)
        distance = k + A / 2
        usual_time = distance / (jnp.maximum(right, wrong) + 1 / distance)
        t = usual_time * np.exp(np.sinh(_NODES))[:, None]

        def mass(winner: Array, loser: Array) -> Array:
            density = jnp.exp(wald_log_prob(t, winner, A, k) + wald_log_survival(t, loser, A, k))
            return density * t * np.cosh(_NODES)[:, None]

        of_right = mass(right, wrong)
        of_either = of_right + mass(wrong, right)
        whole = of_either.sum(0)
        return of_right.sum(0) / whole, jnp.exp((of_either * jnp.log(t + ndt)).sum(0) / whole)

    return jax.lax.map(one_draw, each)
