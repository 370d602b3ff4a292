"""Responses drawn from a likelihood, through the contaminant, any deadline and any truncation."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh import programs
from jaxbeh.columns import assigned
from jaxbeh.core.trials import Values
from jaxbeh.errors import ModelError
from jaxbeh.numerics import precision
from jaxbeh.responses.times.contaminant import ContaminantTimes, HalfCauchy
from jaxbeh.responses.times.timing import Seconds, deadlines

if TYPE_CHECKING:
    from jaxbeh.responses.times.response import Time
    from jaxbeh.responses.times.trials import TimedTrials

_BATCH = 2**14  # Trials drawn at a time, so that one compiled sampler serves any number.
_MOST_ROUNDS = 200
_FRAME = 1 / 60


def draw(
    trials: "TimedTrials",
    rows: Int[np.ndarray, " trials"],
    values: Values,
    generator: np.random.Generator,
    *,
    insist: bool = True,
    contaminant: ContaminantTimes | None = None,
) -> tuple[Int[np.ndarray, " trials"], Seconds]:
    """The option and the time on these `rows`: -1 and NaN where no response is seen.

    Trials that truncation would remove are drawn again. If that goes on failing they too have no
    response, or with `insist` it is an error. By default the `contaminant` is that of the observed
    trials, or else one that suits the times that are drawn.
    """
    low, high = (end[rows] for end in trials.window)
    deadline = deadlines(trials.response, trials.frame)[rows]
    if contaminant is None and trials.knows_contaminant:
        contaminant = trials.contaminant
    chosen = np.full(len(rows), -1)
    rt = np.full(len(rows), np.nan)
    pending = np.arange(len(rows))
    for attempt in range(_MOST_ROUNDS):
        # As the pending trials grow few, each gets several tries at once.
        tries = pending.repeat(max(1, _BATCH // len(pending)) if attempt else 1)
        tried_values = {name: x[tries] for name, x in values.items()} if attempt else values
        won, time = _from_likelihood(trials, rows[tries], tried_values, generator)
        if contaminant is None:
            is_seen = (won != trials.silent) & (time > low) & (time < np.minimum(high, deadline))
            median = np.median(time[is_seen] if is_seen.any() else time)
            contaminant = HalfCauchy(np.full(len(trials.frame), median))
        is_contaminant = generator.random(len(tries)) < tried_values["contaminant"][:, 0]
        contaminated = rows[tries[is_contaminant]]
        won[is_contaminant] = _guesses(trials.offered[contaminated], generator)
        time[is_contaminant] = contaminant.sample(generator, contaminated)

        is_unseen = (won == trials.silent) | (time >= deadline[tries])
        unseen_is_kept = (trials.silent is not None) | (high >= deadline)[tries]
        is_inside = (time >= low[tries]) & (time <= high[tries])
        is_kept = np.where(is_unseen, unseen_is_kept, is_inside)
        chosen[tries[is_kept]] = np.where(is_unseen, -1, won)[is_kept]
        rt[tries[is_kept]] = np.where(is_unseen, np.nan, time)[is_kept]
        pending = pending[~is_kept.reshape(len(pending), -1).any(1)]
        if not len(pending):
            break
    if len(pending) and insist:
        window = f"from {low[pending[0]]:g} to {high[pending[0]]:g} s"
        raise ModelError(f"These parameters give hardly any response {window}.")
    return chosen, rt


def _guesses(
    offered: Bool[np.ndarray, "trials options"], generator: np.random.Generator
) -> Int[np.ndarray, " trials"]:
    return (offered.cumsum(1) > generator.integers(offered.sum(1))[:, None]).argmax(1)


def _from_likelihood(
    trials: "TimedTrials",
    rows: Int[np.ndarray, " trials"],
    values: Values,
    generator: np.random.Generator,
) -> tuple[Int[np.ndarray, " trials"], Seconds]:
    likelihood = trials.model.likelihood
    has_choice = "choice" in likelihood.outcomes
    arguments = _arguments(trials, rows, values)
    batches = []
    with precision.scope():
        for start in range(0, len(rows), _BATCH):
            some = np.s_[start : start + _BATCH]
            if some.stop > len(rows):
                some = np.minimum(start + np.arange(_BATCH), len(rows) - 1)
            bits = jax.device_put(generator.integers(2**32, size=2, dtype=np.uint32))
            key = jax.random.wrap_key_data(bits, impl="threefry2x32")
            drawn = _sample(likelihood.sampler, key, {n: x[some] for n, x in arguments.items()})
            _require_outcomes(drawn, has_choice=has_choice)
            batches.append(jax.device_get(drawn if has_choice else (np.zeros(_BATCH), drawn)))
    choice, rt = (np.concatenate(each)[: len(rows)] for each in zip(*batches, strict=True))
    return trials.option_of(choice.astype(int)), rt.astype(float)


def _arguments(
    trials: "TimedTrials", rows: Int[np.ndarray, " trials"], values: Values
) -> dict[str, Float[np.ndarray, "trials *options"]]:
    offered = trials.offered.take(rows, axis=0)  # Several times quicker than indexing.
    arguments = {name: x[rows] for name, x in trials.inputs.items()}
    for name, parameter in trials.model.likelihood.declared.items():
        if parameter.per_option:
            absent = values[name] if parameter.absent is None else parameter.absent
            arguments[name] = np.where(offered, values[name], absent)
        elif parameter.directed and trials.towards is not None:
            arguments[name] = values[name][:, 0] * trials.towards[rows]
        else:
            arguments[name] = values[name][:, 0]
    return arguments


@programs.jit
def _sample(sampler: Callable[..., Any], key: Any, arguments: Mapping[str, Any]) -> Any:
    return sampler(key, **arguments)


def _require_outcomes(drawn: Any, *, has_choice: bool) -> None:
    shapes = jax.tree.map(np.shape, drawn)
    if shapes != (((_BATCH,), (_BATCH,)) if has_choice else (_BATCH,)):
        raise ModelError(
            f"`sample` must return {'(choice, rt)' if has_choice else 'rt'}, with one value per "
            f"trial, but for {_BATCH} trials it gave the shapes {shapes}."
        )


def with_bounds(response: "Time", frame: pd.DataFrame) -> pd.DataFrame:
    """A time between the design's bounds is hidden. With none, each is known to a screen frame."""
    bounds = response.rt_bounds or ()
    rt = frame[response.rt].to_numpy()
    if set(bounds) <= set(frame):
        lower, upper = (frame[name].to_numpy(dtype=float) for name in bounds)
    else:
        lower = np.floor(rt / _FRAME) * _FRAME
        upper = (np.floor(rt / _FRAME) + 1) * _FRAME
    has_bounds = ~(np.isnan(lower) & np.isnan(upper))
    is_hidden = has_bounds & ~((rt < lower) | (rt > upper) | np.isnan(rt))
    limits = dict(zip(bounds, np.where(is_hidden, [lower, upper], np.nan), strict=True))
    return assigned(frame, limits | {response.rt: np.where(is_hidden, np.nan, rt)})
