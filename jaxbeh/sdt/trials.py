"""Rows of answers: how they are laid out for compiled code, and how new ones are drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Array, Bool, Float, Int, UInt64

from jaxbeh.arguments import names
from jaxbeh.columns import assigned, beside
from jaxbeh.core.compiled.packing import pack
from jaxbeh.core.model import Model
from jaxbeh.core.response import Stored
from jaxbeh.core.trials import Chunk, Layout, Scores, Starts, Trials, Values, signatures_of
from jaxbeh.data.groups import Groups, group_labels, split
from jaxbeh.data.labels import rows_among
from jaxbeh.data.table import Table
from jaxbeh.design.rows import Design
from jaxbeh.errors import DataError, ModelError, listing
from jaxbeh.numerics.normal import log_between
from jaxbeh.sdt import coding, tallying
from jaxbeh.sdt.columns import AnswerColumns, rated_answers
from jaxbeh.sdt.likelihood import FAR, threshold_weights
from jaxbeh.sdt.starts import starting_values

Scale = tuple[Any, ...]  # The labels of the answers, from surest noise to surest signal.

# A row of the four counts has a slot for each: no and yes to noise, and then to a signal.
_SLOT_IS_SIGNAL = np.array([False, False, True, True])
_SLOT_CATEGORY = np.array([0, 1, 0, 1])
_LEAST_GREATEST_Z = 1.5  # A rate of 93% is plausible, however few the trials.


def width_names(scale: Scale) -> tuple[str, ...]:
    """Each rating between the two ends has a width on the evidence axis."""
    return tuple(f"width[{label}]" for label in scale[1:-1])


class Answers(NamedTuple):
    """Each is some trials of one row, with one stimulus and one answer."""

    row: Int[np.ndarray, " answers"]
    signal: Bool[np.ndarray, " answers"]
    category: Int[np.ndarray, " answers"]
    trials: Int[np.ndarray, " answers"]


class AnswerChunk(Chunk):
    signal: Bool[Any, "slots rows"]
    category: Int[Any, "slots rows"]
    count: Float[Any, "slots rows"]
    log_orders: Float[Any, " rows"]
    widths: tuple[str, ...] = eqx.field(static=True)

    def scores(self, parameters: Mapping[str, Float[Array, "1 #rows"]]) -> Scores:
        mean = (self.signal - 0.5) * parameters["d"] - parameters["c"]
        sd = jnp.where(self.signal, parameters["sigma_s"], 1)
        top = len(self.widths) + 1
        lower = jnp.where(self.category == 0, -FAR, 0.0)
        upper = jnp.where(self.category == top, FAR, 0.0)
        weights = jnp.pad(threshold_weights(top + 1), ((1, 1), (0, 0)))
        for i, name in enumerate(self.widths):
            lower += weights[self.category, i] * parameters[name]
            upper += weights[self.category + 1, i] * parameters[name]
        log_prob = log_between((lower - mean) / sd, (upper - mean) / sd)
        return Scores((self.count * log_prob).sum(0, keepdims=True) + self.log_orders)


@dataclass(frozen=True, eq=False)
class AnswerTrials(Trials):
    """A row has one slot for its answer, or four if it holds the four counts.

    In a design to simulate, only the counts of each stimulus mean anything.
    """

    model: Model
    form: AnswerColumns
    frame: pd.DataFrame
    by: Sequence[str]
    signal: Bool[np.ndarray, "rows slots"]
    category: Int[np.ndarray, "rows slots"]
    count: Int[np.ndarray, "rows slots"]
    scales: Sequence[Scale]
    scale_of_row: Int[np.ndarray, " rows"]
    is_observed: bool = True
    is_correlated: bool = False  # Whether a simulation gives d and c a correlation.

    @classmethod
    def observed(cls, model: Model, form: AnswerColumns, stored: Stored, by: Sequence[str]) -> Self:
        """From the tables that `tallying` describes."""
        frame = stored["data"]
        answers = stored["answers"]
        row, signal, category, count = (
            answers[name].to_numpy() for name in ("row", "signal", "category", "count")
        )
        if form.stimulus:
            slots = signal[:, None], category[:, None], count[:, None]
        else:
            counts = np.zeros((len(frame), 4), int)
            counts[row, 2 * signal + category] = count
            slots = _four_slots(counts)
        of_groups = [_stored_scale(form, rows) for _, rows in stored["scales"].groupby("group")]
        scales = list(dict.fromkeys(of_groups))
        scale_of_group = np.array([scales.index(scale) for scale in of_groups])
        return cls(model, form, frame, by, *slots, scales, scale_of_group[split(frame, by).codes])

    @classmethod
    def planned(cls, model: Model, form: AnswerColumns, design: Table, is_correlated: bool) -> Self:
        frame = design.frame
        zeros = np.zeros(len(frame), int)
        if form.stimulus:
            count = frame[form.trials].to_numpy() if form.trials else zeros + 1
            slots = coding.is_signal(form, design)[:, None], zeros[:, None], count[:, None]
        else:
            slots = _unanswered_slots(frame)
        return cls(
            model, form, frame, (), *slots, [_planned_scale(form)], zeros, False, is_correlated
        )

    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        return replace(
            self,
            frame=self.frame.iloc[rows],
            signal=self.signal[rows],
            category=self.category[rows],
            count=self.count[rows],
            scale_of_row=self.scale_of_row[rows],
        )

    def usable_like(self, table: Table, *, is_observed: bool) -> Table:
        return table if is_observed else tallying.with_planned_counts(self.form, table)

    def like(self, table: Table, *, is_observed: bool) -> Self:
        frame = table.frame
        form = self.form
        zeros = np.zeros((len(frame), 1), int)
        if form.stimulus:
            signal = self.signal[self._same_as(table, [form.stimulus])]
            category = self.category[self._same_as(table, form.answers)] if is_observed else zeros
            count = frame[[form.trials]].to_numpy(int) if form.trials else zeros + 1
        elif is_observed:
            signal, category, count = _four_slots(tallying.four_counts(table))
        else:
            signal, category, count = _unanswered_slots(frame)
        return replace(
            self,
            frame=frame,
            signal=signal,
            category=category,
            count=count,
            scale_of_row=zeros[:, 0] + self.scale_of_row[0],
            is_observed=is_observed,
        )

    def _same_as(self, table: Table, columns: Sequence[str]) -> Int[np.ndarray, " rows"]:
        """For each row, one of these trials that has the same labels."""
        known = split(self.frame, columns)
        place = rows_among(table.frame, known.keys)
        if (place < 0).any():
            raise DataError(
                f"The fit had only {listing(group_labels(known.keys))} in {listing(columns)}, so "
                f"it cannot read {table.rows(place < 0)}."
            )
        return known.first[place]

    @cached_property
    def design(self) -> Design:  # pyright: ignore[reportIncompatibleVariableOverride]
        return Design(self.frame)

    @property
    def scale(self) -> Scale:
        """The trials of one problem all have the same."""
        return self.scales[int(self.scale_of_row[0])]

    @property
    def widths(self) -> tuple[str, ...]:
        return width_names(self.scale)

    @cached_property
    def answers(self) -> Answers:
        filled = np.nonzero(self.count)
        return Answers(filled[0], self.signal[filled], self.category[filled], self.count[filled])

    @cached_property
    def cells(self) -> Groups:
        """Rows that share all their parameters."""
        model = self.model
        return split(self.frame, names([*self.by, *model.groupings, *model.predictors]))

    @cached_property
    def log_orders(self) -> Float[np.ndarray, " rows"]:
        """The logarithm of each row's binomial coefficients, if it holds the four counts."""
        if self.form.stimulus:
            return np.zeros(len(self.frame))
        totals = self.count.reshape(-1, 2, 2).sum(2)
        return scipy.special.gammaln(totals + 1).sum(1) - scipy.special.gammaln(self.count + 1).sum(
            1
        )

    def tally(self, groups: Groups) -> Float[np.ndarray, "groups 2 categories"]:
        """The trials by group, stimulus (noise, signal) and answer."""
        row, signal, category, trials = self.answers
        counts = np.zeros((len(groups), 2, len(self.scale)))
        np.add.at(counts, (groups.codes[row], signal.astype(int), category), trials)
        return counts

    @property
    def signatures(self) -> UInt64[np.ndarray, " answers"]:
        """Of the `answers`, which are the observations here, and not of the rows."""
        _, signal, category, trials = self.answers
        are_totals = not self.form.stimulus
        outcomes = {"signal": signal, "category": category, "count": trials, "totals": are_totals}
        return signatures_of(outcomes)

    def lay_out(self, groups: Groups) -> Layout:
        packing = pack(groups)
        signal, category, count = (
            x[packing.trials].swapaxes(1, 2) for x in (self.signal, self.category, self.count)
        )
        log_orders = self.log_orders[packing.trials]
        chunks = AnswerChunk(signal, category, count.astype(float), log_orders, self.widths)
        return Layout(packing, chunks, packing.trials[:, None])

    def starts(self, members: Sequence[Int[np.ndarray, " some"]]) -> Starts:
        codes = np.empty(len(self.frame), int)
        for i, rows in enumerate(members):
            codes[rows] = i
        values = starting_values(self.tally(Groups(pd.DataFrame(index=range(len(members))), codes)))
        widths = dict(zip(self.widths, values.pop("widths").T, strict=True))
        return {name: x[:, None] for name, x in (values | widths).items()}

    def usual_sizes(self, groups: Groups) -> dict[str, Float[np.ndarray, "groups 2"]]:
        """For noise and signals, the z of the most extreme rate that is not yet 0 or 1."""
        trials = self.tally(groups).sum(2).clip(2)
        greatest_z = np.maximum(-scipy.special.ndtri(1 / trials), _LEAST_GREATEST_Z)
        return {"greatest_z": greatest_z}

    def weak_prior_strength(self, groups: Groups) -> Float[np.ndarray, " groups"]:
        """It need not fade, since its limits widen with the number of trials."""
        return np.ones(len(groups))

    def draw(
        self,
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        """A row with a count becomes a row for each answer. A design gains its true values."""
        frame = self.frame
        if self.is_observed:
            frame = frame[[*self.cells.by, *self.form.outcomes]]
        if self.form.stimulus:
            places, outcomes = self._draw_answers(rows, values, generator)
        else:
            places, outcomes = np.arange(len(rows)), self._draw_totals(rows, values, generator)
        table = assigned(frame.iloc[rows[places]], outcomes)
        if self.is_observed:
            return table
        return beside(table, {f"true_{name}": values[name][places, 0] for name in ("d", "c")})

    def _draw_totals(
        self, rows: Int[np.ndarray, " trials"], values: Values, generator: np.random.Generator
    ) -> dict[str, Int[np.ndarray, " trials"]]:
        outcomes = {}
        for yes, total, is_signal in ("hits", "n_signal", True), ("false_alarms", "n_noise", False):
            p_yes = probabilities(values, (), np.full(len(rows), is_signal))[:, 1]
            outcomes[yes] = generator.binomial(self.frame[total].to_numpy(dtype=int)[rows], p_yes)
        return outcomes

    def _draw_answers(
        self, rows: Int[np.ndarray, " trials"], values: Values, generator: np.random.Generator
    ) -> tuple[Int[np.ndarray, " drawn"], dict[str, Any]]:
        """The new rows' places among `rows`, and their columns."""
        trials = self._trials_to_draw[rows]
        is_drawn = (trials > 0) | (not self.is_observed)
        parts = []
        first_label = 0
        for i, scale in enumerate(self.scales):
            places = np.flatnonzero(is_drawn & (self.scale_of_row[rows] == i))
            if len(places):
                chosen = {name: x[places] for name, x in values.items()}
                shares = probabilities(chosen, width_names(scale), self.signal[rows[places], 0])
                counts = generator.multinomial(trials[places], shares).ravel()
                shown = np.arange(len(counts)) if self.form.trials else np.flatnonzero(counts)
                place, category = np.divmod(shown, len(scale))
                parts.append((places[place], first_label + category, counts[shown]))
            first_label += len(scale)
        places, label, counts = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(places, kind="stable") if len(parts) > 1 else np.s_[:]
        every = [label for scale in self.scales for label in scale]
        outcomes: dict[str, Any] = {
            name: pd.Series(labels).array.take(label[order])
            for name, labels in _in_columns(self.form, every).items()
        }
        if self.form.trials:
            outcomes[self.form.trials] = counts[order]
        return places[order], outcomes

    @cached_property
    def _trials_to_draw(self) -> Int[np.ndarray, " rows"]:
        """Of counted rows that differ only in the answer, the first stands for them all."""
        count = self.count[:, 0]
        if not (self.is_observed and self.form.trials):
            return count
        alike = split(self.frame, [*self.cells.by, self.form.stimulus])
        merged = np.zeros(len(count), int)
        merged[alike.first] = np.bincount(alike.codes, count)
        return merged


def probabilities(
    values: Values, widths: Sequence[str], signal: Bool[np.ndarray, " trials"]
) -> Float[np.ndarray, "trials categories"]:
    """Of each answer."""
    thresholds = values["c"]
    if widths:
        weights = threshold_weights(len(widths) + 2)
        thresholds = thresholds + np.hstack([values[name] for name in widths]) @ weights.T
    mean = (signal[:, None] - 0.5) * values["d"]
    sd = np.where(signal[:, None], values["sigma_s"], 1)
    below = scipy.special.ndtr((thresholds - mean) / sd)
    # Rounding may leave the thresholds of an unused rating a little out of order.
    return np.hstack([below[:, :1], np.diff(below).clip(0), 1 - below[:, -1:]])


def _four_slots(
    counts: Int[np.ndarray, "rows 4"],
) -> tuple[Bool[np.ndarray, "rows 4"], Int[np.ndarray, "rows 4"], Int[np.ndarray, "rows 4"]]:
    each_row = len(counts), 1
    return np.tile(_SLOT_IS_SIGNAL, each_row), np.tile(_SLOT_CATEGORY, each_row), counts


def _unanswered_slots(
    design: pd.DataFrame,
) -> tuple[Bool[np.ndarray, "rows 4"], Int[np.ndarray, "rows 4"], Int[np.ndarray, "rows 4"]]:
    zeros = np.zeros(len(design), int)
    return _four_slots(np.column_stack([design["n_noise"], zeros, design["n_signal"], zeros]))


def _stored_scale(form: AnswerColumns, rows: pd.DataFrame) -> Scale:
    if not form.confidence:
        return tuple(rows["label"])
    no, *_, yes = rows["response"]
    return rated_answers(no, yes, rows["confidence"].tolist()[len(rows) // 2 :])


def _in_columns(form: AnswerColumns, labels: Sequence[Any]) -> dict[str, Sequence[Any]]:
    """What each column of answers holds for each of these labels of a scale."""
    if not form.confidence:
        return {form.answers[0]: labels}
    return {
        str(form.response): [label.response for label in labels],
        form.confidence: [label.confidence for label in labels],
    }


def _planned_scale(form: AnswerColumns) -> Scale:
    if form.rated and not form.ratings:
        example = [1, 2, 3] if form.confidence else [1, 2, 3, 4, 5, 6]
        raise ModelError(f"To simulate ratings, list the scale, as in ratings={example}.")
    if form.yes and len(form.yes) > 1:
        raise ModelError("To simulate answers, give `yes` one label or none.")
    no_and_yes = (f"not {form.yes[0]}", form.yes[0]) if form.yes else (0, 1)
    if form.confidence and form.ratings:
        return rated_answers(*no_and_yes, form.ratings)
    return form.ratings or no_and_yes
