"""A model bound to the answers of one group of people: the hierarchy that an engine solves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.core.compiled.packing import round_up
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.data.groups import Groups, group_labels, split
from jaxbeh.data.table import Table
from jaxbeh.design.coefficients import null_space
from jaxbeh.errors import DataError, ModelError, listing
from jaxbeh.sdt import rows
from jaxbeh.sdt.model import SDT
from jaxbeh.sdt.structure import Structure, threshold_weights

_MANY_ROWS = 16


class Study(Structure):
    """Each answer is some trials of one `row` of the frame, of one stimulus, in one category."""

    def __init__(
        self, model: SDT, frame: pd.DataFrame, answers: pd.DataFrame, scale: Sequence[Any]
    ) -> None:
        self.row, self.signal, self.category, self.count = (
            answers[name].to_numpy() for name in ("row", "signal", "category", "count")
        )
        self._require_variety(model, frame)
        super().__init__(model, frame, scale)
        self.person = self.people.codes[self.row]
        self._require_estimable()
        # Answers that the model cannot tell apart are scored once.
        self.cell = split(frame, names([*model.groupings, *model.predictors])).codes
        kind = (2 * self.cell[self.row] + self.signal) * len(scale) + self.category * bool(
            self.widths
        )
        _, self._first, self._merged = np.unique(kind, return_index=True, return_inverse=True)
        self.sizes = tuple(map(len, [self._first, *(factor.levels for factor in self.factors)]))

    def _require_variety(self, model: SDT, frame: pd.DataFrame) -> None:
        people = split(frame, model.subject)
        if len(people) == 1:
            raise DataError(
                f"The data have only one person, {group_labels(people.keys)[0]!r} in "
                f"{listing(model.subject)} ({Table(frame).rows(people.codes == 0)}). The model "
                "learns from how people differ, so it needs at least two."
            )
        if self.signal.all() or not self.signal.any():
            raise DataError(
                f"There are no {'noise' if self.signal.all() else 'signal'} trials. If they were "
                "left out for a gap in a predictor, give them a value there."
            )
        if np.ptp(self.category) == 0:
            raise DataError("Every answer is the same, so there is nothing to fit.")

    def _require_estimable(self) -> None:
        """Refuse a condition with one kind of stimulus, where only a prior parts `d` from `c`."""
        d, c, sigma = (
            block.matrix.values[:, block.free][block.matrix.index[self.row, 0]]
            for block in self.blocks.values()
        )
        labels = [block.names[i] for block in self.blocks.values() for i in block.free]
        loads = np.hstack([(self.signal - 0.5)[:, None] * d, c]), sigma[self.signal]
        flat = [
            np.abs(null_space(x / np.abs(x).max(0).clip(1e-300))).sum(1) for x in loads if x.size
        ]
        tangled = [x for x, y in zip(labels, np.concatenate([[], *flat]), strict=True) if y > 1e-6]
        if tangled:
            raise ModelError(
                f"The data cannot separate {listing(tangled, quoted=False)}: some condition has "
                "only signal trials or only noise trials. Give each condition both, or take the "
                "term out."
            )

    @property
    def trials(self) -> Float[np.ndarray, " rows"]:
        return np.bincount(self.row, self.count)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        counts = np.zeros((self.sizes[0], 2))
        np.add.at(counts, (self._merged, self.category * (not self.widths)), self.count)
        order = np.arange(len(counts))
        if len(counts) > _MANY_ROWS * len(self.people):
            # A sum by person waits on itself when that person's rows are neighbours.
            order = np.random.default_rng(0).permutation(order)
        answers = np.resize(self._first, len(counts))[order]
        hierarchy = self._lay_out(answers, counts[order].T)
        if hierarchy.approximate is expand or len(self.factors) == 1:
            return hierarchy
        cell = split(self.frame, names([*self.model.subject, *self.model.predictors])).codes
        kind = 2 * cell[self.row[answers]] + self.signal[answers]
        _, first, place = np.unique(kind, return_index=True, return_inverse=True)
        coarse = self._lay_out(answers[first], np.zeros((2, len(first))))
        coarse = replace(coarse, layers=coarse.layers[:1])
        return replace(hierarchy, data=hierarchy.data._replace(coarse=coarse, place=place))

    def single_trials(self, answers: Int[np.ndarray, " rows"]) -> Hierarchy:
        """The hierarchy with a row for one trial of each of these answers."""
        return self._lay_out(answers, np.eye(2)[:, self.category[answers] * (not self.widths)])

    def _lay_out(
        self, answers: Int[np.ndarray, " rows"], counts: Float[np.ndarray, "2 rows"]
    ) -> Hierarchy:
        row, signal = self.row[answers], self.signal[answers].astype(float)
        layers = tuple(
            factor.lay_out(self.coefficients, row, size)
            for factor, size in zip(self.factors, self.sizes[1:], strict=True)
        )
        predictors = self.lay_out(row)
        if self.widths:
            below = (self.category[answers] * layers[0].levels + layers[0].level).astype(np.int32)
            widths = self.coefficients.constants(self.widths), threshold_weights(len(self.scale))
            data = rows.Ratings(predictors, signal, counts[0], below, *widths)
            return Hierarchy(rows.ratings_log_prob, expand, data, layers)
        simple = "sigma_s" not in layers[0].parameters
        data = rows.YesNo(predictors, signal, *np.ascontiguousarray(counts))
        return Hierarchy(
            rows.yes_no_log_prob, rows.guess_probit if simple else expand, data, layers
        )

    def tally(
        self, codes: Int[np.ndarray, " rows"] | None = None
    ) -> Float[np.ndarray, "n 2 categories"]:
        """Trials by person (or by `codes` of the frame's rows), stimulus and category."""
        unit = self.person if codes is None else codes[self.row]
        counts = np.zeros((unit.max() + 1, 2, len(self.scale)))
        np.add.at(counts, (unit, self.signal.astype(int), self.category), self.count)
        return counts

    @cached_property
    def log_orders(self) -> Float[np.ndarray, " people"]:
        """The logarithm of each person's binomial coefficients, where the rows are counts."""
        if self.model.stimulus:
            return np.zeros(len(self.people))
        n = np.bincount(2 * self.row + self.signal, self.count, 2 * len(self.frame))
        whole = np.bincount(self.people.codes.repeat(2), scipy.special.gammaln(n + 1))
        return whole - np.bincount(self.person, scipy.special.gammaln(self.count + 1))

    def first_guess(self) -> Float[np.ndarray, " theta"]:
        """From the pooled answers, with equal variances."""
        pooled = self.tally().sum(0) + 0.5
        below = scipy.special.ndtri(pooled.cumsum(1)[:, :-1] / pooled.sum(1, keepdims=True))
        thresholds = below.mean(0)
        values: dict[str, Any] = dict(zip(self.widths, np.diff(thresholds), strict=True))
        means = np.mean(below[0] - below[1]), np.median(thresholds), 1.0
        values |= {b.parameter.name: x for b, x in zip(self.blocks.values(), means, strict=True)}
        return self.start(values, dict.fromkeys([*self.blocks, "width"], 0.3))


def separate(
    frame: pd.DataFrame, answers: pd.DataFrame, scales: pd.DataFrame, groups: Groups
) -> list[tuple[pd.DataFrame, pd.DataFrame, list[Any]]]:
    """What makes each group's `Study`."""
    parts = []
    own_answers = Groups(groups.keys, groups.codes[answers["row"]]).members()
    own_scales = Groups(groups.keys, scales["group"].to_numpy()).members()
    for members, own, scale in zip(groups.members(), own_answers, own_scales, strict=True):
        part = answers.iloc[own]
        part = part.assign(row=np.searchsorted(members, part["row"]))
        parts.append((frame.iloc[members], part, scales["label"].iloc[scale].tolist()))
    return parts


def share_programs(studies: Sequence[Study]) -> None:
    """Pad studies of like size to one size, and a lone one to a size that others may share."""
    alike: dict[Any, list[Study]] = {}
    for study in studies:
        rows_, *levels = study.sizes
        key = len(levels), len(study.scale), max(rows_, 256).bit_length() // 2
        alike.setdefault(key, []).append(study)
    for members in alike.values():
        sizes = np.max([study.sizes for study in members], axis=0).tolist()
        for study in members:
            study.sizes = tuple(round_up(size, least=4) for size in sizes)
