"""Trials drawn from a race, for a design and given parameters or from a fit."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.columns import assigned
from jaxbeh.data.labels import levels
from jaxbeh.data.reading import Source
from jaxbeh.design.values import cell_values, read_design, with_repeats
from jaxbeh.errors import DataError, ModelError, listing
from jaxbeh.numerics import precision
from jaxbeh.race import contaminant, outcomes, responses
from jaxbeh.race.families import Family
from jaxbeh.race.model import Race
from jaxbeh.race.pieces import NEVER
from jaxbeh.race.trials import Trials

Values = Mapping[str, Float[np.ndarray, "trials #n"]]

_PIECE = 2**14  # Trials drawn at a time, so that one compiled sampler serves any number.
_MOST_ROUNDS = 200
_FRAME = 1 / 60


@partial(jax.jit, static_argnums=0)
def _sample(family: Family, key: Any, race: Any, ndt: Any) -> Any:
    return family.sample(key, race, ndt)


def draw(
    race: responses.Accumulators,
    rows: Int[np.ndarray, " trials"],
    values: Values,
    stray_scale: Float[np.ndarray, " trials"] | None,
    generator: np.random.Generator,
    *,
    insist: bool = True,
) -> tuple[Int[np.ndarray, " trials"], Float[np.ndarray, " trials"]]:
    """`(choice, rt)` on these `rows` of the design: -1 and NaN where no response is seen.

    Trials that truncation would remove are drawn again. If that goes on failing they too have no
    response, or with `insist` it is an error. Without `stray_scale`, strays are scaled by the
    median of the race's responses.
    """
    model, offered = race.model, race.offered[rows]
    deadline = outcomes.deadlines(model, race.frame)[rows]
    silent = outcomes.silent(model, race.labels)
    (low, high), left = model.truncation or (0, np.inf), np.arange(len(rows))
    choice, rt = np.full(len(rows), -1), np.full(len(rows), np.nan)
    for again in range(_MOST_ROUNDS):
        # As the trials left grow few, each gets several tries at once.
        tries = left.repeat(max(1, _PIECE // len(left)) if again else 1)
        own = {name: x[tries] for name, x in values.items()} if again else values
        won, time = _race(race, rows[tries], own, generator)
        if stray_scale is None:
            seen = time[(won != silent) & (time < deadline) & (time > low) & (time < high)]
            stray_scale = np.full(len(rows), np.median(seen if len(seen) else time))
        stray = generator.random(len(tries)) < own["contaminant"][:, 0]
        some = tries[stray]
        won[stray], time[stray] = contaminant.sample(generator, stray_scale[some], offered[some])
        none = (won == silent) | (time >= deadline[tries])
        stays = (silent is not None) | (high >= deadline[tries])
        kept = np.where(none, stays, (time >= low) & (time <= high))
        won[none], time[none] = -1, np.nan
        choice[tries[kept]], rt[tries[kept]] = won[kept], time[kept]
        left = left[~kept.reshape(len(left), -1).any(1)]
        if not len(left):
            break
    if len(left) and insist:
        raise ModelError(f"These parameters give hardly any response from {low:g} to {high:g} s.")
    return choice, rt


def _race(
    race: responses.Accumulators,
    rows: Int[np.ndarray, " trials"],
    values: Values,
    generator: np.random.Generator,
) -> tuple[Int[np.ndarray, " trials"], Float[np.ndarray, " trials"]]:
    trials, offered, family = len(rows), race.offered[rows], race.model.family
    choice, rt, absent = np.empty(trials, dtype=int), np.empty(trials), {"v": 0, "k": NEVER}
    each = [np.where(offered, values[name], absent.get(name, 1)) for name in family.parameters]
    if family.two_bounds:
        each = [1.0 * (offered & race.upper), each[0] * race.towards[rows, None], *each[1:]]
    with precision.scope():
        for start in range(0, trials, _PIECE):
            some = np.minimum(start + np.arange(_PIECE), trials - 1)
            key = jax.random.wrap_key_data(
                jnp.asarray(generator.integers(2**32, size=2, dtype=np.uint32)), impl="threefry2x32"
            )
            drawn = jax.device_get(
                _sample(family, key, [x[some] for x in each], values["ndt"][some, 0])
            )
            for whole, piece in zip((choice, rt), drawn, strict=True):
                whole[start : start + _PIECE] = piece[: trials - start]
    return choice, rt


def _with_responses(
    model: Race,
    frame: pd.DataFrame,
    labels: tuple[Any, ...],
    choice: Int[np.ndarray, " trials"],
    rt: Float[np.ndarray, " trials"],
) -> pd.DataFrame:
    """`frame` with the drawn responses under the model's column names. Accuracy is 1 or 0."""
    options = pd.Series([1, 0] if model.correct else labels)
    if (choice < 0).any() and pd.api.types.is_numeric_dtype(options):
        options = options.convert_dtypes()  # A gap would make 1 into 1.0.
    frame = frame.copy()
    frame[model.response], frame[model.rt] = options.array.take(choice, allow_fill=True), rt
    return frame


