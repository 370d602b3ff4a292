"""One hidden state, which follows a random walk and moves the parameters of a likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, UInt64

from jaxbeh.arguments import names
from jaxbeh.columns import assigned, beside
from jaxbeh.core.compiled.scoring import total
from jaxbeh.core.dynamics import Dynamics
from jaxbeh.core.model import Model
from jaxbeh.core.trials import Chunk, Layout, Obstacles, Scores, Starts, Trials, Values
from jaxbeh.data.groups import Groups, split
from jaxbeh.design import variables
from jaxbeh.design.declaration import require_distinct
from jaxbeh.design.parameter import Parameter
from jaxbeh.dynamics.filtering import NODES, Runs, run_filter, smooth
from jaxbeh.dynamics.runs import side_by_side
from jaxbeh.errors import DataError
from jaxbeh.numerics import precision

# From the parameters, the state and each option's number, to the parameters that the state moves.
# They all broadcast against each other.
Drive = Callable[[Mapping[str, Any], Any, Any], Mapping[str, Any]]


@dataclass(frozen=True)
class HiddenState(Dynamics):
    """`x = x_before + N(0, q)`, from `x0` in each run. Those two are among the `parameters`."""

    drive: Drive
    parameters: Mapping[str, Parameter]
    starts: Callable[[Starts], Starts]  # From those that the likelihood would have alone.
    trial: tuple[str, ...]
    run: tuple[str, ...]

    def check(self, model: Model) -> None:
        order = [*(("trial", name) for name in self.trial), *(("run", name) for name in self.run)]
        require_distinct([*model.response.roles.items(), *order])

    def printed(self) -> list[str]:
        columns = {"trial": self.trial, "run": self.run}
        stated = [f"{role} = {list(names)}" for role, names in columns.items() if names]
        return ["x = x_before + N(0, q), from x0", *stated]

    def over(
        self, trials: Trials, by: Sequence[str], places: Int[np.ndarray, " trials"]
    ) -> "HiddenStateTrials":
        return HiddenStateTrials(self, trials, by, places)


class HiddenStateChunk(Chunk):
    """Its rows are the steps of some runs side by side."""

    trials: Chunk  # Each is a chunk of one trial, with first axes of steps and lanes.
    is_real: Bool[Any, "steps lanes"]
    steps: Float[Any, "steps lanes"]  # Since the trial before.
    option: Int[Any, "steps lanes options"]
    drive: Drive = eqx.field(static=True)

    def scores(self, parameters: Mapping[str, Float[Array, "#options #rows"]]) -> Scores:
        filtered = run_filter(partial(_observe, self.drive), *self._runs(parameters))
        return Scores(filtered.log_prob.reshape(1, -1))

    def states(
        self, parameters: Mapping[str, Float[Array, "#options #rows"]]
    ) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
        """The mean and SD of each trial's, given its whole run."""
        mean, variance = smooth(partial(_observe, self.drive), *self._runs(parameters))
        return mean.ravel(), jnp.sqrt(variance).ravel()

    def _runs(self, parameters: Mapping[str, Array]) -> tuple[Runs, Float[Array, " lanes"]]:
        shape = self.is_real.shape
        by_trial = {
            name: jnp.broadcast_to(x, (len(x), self.is_real.size))
            .reshape(-1, *shape)
            .swapaxes(0, 1)
            for name, x in parameters.items()
        }
        step_variance = by_trial.pop("q")[:, 0] * self.steps
        x0 = by_trial.pop("x0")[0, 0]
        return Runs((self.trials, self.is_real, self.option), by_trial, step_variance), x0


def _observe(
    drive: Drive, data: Any, parameters: Any, x: Float[Array, "lanes nodes"]
) -> Float[Array, "lanes nodes"]:
    """The nodes of all lanes, end to end, are the rows of one chunk."""

    def as_rows(of_lanes: Array) -> Array:
        return jnp.moveaxis(of_lanes, 0, -1).repeat(x.shape[1], axis=-1)

    trials, is_real, option = data
    trials = jax.tree.map(lambda each: as_rows(each[..., 0] if each.ndim > 1 else each), trials)
    parameters = {name: value.reshape(len(value), -1) for name, value in parameters.items()}
    scores = trials.scores({**parameters, **drive(parameters, x.ravel(), as_rows(option))})
    return jnp.where(is_real[:, None], total(scores).reshape(x.shape), 0)


