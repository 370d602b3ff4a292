"""Trials whose outcomes are plain numbers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, UInt64

from jaxbeh import programs
from jaxbeh.columns import assigned
from jaxbeh.core.compiled.packing import pack, round_up
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.model import Model
from jaxbeh.core.trials import Chunk, Layout, Scores, Trials, Values, signatures_of
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.table import Table
from jaxbeh.design.rows import Design
from jaxbeh.errors import ModelError, listing
from jaxbeh.numerics import precision
from jaxbeh.responses import probing


class NumberChunk(Chunk):
    columns: dict[str, Float[Any, " rows"]]  # Outcomes and inputs, by the likelihood's names.
    answered: Bool[Any, " rows"] | None  # Unless every trial is.
    likelihood: Likelihood = eqx.field(static=True)

    def scores(self, parameters: Mapping[str, Float[Array, "1 #rows"]]) -> Scores:
        likelihood = self.likelihood
        shape = self.columns[likelihood.outcomes[0]].shape
        arguments = {name: jnp.broadcast_to(x[0], shape) for name, x in parameters.items()}
        arguments |= {name: self.columns[name] for name in likelihood.inputs}
        outcomes = {name: self.columns[name] for name in likelihood.outcomes}
        log_prob = likelihood.log_prob(**outcomes, **arguments)
        log_prob = probing.one_each("log_prob", log_prob, shape)
        if self.answered is not None and likelihood.log_no_response:
            silence = likelihood.log_no_response(**arguments)
            silence = probing.one_each("log_no_response", silence, shape)
            log_prob = jnp.where(self.answered, log_prob, silence)
        return Scores(log_prob[None])


class NumberTrials(Trials):
    def __init__(self, model: Model, frame: pd.DataFrame, by: Sequence[str]) -> None:
        self.model = model
        self.frame = frame
        self.design = Design(frame)
        self.is_observed = set(model.response.outcomes) <= set(frame)
        self._by = by

    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        return type(self)(self.model, self.frame.iloc[rows], ())

    def like(self, table: Table, *, is_observed: bool) -> Self:
        if not self.are_independent:
            raise ModelError("Its likelihood reads earlier trials, so it takes no new rows.")
        if is_observed:
            return type(self)(self.model, table.frame, self._by)
        return cast(Self, self.model.response.planned_trials(self.model, table, {}))

    def _columns(self, arguments: Sequence[str]) -> dict[str, Float[np.ndarray, " trials"]]:
        columns = self.model.response.columns_by_argument
        return {name: self.frame[columns[name]].to_numpy(dtype=float) for name in arguments}

    @property
    def signatures(self) -> UInt64[np.ndarray, " trials"]:
        outcomes = self._columns(sorted(self.model.likelihood.outcomes))
        return signatures_of({name: x.round(9) for name, x in outcomes.items()})

    def lay_out(self, groups: Groups) -> Layout:
        packing = pack(groups, least=1) if self.model.groupings else pack(groups)
        return Layout(packing, self._chunk(packing.trials), packing.trials[:, None])

    def one_by_one(
        self, trials: Int[np.ndarray, " some"]
    ) -> tuple[Chunk, Int[np.ndarray, "some 1"]]:
        return self._chunk(trials[:, None]), trials[:, None]

    def _chunk(self, trials: Int[np.ndarray, "*chunks rows"]) -> NumberChunk:
        likelihood = self.model.likelihood
        outcomes = self._columns(likelihood.outcomes)
        answered = ~np.isnan(outcomes[likelihood.outcomes[0]])
        # A gap would put NaN in the gradient, so an outcome that was really seen stands in for it.
        seen = np.where(answered, np.arange(len(answered)), answered.argmax())[trials]
        columns = {name: np.nan_to_num(x[seen]) for name, x in outcomes.items()}
        columns |= {name: x[trials] for name, x in self._columns(likelihood.inputs).items()}
        return NumberChunk(columns, None if answered.all() else answered[trials], likelihood)

    def probe_likelihood(self) -> None:
        """One that reads earlier trials is right only if each group's trials reach it together."""
        trials = np.arange(min(len(self.frame), probing.TRIALS))
        half = trials[: len(trials) // 2 + 1]
        reads_later = not probing.are_equal(self._probed(half), self._probed_in_order[:, half])
        spans = pack(split(self.frame, self._by)).spans
        are_whole = not self.model.groupings and (np.diff(spans) == 1).all()
        if reads_later or not (self.are_independent or are_whole):
            raise ModelError(probing.READS_OTHER_TRIALS)

    @property
    def are_independent(self) -> bool:
        """Whether the likelihood scores each trial without reading any other."""
        in_order = self._probed_in_order
        backwards = np.arange(in_order.shape[1])[::-1]
        return probing.are_equal(self._probed(backwards), in_order[:, ::-1])

    @cached_property
    def _probed_in_order(self) -> Float[np.ndarray, "quantiles trials"]:
        return self._probed(np.arange(min(len(self.frame), probing.TRIALS)))

    def _probed(self, trials: Int[np.ndarray, " trials"]) -> Float[np.ndarray, "quantiles trials"]:
        chunk = self._chunk(trials)
        log_probs = []
        for quantile in probing.QUANTILES:
            values = {}
            for parameter in self.model.parameters:
                linear = np.quantile(self.model.likelihood.prior_draws[parameter.name], quantile)
                # A parameter with a formula has each trial's own value.
                varies = parameter.formula.variables or self.model.groupings
                linear = linear + 0.05 * np.sin(trials) * bool(varies)
                natural = self.model.declared[parameter.name].range.inverse(linear)
                values[parameter.name] = np.asarray(natural)[None]
            log_probs.append(_log_probs(chunk, values))
        return np.array(log_probs)

    def draw(
        self,
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        likelihood = self.model.likelihood
        arguments = {name: x[rows] for name, x in self._columns(likelihood.inputs).items()}
        arguments |= {name: x[:, 0] for name, x in values.items()}
        # JAX keeps a program for each operation and length, so the lengths are few.
        length = round_up(len(rows), least=probing.TRIALS)
        padded = {name: np.resize(x, length) for name, x in arguments.items()}
        key = jax.random.key(generator.integers(2**31))
        with precision.scope():
            drawn = jax.device_get(likelihood.sampler(key, **jax.device_put(padded)))
        shapes = jax.tree.map(np.shape, drawn)
        if shapes != dict.fromkeys(likelihood.outcomes, (length,)):
            raise ModelError(
                f"`sample` must return a dict with {listing(likelihood.outcomes)}, each with one "
                f"value per trial, but for {length} trials it gave the shapes {shapes}."
            )
        columns = self.model.response.columns_by_argument
        outcomes = {columns[name]: drawn[name][: len(rows)] for name in likelihood.outcomes}
        return assigned(self.frame.iloc[rows], outcomes)


@programs.jit
def _log_probs(chunk: NumberChunk, values: Mapping[str, Array]) -> Float[Array, " rows"]:
    return chunk.scores(values).model[0]
