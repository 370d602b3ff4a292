"""Runs with a hidden state inside compiled code, for any response's trials."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.compiled.scoring import total
from jaxbeh.core.trials import NORMALISER, Chunk, Scores
from jaxbeh.dynamics.filtering import Runs, run_filter, smooth
from jaxbeh.dynamics.table import STATES, Table
from jaxbeh.numerics.logarithm import log

# From the parameters, the state and each option's number, to the parameters that the state moves.
# They all broadcast against each other.
Drive = Callable[[Mapping[str, Any], Any, Any], Mapping[str, Any]]


class Cells(NamedTuple):
    """Sets of a chunk's trials whose normaliser is the same function of the state."""

    of_trial: Int[Any, "steps lanes"]
    example: Int[Any, " cells"]  # A row of each.


class HiddenStateChunk(Chunk):
    """Its rows are the steps of some runs side by side."""

    trials: Chunk  # Each is a chunk of one trial, with first axes of steps and lanes.
    is_real: Bool[Any, "steps lanes"]
    steps: Float[Any, "steps lanes"]  # Since the trial before.
    option: Int[Any, "steps lanes options"]
    drive: Drive = eqx.field(static=True)
    cells: Cells | None = None  # With these, normalisers are interpolated in a table.

    def scores(self, parameters: Mapping[str, Float[Array, "#options #rows"]]) -> Scores:
        filtered = run_filter(partial(_observe, self.drive), *self._runs(parameters))
        return Scores(filtered.log_prob.reshape(1, -1))

    def states(
        self, parameters: Mapping[str, Float[Array, "#options #rows"]]
    ) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
        """The mean and SD of each trial's, given its whole run."""
        mean, variance = smooth(partial(_observe, self.drive), *self._runs(parameters))
        return mean.ravel(), jnp.sqrt(variance).ravel()

    def _runs(
        self, parameters: Mapping[str, Array]
    ) -> tuple[Runs, Float[Array, " lanes"], Table | None]:
        shape = self.is_real.shape
        by_row = {
            name: jnp.broadcast_to(x, (len(x), self.is_real.size)) for name, x in parameters.items()
        }
        by_trial = {name: x.reshape(-1, *shape).swapaxes(0, 1) for name, x in by_row.items()}
        step_variance = by_trial.pop("q")[:, 0] * self.steps
        x0 = by_trial.pop("x0")[0, 0]
        runs = Runs((self.trials, self.is_real, self.option), by_trial, step_variance)
        if self.cells is None:
            return runs, x0, None
        table = self._table(self.cells.example, by_row)
        return runs._replace(cell=self.cells.of_trial), x0, table

    def _table(
        self, rows: Int[Array, " cells"], parameters: Mapping[str, Float[Array, "#options rows"]]
    ) -> Table:
        """Of log(1 - normaliser). The normaliser itself can fall exponentially with the state."""
        places = jnp.unravel_index(rows, self.is_real.shape)
        trials, option = jax.tree.map(lambda x: jnp.asarray(x)[places], (self.trials, self.option))
        copies = {name: x[:, rows].repeat(len(STATES), axis=1) for name, x in parameters.items()}
        x = jnp.broadcast_to(STATES, (len(rows), len(STATES)))
        chunk, moved = _at_states(self.drive, trials, option, copies, x)
        return Table.through(log(1 - chunk.normaliser(moved)).reshape(x.shape))


def _observe(
    drive: Drive,
    data: Any,
    parameters: Any,
    x: Float[Array, "lanes nodes"],
    tabulated: Float[Array, "lanes nodes"] | None,
) -> Float[Array, "lanes nodes"]:
    trials, is_real, option = data
    chunk, moved = _at_states(drive, trials, option, parameters, x)
    if tabulated is not None:
        moved[NORMALISER] = 1 - jnp.exp(tabulated.ravel())
    return jnp.where(is_real[:, None], total(chunk.scores(moved)).reshape(x.shape), 0)


def _at_states(
    drive: Drive,
    trials: Chunk,
    option: Int[Array, "trials options"],
    parameters: Mapping[str, Float[Array, "#options *trials_and_states"]],
    x: Float[Array, "trials states"],
) -> tuple[Chunk, dict[str, Array]]:
    """One chunk, whose rows are the states of all the trials end to end, and its parameters."""

    def as_rows(of_trials: Array) -> Array:
        return jnp.moveaxis(of_trials, 0, -1).repeat(x.shape[1], axis=-1)

    chunk = jax.tree.map(lambda each: as_rows(each[..., 0] if each.ndim > 1 else each), trials)
    by_row = {name: value.reshape(len(value), -1) for name, value in parameters.items()}
    return chunk, {**by_row, **drive(by_row, x.ravel(), as_rows(option))}