class HiddenStateTrials(Trials):
    """A response's `trials`, with each run's rows together and in order."""

    def __init__(
        self,
        dynamics: HiddenState,
        trials: Trials,
        by: Sequence[str],
        places: Int[np.ndarray, " trials"],
    ) -> None:
        self.dynamics = dynamics
        self.unlinked = trials
        self.by = by
        self.places = places
        self.model = trials.model
        self.frame = trials.frame
        self.design = trials.design
        self.onset = trials.onset
        self.is_observed = trials.is_observed
        self.runs = split(self.frame, names([*by, *self.model.people, *dynamics.run]))
        self._require_one_start()

    def _require_one_start(self) -> None:
        (start,) = (formula for formula in self.model.formulas if formula.parameter == "x0")
        for name in (*variables.predictors([start]), *variables.groupings([start], ())):
            if self.frame[name].groupby(self.runs.codes).nunique().max() > 1:
                raise DataError(
                    f"{name!r} changes within a run, which has one x0, so '{start}' cannot hold."
                )

    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        return type(self)(self.dynamics, self.unlinked.subset(rows), self.by, self.places[rows])

    @property
    def signatures(self) -> UInt64[np.ndarray, " trials"]:
        return self.unlinked.signatures

    @property
    def is_scored(self) -> Bool[np.ndarray, " trials"]:
        return self.unlinked.is_scored

    @cached_property
    def steps(self) -> Float[np.ndarray, " trials"]:
        """Since the trial before, or since the start of the run."""
        places = pd.Series(self.places)
        return places.groupby(self.runs.codes).diff().fillna(places).to_numpy(dtype=float)

    def lay_out(self, groups: Groups) -> Layout:
        lanes = side_by_side(self.runs, groups)
        packing = lanes.packing
        shape = lanes.trials.shape
        singles, rows = self.unlinked.one_by_one(packing.trials.ravel())
        rows = rows.reshape(len(packing.trials), -1, self.design.options)
        chunks = HiddenStateChunk(
            jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), singles),
            (lanes.trials >= 0) & self.is_scored[lanes.trials],
            self.steps[lanes.trials],
            (rows % self.design.options).reshape(*shape, -1),
            self.dynamics.drive,
        )
        return Layout(packing, chunks, rows.mT, cost=len(NODES) * packing.real.shape[1])

    def starts(self, members: Sequence[Int[np.ndarray, " some"]]) -> Starts:
        return self.dynamics.starts(self.unlinked.starts(members))

    def usual_sizes(self, groups: Groups) -> dict[str, Float[np.ndarray, " groups"]]:
        return self.unlinked.usual_sizes(groups)

    def obstacles(self, groups: Groups, coefficients: int) -> Obstacles:
        return self.unlinked.obstacles(groups, coefficients)

    def draw(
        self,
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        """The `rows` are whole runs. A design gains their `true_state`."""
        run = np.cumsum(np.isin(rows, self.runs.first))
        moves = generator.normal(0, np.sqrt(values["q"][:, 0] * self.steps[rows]))
        x0 = pd.Series(values["x0"][:, 0]).groupby(run).transform("first")
        x = (x0 + pd.Series(moves).groupby(run).cumsum()).to_numpy()
        drawn = self.draw_at(x, rows, values, generator, insist=insist)
        return drawn if self.is_observed else beside(drawn, {"true_state": x})

    def draw_at(
        self,
        x: Float[np.ndarray, " trials"],
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        """`draw`, with the states given."""
        drawn = self.unlinked.draw(rows, self.moved(values, x), generator, insist=insist)
        if not self.is_observed:
            return drawn
        outcomes = {name: drawn[name].array for name in self.model.response.outcomes}
        return assigned(self.frame.iloc[rows], outcomes)

    def moved(self, values: Values, x: Float[np.ndarray, " trials"]) -> Values:
        """The likelihood's parameters at these states."""
        with precision.scope():
            moved = self.dynamics.drive(values, x[:, None], np.arange(self.design.options))
            return {**values, **jax.device_get(moved)}
