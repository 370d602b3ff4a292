"""The arrangement of timed trials in chunks, whose rows hold trials that share all parameters."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.packing import Packing, in_rows, pack
from jaxbeh.core.trials import Layout
from jaxbeh.data.groups import Groups, joint_codes
from jaxbeh.numerics.trees import take
from jaxbeh.responses.times.chunks import TimedChunk
from jaxbeh.responses.times.compression import Weighted, compressed, without_ties
from jaxbeh.responses.times.timing import BOUNDED, TIMED, UNANSWERED, Seconds

if TYPE_CHECKING:
    from jaxbeh.responses.times.trials import TimedTrials

_Places = Int[np.ndarray, "*places"]  # A trial for each.
_Values = Float[np.ndarray, "*places"]

# What a row costs, in trials: for its parameters, for a normaliser, and for an integral.
_ROW = 2.5
_NORMALISER = 3
_INTEGRAL = 100
_COMPRESSED_LENGTHS = (8, 16, 32)  # Of a row.
_WORTHWHILE = 0.7  # Compression must leave less than this share of the work.
_SHARED = 2**15  # Data of up to about so many trials are padded, and so share a program.


def lay_out(trials: "TimedTrials", groups: Groups) -> Layout:
    cost = _row_cost(trials)
    cells = cells_of(trials, groups)
    # Rows of one trial let more data share a program, and serve unless a row is costly.
    lengths = (1, 8, 32) if cost > _ROW else (1,)
    if trials.model.groupings:
        lengths = (1, 4, 8, 16, 32)
    length, work = _least_work(cells.sizes, lengths, cost)
    rows = in_rows(cells, length) if max(lengths) > 1 else np.arange(len(trials.frame))[:, None]
    packing = _pack(trials, groups, rows)
    slots = packing.trials.reshape(len(packing.trials), length, -1)
    layout = Layout(packing, chunks(trials, slots), trials.design_rows(slots[:, 0]))
    _, least_compressed = _least_work(cells.sizes.clip(max=1), _COMPRESSED_LENGTHS, cost)
    if least_compressed > _WORTHWHILE * work:
        return layout
    return layout._replace(compress=_Compressor(trials, groups, cells, _WORTHWHILE * work))


class _Compressor:
    """`Layout.compress`. Its layouts have chunks of one shape, so that they share a program."""

    def __init__(
        self, trials: "TimedTrials", groups: Groups, cells: Groups, most_work: float
    ) -> None:
        self._trials = trials
        self._groups = groups
        self._cells = cells
        self._most_work = most_work  # Of a layout that is worth making.

    def __call__(self, fineness: int, chosen: Bool[np.ndarray, " groups"]) -> Layout | None:
        trials = self._trials
        if self._shape is None:
            return None
        length, rows_of_chunk = self._shape
        kept = self._coarsest
        if fineness > 0:
            kept = self._compressed(take(self._exact, self._is_in(chosen, self._exact)), fineness)
        kept = take(kept, self._is_in(chosen, kept))
        packing = _pack(trials, self._groups, self._in_rows(kept, length), rows_of_chunk)
        slots = packing.trials.reshape(len(packing.trials), length, -1)
        is_timed = trials.kind[kept.trials] == TIMED
        times = trials.timing.lower.copy()
        times[kept.trials[is_timed]] = kept.times[is_timed]
        weights = np.bincount(kept.trials, kept.weights, len(times))[packing.trials] * packing.real
        rows = trials.design_rows(slots[:, 0])
        return Layout(packing, chunks(trials, slots, times), rows, weights=weights)

    @cached_property
    def _exact(self) -> Weighted:
        """A trial that was not timed has a number for its bounds in place of a time."""
        trials = self._trials
        times = trials.timing.lower.copy()
        is_untimed = trials.kind != TIMED
        bounds = np.nan_to_num(np.transpose([times, trials.timing.upper])[is_untimed])
        times[is_untimed] = np.unique(bounds, axis=0, return_inverse=True)[1].ravel()
        return without_ties(np.flatnonzero(trials.is_scored), times, self._cells.codes)

    @cached_property
    def _coarsest(self) -> Weighted:
        return self._compressed(self._exact, fineness=0)

    @cached_property
    def _shape(self) -> tuple[int, int] | None:
        """A chunk's length and rows. None, if compression would save too little."""
        sizes = np.bincount(self._cells.codes[self._coarsest.trials])
        length, work = _least_work(sizes, _COMPRESSED_LENGTHS, _row_cost(self._trials))
        if work > self._most_work:
            return None
        packing = _pack(self._trials, self._groups, self._in_rows(self._coarsest, length))
        return length, packing.trials.shape[1] // length

    def _compressed(self, exact: Weighted, fineness: int) -> Weighted:
        return compressed(exact, self._cells.codes, self._trials.kind == TIMED, fineness)

    def _is_in(self, chosen: Bool[np.ndarray, " groups"], some: Weighted) -> np.ndarray:
        return chosen[self._groups.codes[some.trials]]

    def _in_rows(self, kept: Weighted, length: int) -> Int[np.ndarray, "rows length"]:
        places = in_rows(Groups(self._cells.keys, self._cells.codes[kept.trials]), length)
        return np.where(places < 0, -1, kept.trials[places])


