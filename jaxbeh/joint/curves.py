"""The learning curves of a race that learns, with the parameters integrated out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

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
from jaxbeh.dynamics.chunks import HiddenStateChunk
from jaxbeh.inference.compression import agrees_at_draws
from jaxbeh.inference.nuts.chain import Metric, probe
from jaxbeh.inference.nuts.engine import target_without_effects
from jaxbeh.inference.nuts.mode import find_mode
from jaxbeh.joint import importance
from jaxbeh.joint.likelihood import drift
from jaxbeh.joint.states import log_probs, smoothed
from jaxbeh.learning.events import CURVES
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import take
from jaxbeh.race.wald import wald_log_prob, wald_log_survival

DRAWS = 200
_BATCH = 20  # Draws that are scored in one call. One such batch is checked.
_LEAST_EFFECTIVE = 40
_NODES = np.linspace(-2.6, 2.6, 49)

Draw = tuple[Float[np.ndarray, " theta"], Effects]


class _Scorer(NamedTuple):
    """A group's log likelihood at some draws, in a given precision."""

    problem: Problem
    group: int
    precision: str

    def __call__(self, draws: Sequence[Draw]) -> Float[np.ndarray, " draws"]:
        total = np.zeros(len(draws))
        for _, chunk, values in _chunks(self.problem, self.group, draws):
            for start in range(0, len(draws), _BATCH):
                batch = np.s_[start : start + _BATCH]
                with precision.scope(self.precision):
                    total[batch] += log_probs(chunk, take(values, batch)).sum((1, 2))
        return total


def of_estimate(
    estimate: Estimate, stand_in: Problem, generator: np.random.Generator
) -> pd.DataFrame:
    """Indexed by the group's rows of the fit. They are NaN if its posterior is out of reach.

    The work is done quickly, on a compressed `stand_in` in single precision, unless that fails a
    check against the problem itself.
    """
    exact = _Scorer(estimate.problem, estimate.group, precision.current())
    scorer = _Scorer(stand_in, estimate.group, "float32")
    draws, effective = _draws(estimate, scorer, generator)
    checked = draws[:: DRAWS // _BATCH]
    if not agrees_at_draws(scorer(checked), exact(checked)):
        scorer = exact
        draws, effective = _draws(estimate, scorer, generator)
    with precision.scope(scorer.precision):
        table = curves(scorer.problem, estimate.group, draws, generator)
    table = table.set_axis(estimate.problem.rows[table.index])
    return table if effective > _LEAST_EFFECTIVE else table * np.nan


def _draws(
    estimate: Estimate, scorer: _Scorer, generator: np.random.Generator
) -> tuple[list[Draw], float]:
    """With their effective number. About a maximum, they are under the priors of NUTS."""
    if estimate.has_draws:
        chosen = generator.integers(len(estimate.theta), size=DRAWS)
        return [estimate.at(draw) for draw in chosen.tolist()], np.inf
    target, priors = target_without_effects(scorer.problem, estimate.group)
    usual = estimate.problem.starts[estimate.group, 0]
    start = np.clip(estimate.point, usual - 2, usual + 2)
    mode = find_mode(target, target.flatten(priors.unconstrained(start)))
    # The target works out gradients too, which would double the cost. So it is given no trials.
    objective, span, _ = target.arguments
    prior = replace(target, arguments=(objective, 0 * span, priors))
    identity = Metric(np.zeros(target.size), np.eye(target.size), np.ones(0))

    def at(points: Float[np.ndarray, "points theta"]) -> list[Draw]:
        return [(theta, ()) for theta in priors.constrained(points)]

    def log_density(points: Float[np.ndarray, "points theta"]) -> Float[np.ndarray, " points"]:
        with np.errstate(all="ignore"):  # The proposal's tails are long.
            total = probe(prior, identity, points).lp + scorer(at(points))
        return np.where(np.isfinite(total), total, -np.inf)

    points, effective = importance.resample(log_density, mode, DRAWS, generator)
    return at(points), effective


def _chunks(
    problem: Problem, group: int, draws: Sequence[Draw]
) -> Iterator[tuple[int, HiddenStateChunk, dict[str, Float[np.ndarray, "draws rows"]]]]:
    """Each of the group's, after its number and before its parameters."""
    layout = problem.layout
    for i in range(*layout.packing.spans[group]):
        values = problem.structure.at_draws(draws, layout.packing.trials[i])
        yield i, take(layout.chunks, i), {name: x[..., 0] for name, x in values.items()}


def curves(
    problem: Problem, group: int, draws: Sequence[Draw], generator: np.random.Generator
) -> pd.DataFrame:
    """Indexed by the group's trials."""
    packing = problem.layout.packing
    # Each trial's draws of the state are spread evenly over a normal, in a random order.
    evenly_normal = ndtri((np.arange(len(draws)) + 0.5) / len(draws))
    parts = []
    for i, chunk, values in _chunks(problem, group, draws):
        trials = packing.trials[i]
        mean, sd = smoothed(chunk, values)
        steps, lanes = chunk.is_real.shape
        x0 = np.tile(values["x0"][:, :lanes], steps)
        x = mean + sd * generator.permutation(evenly_normal)[:, None]
        of_race = (values[name] for name in ("v", "A", "k", "ndt", "share"))
        accuracy, rt = precision.fetch(_behaviour(x, *of_race))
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
