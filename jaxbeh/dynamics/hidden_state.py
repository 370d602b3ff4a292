"""One hidden state, which follows a random walk and moves the parameters of a likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, UInt64

from jaxbeh.arguments import names
from jaxbeh.columns import assigned, beside
from jaxbeh.core.dynamics import Dynamics
from jaxbeh.core.model import Model
from jaxbeh.core.trials import Layout, Obstacles, Starts, Trials, Values
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.table import Table
from jaxbeh.design import variables
from jaxbeh.design.declaration import require_distinct
from jaxbeh.design.parameter import Parameter
from jaxbeh.dynamics.chunks import Cells, Drive, HiddenStateChunk
from jaxbeh.dynamics.filtering import NODES
from jaxbeh.dynamics.runs import side_by_side
from jaxbeh.dynamics.table import STATES
from jaxbeh.errors import DataError
from jaxbeh.numerics import precision

_MOST_TABULATED = 0.5  # A table's points, as a share of the nodes whose normalisers it gives.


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

    def usable_like(self, table: Table, *, is_observed: bool) -> Table:
        return self.unlinked.usable_like(table, is_observed=is_observed)

    def like(self, table: Table, *, is_observed: bool) -> Self:
        unlinked = self.unlinked.like(table, is_observed=is_observed)
        return type(self)(self.dynamics, unlinked, self.by, np.asarray(table.places))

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
        layout = Layout(packing, chunks, rows.mT, cost=len(NODES) * packing.real.shape[1])
        cells = self._cells(groups, lanes.trials)
        if cells is None:
            return layout
        tabulated = layout._replace(chunks=replace(chunks, cells=cells))
        return layout._replace(compress=lambda fineness, _: None if fineness else tabulated)

    def _cells(self, groups: Groups, trials: Int[np.ndarray, "chunks steps lanes"]) -> Cells | None:
        """Those of each chunk, stacked. None, if tables would save too little."""
        cells = self.unlinked.normaliser_cells(groups)
        if cells is None:
            return None
        filled = np.where(trials < 0, trials[:, :1, :1].clip(0), trials)
        codes = cells.codes[filled].reshape(len(trials), -1)
        distinct = [np.unique(x, return_index=True, return_inverse=True) for x in codes]
        _, examples, of_trial = zip(*distinct, strict=True)
        most = max(map(len, examples))
        if most * len(STATES) > _MOST_TABULATED * codes.shape[1] * len(NODES):
            return None
        padded = np.array([np.resize(rows, most) for rows in examples])
        return Cells(np.reshape(of_trial, trials.shape), padded)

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