def _row_cost(trials: "TimedTrials") -> float:
    needs_survival = trials.is_truncated or trials.response.deadline
    is_integrated = needs_survival and trials.model.likelihood.log_survival is None
    cost = _ROW + trials.extra_row_cost + (_NORMALISER if trials.is_truncated else 0)
    return cost + (_INTEGRAL if is_integrated or trials.silent is not None else 0)


def _least_work(
    sizes: Int[np.ndarray, " cells"], lengths: Sequence[int], row_cost: float
) -> tuple[int, float]:
    """The best of these lengths of a row, and its work in trials."""
    works = [float((-(-sizes // length) * (length + row_cost)).sum()) for length in lengths]
    return lengths[int(np.argmin(works))], min(works)


def cells_of(trials: "TimedTrials", groups: Groups) -> Groups:
    """Trials that can share a row."""
    model = trials.model
    everyone = np.arange(len(trials.frame))
    design = trials.design.by_row(names([*model.variables, *model.groupings]))
    condition = joint_codes([np.zeros(len(design), bool), *(design[name] for name in design)])
    condition = condition.reshape(len(everyone), -1)
    is_silent = np.arange(trials.design.options) == trials.silent
    options = (4 * condition + 2 * trials.offered + is_silent)[everyone, trials.order(everyone)]
    marks = [groups.codes, trials.kind, trials.timing.deadline, *options, *trials.inputs.values()]
    if trials.cuts is not None:
        marks += trials.window
    marks += [x for x in (trials.winning_bound, trials.towards) if x is not None]
    codes = joint_codes(marks)
    return Groups(pd.DataFrame(index=range(codes.max() + 1)), codes)


def _pack(
    trials: "TimedTrials", groups: Groups, rows: Int[np.ndarray, "rows length"], length: int = 0
) -> Packing:
    """Each kind of trial of each group has chunks to itself. Spare places in `rows` hold -1."""
    longest = trials.longest_chunk
    sizes = {"longest": longest, "least": _SHARED // longest, "length": length}
    if trials.model.groupings:
        sizes |= {"longest": 2 * longest, "least": 1}
    first = rows[:, 0]
    sets, set_of_row = np.unique(3 * groups.codes[first] + trials.kind[first], return_inverse=True)
    packed = pack(Groups(pd.DataFrame(index=sets), set_of_row), each=rows.shape[1], **sizes)
    slots = rows[packed.trials].mT
    real = (slots >= 0) & packed.real[:, None]
    slots = np.where(slots < 0, slots[:, :1], slots)
    first_set = np.searchsorted(sets // 3, np.arange(len(groups) + 1))
    edges = np.append(0, packed.spans[:, 1])[first_set]
    spans = np.column_stack([edges[:-1], edges[1:]])
    return Packing(slots.reshape(len(slots), -1), real.reshape(len(slots), -1), spans)


def chunks(
    trials: "TimedTrials",
    slots: Int[np.ndarray, "chunks length rows"],
    times: Seconds | None = None,
) -> TimedChunk:
    """Stacked along a first axis. Any `times` take the place of `Timing.lower`."""
    response = trials.response
    first = slots[:, 0]
    kinds = trials.kinds
    low, high = trials.window
    lower = np.maximum((trials.timing.lower if times is None else times)[slots], low[slots])
    upper = np.minimum(trials.timing.upper[slots], high[slots]) if BOUNDED in kinds else None
    ends = _ends(trials, first)
    contaminant = kept = None
    if response.contaminant != 0:
        contaminant = _log_contaminant(trials, slots, lower, upper)
        kept = _log_contaminant_kept(trials, first, ends) if trials.is_truncated else None

    def of_rows(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values[first]

    offered = trials.offered[first, trials.order(first)].swapaxes(0, 1)
    return TimedChunk(
        kind=np.searchsorted(kinds, trials.kind[first[:, 0]]),
        lower=np.nan_to_num(lower, nan=1),
        upper=None if upper is None else np.where(np.isnan(upper), 1, upper),
        ends=np.stack(ends, axis=1) if ends else None,
        contaminant=contaminant,
        contaminant_kept=kept,
        inputs={name: values[first] for name, values in trials.inputs.items()},
        choice=of_rows(trials.winning_bound),
        towards=of_rows(trials.towards),
        offered=None if trials.offered.all() else offered,
        silent=of_rows(trials.silent_choice),
        likelihood=trials.model.likelihood,
        kinds=kinds,
        options=trials.design.options,
        is_truncated=trials.is_truncated,
    )


def _ends(trials: "TimedTrials", some: _Places) -> list[_Values]:
    """See `TimedChunk.ends`."""
    low, high = take(trials.window, some)
    deadline = trials.timing.deadline[some]
    has_silent = trials.silent is not None
    ends = []
    if trials.is_truncated:
        # Truncation beyond the deadline removes nothing, since slower trials are kept as censored.
        last = np.where(high < deadline, high, deadline if has_silent else np.inf)
        ends += [low, last]
    if has_silent or UNANSWERED in trials.kinds:
        ends.append(deadline)
    return ends


def _log_contaminant(
    trials: "TimedTrials", some: _Places, lower: _Values, upper: _Values | None
) -> _Values:
    """Its log probability of each trial's outcome."""
    times = trials.contaminant.take(some)
    options = trials.options_offered[some]
    kind = trials.kind[some]
    with np.errstate(divide="ignore"):
        log_prob = times.log_density(lower) - np.log(options)
        if upper is not None:
            between = (times.survival(lower) - times.survival(upper)) / options
            # Only there: compression moves a timed trial's `lower`, perhaps beyond its `upper`.
            np.log(between, out=log_prob, where=kind == BOUNDED)
        if UNANSWERED in trials.kinds:
            unseen = _contaminant_unseen(trials, some, trials.timing.deadline[some])
            log_prob = np.where(kind == UNANSWERED, np.log(unseen), log_prob)
    return log_prob


def _log_contaminant_kept(trials: "TimedTrials", some: _Places, ends: Sequence[_Values]) -> _Values:
    """Its log probability of escaping truncation."""
    unseen = [_contaminant_unseen(trials, some, end) for end in ends]
    return np.log(unseen[0] - unseen[1] + (0 if trials.silent is None else unseen[2]))


def _contaminant_unseen(trials: "TimedTrials", some: _Places, end: _Values) -> _Values:
    """Its probability that by `end` either no response has come or the silent one has."""
    waiting = trials.contaminant.take(some).survival(end)
    if trials.silent is None:
        return waiting
    p_silent = trials.offered[some, trials.silent] / trials.options_offered[some]
    return waiting * (1 - p_silent) + p_silent