def repeated(
    trials: Trials,
    by: Sequence[str],
    rows: Int[np.ndarray, " rows"],
    choice: Int[np.ndarray, " trials"],
    rt: Float[np.ndarray, " trials"],
) -> pd.DataFrame:
    """The design of some `rows`, as often as there are drawn responses for it."""
    repeats, design = len(rt) // len(rows), trials.frame[list(names([*by, *trials.model.design]))]
    table = _with_responses(
        trials.model, design.iloc[np.tile(rows, repeats)], trials.labels, choice, rt
    )
    return with_repeats(table, repeats)


def _censored(model: Race, frame: pd.DataFrame, bounds: Sequence[str]) -> pd.DataFrame:
    """A time between the design's bounds is hidden. With none, each is known to a screen frame."""
    rt = frame[model.rt].to_numpy()
    if set(bounds) <= set(frame):
        lower, upper = (frame[name].to_numpy(dtype=float) for name in bounds)
    else:
        lower, upper = np.floor(rt / _FRAME) * _FRAME, (np.floor(rt / _FRAME) + 1) * _FRAME
    hidden = ~((rt < lower) | (rt > upper) | np.isnan(rt) | (np.isnan(lower) & np.isnan(upper)))
    limits = dict(zip(bounds, np.where(hidden, [lower, upper], np.nan), strict=True))
    return assigned(frame, limits | {model.rt: np.where(hidden, np.nan, rt)})


def simulate(
    model: Race, parameters: Mapping[str, Any], design: Source | int, seed: int
) -> pd.DataFrame:
    """See `jb.simulate`."""
    labelled = [*model.grouping_columns, *names(model.stimulus)]
    table = read_design(design, model.formulas, model.predictors, labelled, model.design)
    responses.require_own_names(model, table.frame)
    labels = _labels(model, table.frame, parameters)
    if model.stimulus:
        responses.check_stimuli(model.stimulus, table, labels)
    table, gaps = responses.check_options(model, table, labels)
    if gaps.any():
        raise DataError(f"The design lacks a value for an option on offer in {table.rows(gaps)}.")
    race, generator = (
        responses.accumulators(model, table.frame, labels),
        np.random.default_rng(seed),
    )
    stated = any(str(name).startswith("contaminant") for name in (*parameters, *model.fixed))
    given = {**({} if stated else {"contaminant": 0.0}), **parameters}
    if model.groupings:
        from jaxbeh.race.study import Structure  # Here, since NumPyro is slow to import.

        structure = Structure(model, race)
        theta = structure.stated(given)
        values = structure.per_trial(theta, structure.new_effects(theta, generator))
    else:
        parts = responses.matrices(race)
        per_cell = cell_values(parts, given, model.fixed)
        values = {p.name: per_cell[p.name][matrix.index] for p, matrix in parts}
    if "A" in values and (values["A"] + values["k"] < 1e-300).any():
        raise ModelError("With A and k both 0 there is no distance to race.")
    for name, declared in model.declared.items():
        if not (declared.vanishes or values[name].all()):
            raise ModelError(f"{name} must be above 0.")
    drawn = draw(race, np.arange(len(table.frame)), values, None, generator)
    frame = _with_responses(model, table.frame, labels, *drawn)
    return _censored(model, frame, model.rt_bounds) if model.rt_bounds else frame


def _labels(model: Race, frame: pd.DataFrame, parameters: Mapping[str, Any]) -> tuple[Any, ...]:
    if model.correct:
        return responses.ACCURACY
    if model.choices:
        return model.choices
    drifts, labels = parameters.get("v", 0), []
    if model.stimulus:
        labels = levels(frame[model.stimulus])
    elif model.formulas[0].variables == model.own_variables[:1] and pd.api.types.is_list_like(
        drifts
    ):
        labels = list(drifts) if isinstance(drifts, Mapping) else list(range(len(drifts)))
    elif model.family.two_bounds and model.nogo is None:
        labels = [0, 1]
    if model.nogo is not None and outcomes.silent(model, labels) == -1:
        labels = [*(labels or ["go"]), model.nogo]
    if len(labels) < 2:
        found = f", and the design shows only {listing(labels)}" if labels else ""
        raise ModelError(f"A race needs two or more responses{found}. List them with `choices`.")
    return tuple(labels)
