"""The arrangement of timed trials in chunks, whose rows hold trials that share all parameters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.packing import Packing, in_rows, pack
from jaxbeh.core.trials import Layout
from jaxbeh.data.groups import Groups, split
from jaxbeh.responses.times.chunks import TimedChunk
from jaxbeh.responses.times.timing import BOUNDED, TIMED, UNANSWERED, Seconds

if TYPE_CHECKING:
    from jaxbeh.responses.times.trials import TimedTrials

# What a row costs, in trials: for its parameters, for a normaliser, and for an integral.
_ROW = 2.5
_NORMALISER = 3
_INTEGRAL = 100
_SHARED = 2**15  # Data of up to about so many trials are padded, and so share a program.


def lay_out(trials: "TimedTrials", groups: Groups) -> Layout:
    cost = _row_cost(trials)
    if trials.model.groupings:
        rows = _rows(trials, groups, (1, 4, 8, 16, 32), cost)
        packing = _pack(trials, groups, rows, longest=2 * trials.longest_chunk, least=1)
    else:
        # Rows of one trial let more data share a program, and serve unless a row is costly.
        rows = _rows(trials, groups, (1, 8, 32) if cost > _ROW else (1,), cost)
        longest = trials.longest_chunk
        packing = _pack(trials, groups, rows, longest=longest, least=_SHARED // longest)
    slots = packing.trials.reshape(len(packing.trials), rows.shape[1], -1)
    return Layout(packing, chunks(trials, slots), trials.design_rows(slots[:, 0]))


def _row_cost(trials: "TimedTrials") -> float:
    needs_survival = trials.is_truncated or trials.response.deadline
    is_integrated = needs_survival and trials.model.likelihood.log_survival is None
    cost = _ROW + trials.extra_row_cost + (_NORMALISER if trials.is_truncated else 0)
    return cost + (_INTEGRAL if is_integrated or trials.silent is not None else 0)


def _rows(
    trials: "TimedTrials", groups: Groups, lengths: Sequence[int], cost: float
) -> Int[np.ndarray, "rows length"]:
    """With the one of these `lengths` that makes least work. Spare places hold -1."""
    if max(lengths) == 1:
        return np.arange(len(trials.frame))[:, None]
    cells = _cells(trials, groups)
    length = min(lengths, key=lambda n: (-(-cells.sizes // n) * (n + cost)).sum())
    return in_rows(cells, length)


def _cells(trials: "TimedTrials", groups: Groups) -> Groups:
    """Trials that can share a row."""
    model = trials.model
    everyone = np.arange(len(trials.frame))
    design = trials.design.by_row(names([*model.variables, *model.groupings]))
    condition = split(design, list(design)).codes.reshape(len(everyone), -1)
    is_silent = np.arange(trials.design.options) == trials.silent
    options = (4 * condition + 2 * trials.offered + is_silent)[everyone, trials.order(everyone)]
    marks = [groups.codes, trials.kind, trials.timing.deadline, *options, *trials.inputs.values()]
    if trials.cuts is not None:
        marks += trials.window
    marks += [x for x in (trials.winning_bound, trials.towards) if x is not None]
    keys = pd.DataFrame(dict(enumerate(marks)))
    return split(keys, list(keys))


def _pack(
    trials: "TimedTrials", groups: Groups, rows: Int[np.ndarray, "rows length"], **sizes: int
) -> Packing:
    """Each kind of trial of each group has chunks to itself."""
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


def chunks(trials: "TimedTrials", slots: Int[np.ndarray, "chunks length rows"]) -> TimedChunk:
    """Stacked along a first axis."""
    response = trials.response
    first = slots[:, 0]
    kinds = tuple(np.unique(trials.kind).tolist())
    low, high = trials.window
    lower = np.maximum(trials.timing.lower, low)
    upper = np.minimum(trials.timing.upper, high)
    ends = _ends(trials, low, high)
    contaminant = kept = None
    if response.contaminant != 0:
        contaminant, kept = _contaminant(trials, lower, upper, ends)

    def of_rows(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values[first]

    offered = trials.offered[first, trials.order(first)].swapaxes(0, 1)
    return TimedChunk(
        kind=np.searchsorted(kinds, trials.kind[first[:, 0]]),
        lower=np.nan_to_num(lower, nan=1)[slots],
        upper=np.where(np.isnan(upper), 1, upper)[slots] if BOUNDED in kinds else None,
        ends=np.stack([end[first] for end in ends], axis=1) if ends else None,
        contaminant=None if contaminant is None else contaminant[slots],
        contaminant_kept=of_rows(kept),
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


def _ends(trials: "TimedTrials", low: Seconds, high: Seconds) -> list[Seconds]:
    """See `TimedChunk.ends`."""
    deadline = trials.timing.deadline
    has_silent = trials.silent is not None
    ends = []
    if trials.is_truncated:
        # Truncation beyond the deadline removes nothing, since slower trials are kept as censored.
        last = np.where(high < deadline, high, deadline if has_silent else np.inf)
        ends += [low, last]
    if has_silent or (trials.kind == UNANSWERED).any():
        ends.append(deadline)
    return ends


def _contaminant(
    trials: "TimedTrials", lower: Seconds, upper: Seconds, ends: Sequence[Seconds]
) -> tuple[Float[np.ndarray, " trials"], Float[np.ndarray, " trials"] | None]:
    """Its log probability of each trial's outcome, and of escaping any truncation."""
    times = trials.contaminant
    options = trials.offered.sum(1)
    p_silent = 0 if trials.silent is None else trials.offered[:, trials.silent] / options
    unseen = [times.survival(end) * (1 - p_silent) + p_silent for end in ends]
    with np.errstate(divide="ignore"):
        log_prob = times.log_density(lower) - np.log(options)
        if (trials.kind != TIMED).any():
            between = (times.survival(lower) - times.survival(upper)) / options
            untimed = np.where(trials.kind == BOUNDED, between, unseen[-1] if ends else 1)
            log_prob = np.where(trials.kind == TIMED, log_prob, np.log(untimed))
    if not trials.is_truncated:
        return log_prob, None
    return log_prob, np.log(unseen[0] - unseen[1] + (0 if trials.silent is None else unseen[2]))
