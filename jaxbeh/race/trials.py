"""A race's checked trials, and their arrangement in pieces."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.packing import Packing, in_rows, pack
from jaxbeh.data.groups import Groups, split
from jaxbeh.race import contaminant, outcomes, responses
from jaxbeh.race.model import RDM, Race
from jaxbeh.race.outcomes import BOUNDED, TIMED, UNANSWERED
from jaxbeh.race.pieces import Piece

_LEAST_FOR_A_MEDIAN = 10  # In a study, someone with fewer responses takes everyone's.


class Trials:
    """Takes rows that `prepare` has checked. Strays are scaled by the median of each of `paces`."""

    def __init__(
        self, model: Race, frame: pd.DataFrame, labels: tuple[Any, ...], paces: Groups
    ) -> None:
        self.model, self.frame, self.labels, self.paces = model, frame, labels, paces
        self.accumulators = responses.accumulators(model, frame, labels)
        self.times = outcomes.times(model, frame)
        self.rt, self.kind = self.times.typical, self.times.kind
        self.won = np.where(self.times.answered, outcomes.winners(model, frame, labels), -1)

    @cached_property
    def stray_scale(self) -> Float[np.ndarray, " trials"]:
        each = pd.Series(self.rt).groupby(self.paces.codes)
        medians = each.transform("median")
        if self.model.groupings:
            medians = medians.where(each.transform("count") >= _LEAST_FOR_A_MEDIAN)
        return medians.fillna(pd.Series(self.rt).median()).to_numpy()

    @property
    def signatures(self) -> np.ndarray:
        """Equal for trials with the same outcome, as the likelihood sees it."""
        labels = np.array([*map(str, self.labels), ""], dtype=object)
        lower = np.where(self.times.answered, self.times.lower, self.times.deadline)
        seen = {
            "lower": lower.round(9),
            "upper": self.times.upper.round(9),
            "won": labels[self.won],
        }
        return pd.util.hash_pandas_object(pd.DataFrame(seen), index=False).to_numpy()  # pyright: ignore

    def order(self, trials: Int[np.ndarray, "*rows"]) -> Int[np.ndarray, "n *rows"]:
        """The accumulators of these trials, each one's winner first."""
        n = len(self.labels)
        return np.add.outer(np.arange(n), self.won[trials].clip(0)) % n

    def pack(self, groups: Groups, lengths: Sequence[int], **sizes: int) -> tuple[Packing, int]:
        """The packing, and the one of these `lengths` of row that makes least work."""
        alike = self._alike(groups) if max(lengths) > 1 else None
        # A row's parameters cost as much as two or three trials, and a silent accumulator far more.
        cost = 2.5 + 3 * bool(self.model.truncation) + 20 * (self.model.nogo is not None)
        integrated = self.model.family.two_bounds and (self.model.truncation or self.model.deadline)
        cost += 100 * bool(
            integrated or (self.model.nogo is not None and not isinstance(self.model, RDM))
        )
        if alike is None:
            rows = np.arange(len(self.rt))[:, None]
        else:
            rows = in_rows(
                alike, min(lengths, key=lambda n: (-(-alike.sizes // n) * (n + cost)).sum())
            )
        (_, length), first = rows.shape, rows[:, 0]
        sets, codes = np.unique(3 * groups.codes[first] + self.kind[first], return_inverse=True)
        packed = pack(Groups(pd.DataFrame(index=sets), codes), each=length, **sizes)
        slots = rows[packed.trials].mT
        real = (slots >= 0) & packed.real[:, None]
        slots = np.where(slots < 0, slots[:, :1], slots)
        edges = np.append(0, packed.spans[:, 1])[
            np.searchsorted(sets // 3, np.arange(len(groups) + 1))
        ]
        spans = np.column_stack([edges[:-1], edges[1:]])
        return Packing(slots.reshape(len(slots), -1), real.reshape(len(slots), -1), spans), length

    def _alike(self, groups: Groups) -> Groups:
        """Trials that can share a row."""
        model, everyone = self.model, np.arange(len(self.rt))
        design = self.accumulators.expanded(names([*model.variables, *model.groupings]))
        cell = split(design, list(design)).codes.reshape(len(everyone), -1)
        order, silent = self.order(everyone), outcomes.silent(model, self.labels)
        marks = 2 * self.accumulators.offered + (np.arange(len(order)) == silent)
        each = (4 * cell + marks)[everyone, order]
        if model.family.two_bounds:
            each = [*each, order[0], self.accumulators.towards]
        keys = pd.DataFrame(dict(enumerate([groups.codes, self.kind, self.times.deadline, *each])))
        return split(keys, list(keys))

    def pieces(self, slots: Int[np.ndarray, "pieces length rows"]) -> Piece:
        """Stacked along a first axis."""
        model, first, offered = self.model, slots[:, 0], self.accumulators.offered
        kinds, silent = tuple(np.unique(self.kind).tolist()), outcomes.silent(model, self.labels)
        low, high = model.truncation or (0.0, np.inf)
        lower, upper = np.maximum(self.times.lower, low), np.minimum(self.times.upper, high)
        deadline, scale, options = self.times.deadline, self.stray_scale, offered.sum(1)
        hidden = 0 if silent is None else offered[:, silent] / options
        last = np.where(high < deadline, high, np.inf if silent is None else deadline)
        ends = [np.full(len(last), low), last] if model.truncation else []
        ends += [deadline] * (silent is not None or UNANSWERED in kinds)
        unseen = [contaminant.survival(t, scale) * (1 - hidden) + hidden for t in ends]
        with np.errstate(divide="ignore"):
            stray = contaminant.log_prob(lower, scale, options)
            if kinds != (TIMED,):
                between = contaminant.survival(lower, scale) - contaminant.survival(upper, scale)
                others = np.where(
                    self.kind == BOUNDED, between / options, unseen[-1] if ends else 1
                )
                stray = np.where(self.kind == TIMED, stray, np.log(others))
        kept, bounds = None, model.family.two_bounds
        if model.truncation:
            kept = np.log(unseen[0] - unseen[1] + (0 if silent is None else unseen[2]))[first]
        return Piece(
            np.searchsorted(kinds, self.kind[first[:, 0]]),
            np.nan_to_num(lower, nan=1)[slots],
            np.where(np.isnan(upper), 1, upper)[slots] if BOUNDED in kinds else None,
            None if model.contaminant == 0 else stray[slots],
            kept,
            offered[first, self.order(first)].swapaxes(0, 1) if model.offered else None,
            None if silent is None else (self.order(first) == silent).argmax(0),
            np.stack([t[first] for t in ends], axis=1) if ends else None,
            1.0 * self.accumulators.upper[self.order(first)].swapaxes(0, 1) if bounds else None,
            self.accumulators.towards[first] if bounds else None,
            model.family,
            kinds,
            len(self.labels),
            model.truncation is not None,
        )
