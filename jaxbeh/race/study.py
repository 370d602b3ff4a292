"""A race with group effects: its structure on a design, its priors and its hierarchy."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.hierarchy import Hierarchy, row_log_prob
from jaxbeh.core.compiled.packing import Packing
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.data.groups import split
from jaxbeh.design import priors
from jaxbeh.design.structure import Effects
from jaxbeh.errors import DataError
from jaxbeh.numerics import devices, precision
from jaxbeh.race import pieces, responses, scoring
from jaxbeh.race.model import RDM, Race
from jaxbeh.race.starts import starting_values, wide_priors
from jaxbeh.race.trials import Trials
from jaxbeh.trialwise import study


class Structure(study.Structure):
    """Its `frame` has a row for each accumulator of each trial."""

    def __init__(self, model: Race, race: responses.Accumulators) -> None:
        self.options = len(race.labels)
        frame = race.expanded(names([*model.variables, *model.groupings]))
        self.sd_scales = model.sd_scales
        super().__init__(model, model.parameters, frame, model.personal)

    def per_trial(
        self, theta: Float[np.ndarray, " theta"], effects: Effects
    ) -> dict[str, Float[np.ndarray, "trials n"]]:
        """Each parameter in its natural units."""
        return {n: x.reshape(-1, self.options) for n, x in self.natural(theta, effects).items()}


class Study(Structure, study.Study):
    """Bound to trials that `prepare` has checked."""

    def __init__(self, model: Race, frame: pd.DataFrame, labels: tuple[Any, ...]) -> None:
        people = split(frame, [name for name in model.people if name in frame])
        self.data = Trials(model, frame, labels, people)
        if not self.data.times.answered.any():
            raise DataError("No trial has a response.")
        super().__init__(model, self.data.accumulators)
        self.require_several()

    @cached_property
    def _typical(self) -> dict[str, Float[np.ndarray, " people"]]:
        """Natural values that suit each person's times."""
        people, rt = self.factors[0].levels, self.data.rt
        own = (rt[np.unique(rows // self.options)] for rows in people.members())
        # Someone with hardly any responses borrows a sample of everyone's.
        some = np.nanquantile(rt, np.linspace(0.05, 0.95, 19))
        times = [x if np.isfinite(x).sum() > 4 else np.append(x, some) for x in own]
        return {name: x[:, 0] for name, x in starting_values(self.model, times).items()}

    def default_priors(self) -> dict[str, Any]:
        centres = {name: round(float(np.log(np.median(x))), 1) for name, x in self._typical.items()}
        own = wide_priors(self.model, {name: np.exp(x) for name, x in centres.items()})
        if isinstance(self.model, RDM):
            # Drifts range widely, and a typical one is the winner's. A loser's is often near 0.
            own["v"] = dist.LogNormal(round(centres["v"] - 0.5, 1), 1.5)
        return own | {"contaminant": priors.STRAYS}

    @property
    def straight(self) -> tuple[int, int] | None:
        """`A` trades off with `k` along a line, over so wide a range that a logarithm bends it."""
        if "A" not in self.blocks:
            return None
        block, effects = self.blocks["A"], self.factors[0].effects
        own = [i for i, x in enumerate(effects) if x.parameter == "A" and self.fixed.get(x.sd) != 0]
        plain = block.is_constant and block.free and len(own) == 1
        return (block.span.start, own[0]) if plain and effects[own[0]].values is None else None

    def first_guess(self) -> tuple[Float[np.ndarray, " theta"], Float[np.ndarray, "people q"]]:
        """`theta`, and people's effects. With no contaminant, every response is after its ndt."""
        people, values = self.factors[0], {n: np.median(x) for n, x in self._typical.items()}
        effects, ndt = np.zeros((len(people.levels), len(people.effects))), self._typical["ndt"]
        own = [i for i, effect in enumerate(people.effects) if effect.parameter == "ndt"]
        own = [i for i in own if self.fixed.get(people.effects[i].sd) != 0]
        columns = np.ones((len(self.frame), len(own)))
        for column, effect in zip(columns.T, (people.effects[i] for i in own), strict=True):
            column *= 1 if effect.values is None else effect.values / effect.unit
        constant = np.linalg.lstsq(columns, np.ones(len(columns)))[0]
        if np.allclose(columns @ constant, 1):
            link = self.blocks["ndt"].parameter.link
            effects[:, own] = np.outer(link.forward(ndt) - link.forward(values["ndt"]), constant)
        elif self.model.contaminant == 0:
            values["ndt"] = ndt.min()
        return self.start(values, {name: 0.6 * x for name, x in self.sd_scales.items()}), effects

    @cached_property
    def _packed(self) -> tuple[Packing, int]:
        return self.data.pack(split(self.data.frame, ()), (1, 4, 8, 16, 32), longest=2048, least=1)

    @property
    def packing(self) -> Packing:
        return self._packed[0]

    @cached_property
    def _pieces(self) -> pieces.Piece:
        packing, length = self._packed
        return self.data.pieces(packing.trials.reshape(len(packing.trials), length, -1))

    def hierarchy(self, chosen: slice = slice(None), *, by_trial: bool = False) -> Hierarchy:
        """Of the `chosen` pieces. `by_trial` scores one piece's trials, as races and as strays."""
        packing, length = self._packed
        real = packing.real[chosen].reshape(-1, length, packing.real.shape[1] // length)
        first = packing.trials[chosen, : real.shape[2]].ravel()
        rows = first * self.options + self.data.order(first)
        layers = tuple(f.lay_out(self.coefficients, rows, len(f.levels)) for f in self.factors)
        links = [block.parameter.link for block in self.blocks.values()]
        data = scoring.Rows(
            jax.tree.map(lambda x: x[chosen], self._pieces),
            real,
            np.array([[link.scale, link.bounded] for link in links]),
            self.lay_out(rows),
            devices.mesh(),
        )
        return Hierarchy(scoring.by_trial if by_trial else scoring.by_row, expand, data, layers)

    def scores(
        self, theta: Float[np.ndarray, "draws theta"], effects: Any
    ) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "2 some draws"]]]:
        packing = self.packing
        with precision.scope():
            theta, effects = jax.device_put((theta, effects))
        for i in range(packing.spans[0, 1]):
            with precision.scope():
                piece = self.hierarchy(slice(i, i + 1), by_trial=True)
                values = np.asarray(row_log_prob(piece, theta, effects))
            yield packing.trials[i][packing.real[i]], values.transpose(1, 2, 0)[:, packing.real[i]]
