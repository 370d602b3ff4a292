"""The hidden states of a fit's trials, given their runs and a draw of the parameters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxbeh import programs
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.simulation import fitted_values
from jaxbeh.core.trials import Values
from jaxbeh.dynamics.chunks import HiddenStateChunk
from jaxbeh.dynamics.filtering import NODES
from jaxbeh.numerics import devices, precision


def fitted_values_and_states(
    estimates: Sequence[Estimate],
    rows: Int[np.ndarray, " trials"],
    repeats: int,
    generator: np.random.Generator,
) -> tuple[Values, Float[np.ndarray, " repeated"]]:
    """As `fitted_values`, with each trial's state drawn apart.

    The state trades off against the drift, so it must be drawn given its own repeat's parameters.
    """
    is_wanted = np.zeros(sum(len(estimate.rows) for estimate in estimates), dtype=bool)
    is_wanted[rows] = True
    wanted = [estimate for estimate in estimates if is_wanted[estimate.rows].any()]
    of_whole_runs = np.concatenate([estimate.rows for estimate in wanted])
    place = np.zeros(len(is_wanted), dtype=int)
    place[of_whole_runs] = np.arange(len(of_whole_runs))
    values = fitted_values(estimates, of_whole_runs, repeats, generator)
    values = {name: x.reshape(repeats, len(of_whole_runs), -1) for name, x in values.items()}

    states = generator.normal(size=(repeats, len(of_whole_runs)))
    for estimate in wanted:
        layout = estimate.problem.layout
        draws = repeats if estimate.is_sampled else 1
        for i in range(*layout.packing.spans[estimate.group]):
            places = place[estimate.problem.rows[layout.packing.trials[i]]]
            chunk = jax.tree.map(lambda x: x[i], layout.chunks)  # noqa: B023
            of_chunk = {name: x[:draws, places, 0] for name, x in values.items()}
            with precision.scope():
                mean, sd = smoothed(chunk, of_chunk)
            real = layout.packing.real[i]
            states[:, places[real]] = mean[:, real] + sd[:, real] * states[:, places[real]]
    chosen = {name: x[:, place[rows]].reshape(-1, x.shape[2]) for name, x in values.items()}
    return chosen, states[:, place[rows]].ravel()


def smoothed(
    chunk: HiddenStateChunk, values: dict[str, Float[np.ndarray, "draws rows"]]
) -> tuple[Float[np.ndarray, "draws rows"], Float[np.ndarray, "draws rows"]]:
    """The mean and SD of each trial's state, at each draw."""
    return _at_draws(HiddenStateChunk.states, chunk, values)


def log_probs(
    chunk: HiddenStateChunk, values: dict[str, Float[np.ndarray, "draws rows"]]
) -> Float[np.ndarray, "draws 1 rows"]:
    """Of each trial, given those before it."""
    return _at_draws(HiddenStateChunk.scores, chunk, values).model


def _at_draws(
    method: Callable[..., Any],
    chunk: HiddenStateChunk,
    values: dict[str, Float[np.ndarray, "draws rows"]],
) -> Any:
    with_options = {name: x[:, None] for name, x in values.items()}
    return precision.fetch(_mapped(method, chunk, with_options))


@partial(programs.jit, one_core=True)
def _mapped(method: Callable[..., Any], chunk: HiddenStateChunk, values: dict[str, Any]) -> Any:
    return devices.mapped(partial(method, chunk), values, trials=chunk.is_real.size * len(NODES))
