"""The learning curves of a race that learns, with the parameters integrated out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from scipy.special import ndtr, ndtri

from jaxbeh.inference.nuts import importance
from jaxbeh.inference.nuts.mode import find_mode
from jaxbeh.joint.bound import BoundLearningRace, Chunk, unpack
from jaxbeh.joint.likelihood import drifts, smooth
from jaxbeh.learning.events import CURVES
from jaxbeh.race.wald import wald_log_prob, wald_log_survival
from jaxbeh.trialwise import sampling

DRAWS = 200
LEAST_EFFECTIVE = 40
_STEP = 2.6 / 24
_PLACES = np.arange(-24, 25) * _STEP


def posterior_draws(
    bound: BoundLearningRace,
    group: int,
    estimate: Float[np.ndarray, " theta"],
    generator: np.random.Generator,
) -> tuple[Float[np.ndarray, "draws theta"], float]:
    """Under the priors of NUTS, with their effective number."""
    target, priors = sampling.target(bound, group)
    start = np.clip(estimate, *(bound.starts[group, 0] + x for x in (-2, 2)))
    mode = find_mode(target, target.flatten(priors.unconstrained(start)))
    values, effective = importance.resample(target, mode, DRAWS, generator)
    return values["theta"], effective


def curves(
    bound: BoundLearningRace,
    group: int,
    theta: Float[np.ndarray, "draws theta"],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """Indexed by the group's trials."""
    packing, parts = bound.packing, []
    for i in range(*packing.spans[group]):
        chunk, real = bound.unpenalised.chunk(np.int64(i)), packing.real[i]  # pyright: ignore
        trials = packing.trials[i]
        values = _values(bound, theta, trials)
        mean, sd = (x.reshape(len(theta), -1) for x in jax.device_get(_smooth_each(theta, chunk)))
        x0 = np.tile(values["x0"][:, : chunk.rt.shape[1]], len(chunk.rt))
        # Each trial's draws of the state are spread evenly over a normal, in a random order.
        x = (
            mean
            + sd * generator.permutation(ndtri((np.arange(len(theta)) + 0.5) / len(theta)))[:, None]
        )
        race = (values[name] for name in ("v", "A", "k", "ndt", "share"))
        accuracy, rt = jax.device_get(_behaviour(x, *race))
        bands = [np.quantile(y, [0.5, 0.025, 0.975], axis=0) for y in (accuracy, rt, x)]
        shares = [ndtr((mean - start) / sd).mean(0, keepdims=True) for start in (0, x0)]
        parts.append(pd.DataFrame(np.vstack([*bands, *shares]).T[real], trials[real], CURVES))
    return pd.concat(parts)


def _values(
    bound: BoundLearningRace,
    theta: Float[np.ndarray, "draws theta"],
    trials: Int[np.ndarray, " places"],
) -> dict[str, Float[np.ndarray, "draws places"]]:
    point = np.arange(len(theta)).repeat(len(trials))
    found = bound.coefficients.per_trial(theta, point, np.tile(trials, len(theta)))
    return {name: x.reshape(len(theta), -1) for name, x in found.items()}


@jax.jit
def _smooth_each(theta: Float[Any, "draws theta"], chunk: Chunk) -> tuple[Array, Array]:
    mean, variance = jax.lax.map(lambda one: smooth(*unpack(one, chunk)), theta, batch_size=20)
    return mean, jnp.sqrt(variance)


@jax.jit
def _behaviour(*each: Float[Any, "draws places"]) -> tuple[Float[Array, "draws places"], ...]:
    """The race's accuracy and geometric mean time, by the trapezium rule in sinh⁻¹ of log time."""

    def one(values: tuple[Array, ...]) -> tuple[Array, Array]:
        x, v, A, k, ndt, share = values
        both = drifts(x, v, share)
        reach = k + A / 2
        t = reach / (jnp.maximum(*both) + 1 / reach) * np.exp(np.sinh(_PLACES))[:, None]
        right, wrong = (
            jnp.exp(wald_log_prob(t, a, A, k) + wald_log_survival(t, b, A, k))
            * t
            * np.cosh(_PLACES)[:, None]
            for a, b in (both, both[::-1])
        )
        total = (right + wrong).sum(0)
        return right.sum(0) / total, jnp.exp(((right + wrong) * jnp.log(t + ndt)).sum(0) / total)

    return jax.lax.map(one, each)
