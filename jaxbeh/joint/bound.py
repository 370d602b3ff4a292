"""A race that learns, bound to its trials. A chunk has a few runs side by side."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.packing import Packing, round_up
from jaxbeh.data.groups import split
from jaxbeh.design import matrix
from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.predictors import Predictor, lay_out, linear_values
from jaxbeh.errors import DataError
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.joint.likelihood import NODES, Trials, run_filter
from jaxbeh.joint.model import LearningRace
from jaxbeh.race import contaminant, responses
from jaxbeh.race import trials as race
from jaxbeh.race.starts import KNEE, has_lost_k, starting_values, wide_priors
from jaxbeh.trialwise.bound import Bound, Mask

MOST_PLACES = 20_000_000
_MOST_LANES = 8
# The rival peaks have slow or fast learning that acts mostly on one response or on the other.
_STARTS = {
    "q": [0.02, 0.3, 0.01, 0.01, 0.02],
    "x0": [0.3, 0.3, 1.0, 1.0, 0.3],
    "share": [0.5, 0.1, 0.1, 0.9, 0.5],
}
_RACE_STARTS = [0, 0, 0, 0, 1]


class Chunk(NamedTuple):
    correct: Bool[Any, "steps lanes"]
    rt: Float[Any, "steps lanes"]
    steps: Float[Any, "steps lanes"]  # Since the last trial that was observed.
    stray: Float[Any, "steps lanes"] | None
    predictors: list[Predictor]


def unpack(theta: Float[Array, " theta"], chunk: Chunk) -> tuple[Trials, Float[Array, " lanes"]]:
    """The trials with their parameters, and the state before the first."""
    shape = chunk.rt.shape
    *logs, q, x0, share, stray = (
        jnp.broadcast_to(x[0], chunk.rt.size).reshape(shape)
        for x in linear_values(theta, chunk.predictors)
    )
    (v, A, k, ndt), (q, share) = map(jnp.exp, logs), map(jax.nn.sigmoid, (q, share))
    trials = Trials(chunk.correct, chunk.rt - ndt, v, A, k, share, q * chunk.steps)
    if chunk.stray is not None:
        usual, stray = jax.nn.log_sigmoid(-stray), jax.nn.log_sigmoid(stray) + chunk.stray
        trials = trials._replace(usual=usual, stray=stray)
    return trials, x0[0]


def _log_prob(theta: Float[Array, " theta"], chunk: Chunk) -> Float[Array, " trials"]:
    return run_filter(*unpack(theta, chunk)).log_prob.ravel()


class BoundLearningRace(Bound):
    """Each run's rows are in order, at these `places` from 1."""

    model: LearningRace
    unsettled = "Try fixing A or share"

    def __init__(
        self,
        model: LearningRace,
        frame: pd.DataFrame,
        by: Sequence[str],
        places: Int[np.ndarray, " trials"],
    ) -> None:
        self.model, self.frame, self.places = model, frame, places
        self.groups, self.runs = split(frame, by), split(frame, names([*by, *model.run]))
        self.trials = race.Trials(model.race, frame, responses.ACCURACY, self.groups)
        parts = [(p, matrix.build(p.formula, frame, len(frame))) for p in model.parameters]
        self.coefficients = Coefficients(parts, model.fixed)

    @cached_property
    def steps(self) -> Float[np.ndarray, " trials"]:
        return (
            pd.Series(self.places)
            .groupby(self.runs.codes)
            .diff()
            .fillna(pd.Series(self.places))
            .to_numpy()
        )

    @cached_property
    def _slots(self) -> tuple[Int[np.ndarray, "chunks steps lanes"], Int[np.ndarray, "groups 2"]]:
        """Each place's trial or -1, and each group's span of chunks."""
        group = self.groups.codes[self.runs.first]
        counts, longest = np.bincount(group), round_up(int(self.runs.sizes.max()), least=8)
        lanes = -(-counts.max() // -(-counts.max() // _MOST_LANES))
        ends = np.cumsum(-(-counts // lanes))
        shape = round_up(int(ends[-1]), least=4), longest, int(lanes)
        if np.prod(shape) > MOST_PLACES:
            raise DataError(
                f"The runs, each padded to the longest, have {np.prod(shape):,} trials, and the "
                f"limit is {MOST_PLACES:,}. Fit the long ones apart."
            )
        starts, slots = np.append(0, ends[:-1]), np.full(shape, -1)
        nth = pd.Series(group).groupby(group).cumcount().to_numpy()
        for members, own, i in zip(self.runs.members(), group, nth, strict=True):
            slots[starts[own] + i // lanes, : len(members), i % lanes] = members
        return slots, np.column_stack([starts, ends])

    @property
    def packing(self) -> Packing:
        slots, spans = self._slots
        flat = slots.reshape(len(slots), -1)
        return Packing(flat.clip(0), flat >= 0, spans)

    @cached_property
    def unpenalised(self) -> Objective:
        slots, trials, flat = self._slots[0], self.trials, self.packing.trials
        stray = contaminant.log_prob(trials.rt, trials.stray_scale, np.full(len(trials.rt), 2))
        chunks = Chunk(
            (trials.won == 0)[slots],
            np.where(slots < 0, np.nan, trials.rt[slots]),
            self.steps[slots],
            None if self.model.contaminant == 0 else stray[slots],
            [lay_out(b, b.matrix.index[flat, 0][:, None]) for b in self.coefficients],
        )
        return Objective(_log_prob, jax.device_put(chunks), jnp.asarray(self.packing.real), ())

    @cached_property
    def searcher(self) -> Searcher:
        cost = len(NODES) * self.packing.real.shape[1]
        return Searcher(self.problem, self.packing.spans, self.starts[:, 0], cost=cost)

    @cached_property
    def _starting_values(self) -> Mapping[str, Float[np.ndarray, "groups starts"]]:
        times = [self.trials.rt[members] for members in self.groups.members()]
        values = {
            name: x[:, _RACE_STARTS] for name, x in starting_values(self.model.race, times).items()
        }
        values["v"] = 0.7 * values["v"]
        return values | {name: np.tile(x, (len(times), 1)) for name, x in _STARTS.items()}

    @cached_property
    def starts(self) -> Float[np.ndarray, "groups starts theta"]:
        return self.coefficients.theta(self._starting_values)

    def _typical(self, group: int) -> dict[str, float]:
        return {x: float(self._starting_values[x][group, 0]) for x in ("v", "A", "k", "ndt")}

    def default_priors(self, group: int) -> dict[str, Any]:
        import numpyro.distributions as dist  # Here, since it is slow to import.

        # That of q is a half-normal one, with an SD of 0.25, on its root.
        own = {"q": dist.Gamma(0.5, 8.0), "x0": dist.Normal(0.0, 1.0), "share": dist.Beta(2.0, 2.0)}
        return wide_priors(self.model.race, self._typical(group)) | own

    def knees(self, group: int) -> Mapping[str, float]:
        return {name: KNEE * value for name, value in self._typical(group).items()}

    def obstacles(self) -> dict[str, Mask]:
        times = pd.Series(self.trials.rt).groupby(self.groups.codes)
        same = {"every response time is the same": (times.nunique() == 1).to_numpy()}
        return super().obstacles() | same

    def singular(
        self, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
    ) -> Bool[np.ndarray, " n"]:
        return has_lost_k(self.coefficients, theta - self.starts[group, 0])

    def on_singular(self) -> str:
        return "the likelihood grows without limit as k goes to 0. Fix A or ndt"
