"""A race model bound to its trials: the problem that an engine solves."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.compiled.objective import Objective, per_trial
from jaxbeh.core.compiled.packing import Packing
from jaxbeh.data.groups import split
from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.links import IDENTITY
from jaxbeh.design.predictors import Predictor, lay_out, linear_values, natural_values
from jaxbeh.race import pieces, responses
from jaxbeh.race.model import RDM, Race
from jaxbeh.race.starts import KNEE, has_lost_k, starting_values, wide_priors
from jaxbeh.race.trials import Trials
from jaxbeh.trialwise.bound import Bound, Mask


class _Chunk(NamedTuple):
    piece: pieces.Piece
    predictors: list[Predictor]


def _values(theta: Float[Array, " theta"], chunk: _Chunk) -> list[Array]:
    natural, linear = (f(theta, chunk.predictors) for f in (natural_values, linear_values))
    for i, declared in enumerate(chunk.piece.family.parameters.values()):
        natural[i] = linear[i] if declared.link == IDENTITY else natural[i]
    return natural


def _components(theta: Float[Array, " theta"], chunk: _Chunk) -> tuple[Array, Array | None]:
    return jax.tree.map(jnp.ravel, pieces.components(chunk.piece, *_values(theta, chunk)))


def _log_prob(theta: Float[Array, " theta"], chunk: _Chunk) -> Float[Array, " trials"]:
    return pieces.log_prob(chunk.piece, *_values(theta, chunk)).ravel()


class BoundRace(Trials, Bound):
    def __init__(
        self, model: Race, frame: pd.DataFrame, by: Sequence[str], labels: tuple[Any, ...]
    ) -> None:
        self.groups = split(frame, by)
        super().__init__(model, frame, labels, self.groups)
        self.unsettled = f"Try fewer terms, or fix {model.family.weak} at 0"
        self.coefficients = Coefficients(responses.matrices(self.accumulators), model.fixed)

    @cached_property
    def _packed(self) -> tuple[Packing, int]:
        # Rows of one trial let more data share a program, and serve unless a row is costly.
        costly = self.model.truncation or self.model.nogo is not None
        costly = costly or (self.model.deadline and self.model.family.two_bounds)
        longest = 8 if isinstance(self.model, RDM) else 32
        return self.pack(self.groups, (1, 8, longest) if costly else (1,))

    @property
    def packing(self) -> Packing:
        return self._packed[0]

    @cached_property
    def unpenalised(self) -> Objective:
        packing, length = self._packed
        slots = packing.trials.reshape(len(packing.trials), length, -1)
        first, predictors = slots[:, 0], []
        for block in self.coefficients:
            index = block.matrix.index
            order = self.order(first)[: index.shape[1]] % index.shape[1]
            predictors.append(lay_out(block, index[first, order].swapaxes(0, 1)))
        chunks = _Chunk(jax.device_put(self.pieces(slots)), predictors)
        return Objective(_log_prob, chunks, jnp.asarray(packing.real), ())

    @cached_property
    def starts(self) -> Float[np.ndarray, "groups starts theta"]:
        return self.coefficients.theta(self._starting_values)

    def typical(self, group: int) -> dict[str, float]:
        """Natural values that suit the group's times."""
        return {name: float(x[group, 0]) for name, x in self._starting_values.items()}

    @cached_property
    def _starting_values(self) -> Mapping[str, Float[np.ndarray, "groups starts"]]:
        return starting_values(self.model, [self.rt[members] for members in self.groups.members()])

    def default_priors(self, group: int) -> dict[str, Any]:
        return wide_priors(self.model, self.typical(group))

    def knees(self, group: int) -> Mapping[str, float]:
        return {name: KNEE * value for name, value in self.typical(group).items()}

    def obstacles(self) -> dict[str, Mask]:
        times = pd.Series(self.rt).groupby(self.groups.codes)
        obstacles = self._too_few(times.count().to_numpy())
        (few,) = obstacles.values()
        obstacles["every response time is the same"] = ~few & (times.nunique() == 1).to_numpy()
        ndt = self.model.fixed.get("ndt")
        if ndt is not None and self.model.contaminant == 0:
            reason = (
                f"a response is no slower than the fixed ndt of {ndt:g} s, which is impossible "
                "without a contaminant"
            )
            fastest = pd.Series(self.times.upper).groupby(self.groups.codes).min()
            obstacles[reason] = (fastest <= ndt).to_numpy()
        elif ndt is not None:
            reason = f"most responses are faster than the fixed ndt of {ndt:g} s"
            obstacles[reason] = (times.median() <= ndt).to_numpy()
        return obstacles

    def on_singular(self) -> str:
        remedy = "Use the default contaminant" if self.model.contaminant == 0 else "Fix A or ndt"
        return (
            "the likelihood grows without limit as k goes to 0 and ndt closes on one response. "
            f"{remedy}, or leave out impossibly fast trials"
        )

    def runaway(
        self, theta: Float[np.ndarray, "groups theta"]
    ) -> Float[np.ndarray, "groups theta"]:
        direction = np.zeros(theta.shape)
        for block in (self.coefficients.blocks[name] for name in self.model.family.scaled):
            plain = block.parameter.link == IDENTITY
            direction[:, block.span] = theta[:, block.span] if plain else 1
        return np.where(self.noiseless(theta)[:, None], direction, 0)

    def singular(
        self, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
    ) -> Bool[np.ndarray, " n"]:
        return has_lost_k(self.coefficients, theta - self.starts[group, 0])

    def noiseless(self, theta: Float[np.ndarray, "groups theta"]) -> Bool[np.ndarray, " groups"]:
        """Where the drifts have run off to infinity, which leaves the noise no part."""
        family = self.model.family
        span = self.coefficients.blocks[family.scaled[0]].span if family.scaled else slice(0)
        return ((theta - self.starts[:, 0])[:, span] > np.log(family.noiseless)).any(1)

    def score(
        self, theta: Float[np.ndarray, "groups theta"]
    ) -> tuple[Float[np.ndarray, " trials"], Float[np.ndarray, " trials"]]:
        """Each trial's log likelihood, and the probability that it is a stray."""
        race, stray = per_trial(_components, self.unpenalised, self.packing, theta)
        if stray is None:
            return race, np.zeros(len(race))
        with np.errstate(invalid="ignore"):  # A group that was not fitted stays NaN.
            total = np.logaddexp(race, stray)
        return total, np.exp(stray - total)
