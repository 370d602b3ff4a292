"""A run's observed answers and times, and its sessions, for the plot of its curves."""

import math

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from jaxbeh.data.groups import group_labels
from jaxbeh.data.people import is_named_like_a_sitting
from jaxbeh.learning.model import Learning
from jaxbeh.results.sheet import Sheet

_MOST_SHADED = 200  # Sessions.
_LEAST_IN_MEAN = 10  # Trials.
_TRIALS_IN_A_MEANS_PLACE = 5  # A mean needs as much room as so many single trials.
_INK = "0.15"


class Sessions:
    """The stretches of a run that its days, blocks or sessions make. With none, there is one."""

    def __init__(
        self, model: Learning, data: pd.DataFrame, rows: Int[np.ndarray, " steps"]
    ) -> None:
        """`rows` of the `data` are the run's steps, with -1 for a skipped one."""
        self.name = ""
        self.labels: list[str] = []
        self.starts = np.zeros(1, dtype=int)
        steps = np.flatnonzero(rows >= 0)
        named = [[name] for name in data if is_named_like_a_sitting(name)]
        for columns in filter(None, [list(model.trial[:-1]), *named]):
            labels = data[columns].iloc[rows[steps]]
            codes = labels.groupby(columns, sort=False, dropna=False, observed=True).ngroup()
            first = np.flatnonzero(np.diff(codes, prepend=-1))
            if 1 < len(first) == codes.max() + 1 <= len(steps) / 2:
                self.name = "/".join(map(str, columns))
                self.labels = group_labels(labels.iloc[first])
                self.starts = np.append(0, steps[first[1:]])
                break
        self.ends = np.append(self.starts[1:], len(rows))

    def draw(self, sheet: Sheet, ax: Axes, trials: Int[np.ndarray, " steps"], room: int) -> None:
        """Every other one is shaded. They name the axis too, if it has no `room` for each trial."""
        if not self.name:
            return
        left = trials[self.starts] - 0.5
        right = trials[self.ends - 1] + 0.5
        if len(left) <= _MOST_SHADED:
            boxes = [[(a, 0), (a, 1), (b, 1), (b, 0)] for a, b in zip(left, right, strict=True)]
            shades = PolyCollection(boxes[1::2], facecolors="0.93", linewidths=0, zorder=0)
            shades.set_transform(ax.get_xaxis_transform())
            ax.add_collection(shades, autolim=False)
        if len(trials) > room:
            sheet.name_ticks(ax.xaxis, self.labels, (left + right) / 2)
            ax.set_xlabel(self.name)

    def bins(self, trials_in_bin: int) -> Int[np.ndarray, " steps"]:
        """Of about that many steps. None runs on into the next session, unless those are short."""
        lengths = self.ends - self.starts
        if np.median(lengths) < trials_in_bin / 3:
            return np.arange(lengths.sum()) // trials_in_bin
        pieces = np.maximum(1, np.round(lengths / trials_in_bin)).astype(int)
        before = np.cumsum(pieces) - pieces
        each = zip(before, pieces, lengths, strict=True)
        return np.concatenate([first + np.arange(n) * count // n for first, count, n in each])


def mark_responses(
    panels: dict[str, Axes],
    model: Learning,
    trials: Int[np.ndarray, " steps"],
    curves: pd.DataFrame,
    sessions: Sessions,
    room: int,
) -> bool:
    """Each trial, if there is `room` for so many, and otherwise means. Returns whether means."""
    is_seen = ((curves["n_answered"] > 0) | curves["observed_rt"].notna()).to_numpy()
    span = np.ptp(np.flatnonzero(is_seen)) + 1 if is_seen.any() else 0
    are_means = bool(is_seen.sum() > room)
    bins = np.arange(len(trials))
    if are_means:
        bins = sessions.bins(max(_LEAST_IN_MEAN, math.ceil(span * _TRIALS_IN_A_MEANS_PLACE / room)))

    def means(values: pd.Series, weights: pd.Series) -> Float[np.ndarray, "2 bins"]:
        """Of the trials' numbers and of the values."""
        weight = weights.to_numpy(dtype=float)
        total = np.bincount(bins, weight)
        sums = [np.bincount(bins, weight * x) for x in (trials, values.fillna(0).to_numpy(float))]
        return np.array(sums)[:, total > 0] / total[total > 0]

    if model.correct:
        answered = curves["n_answered"]
        x, shares = means(curves["n_correct"] / answered.where(answered > 0), answered)
        marker, size = ("o", 3) if model.count or are_means else ("|", 6)
        panels["accuracy"].plot(x, shares, marker, markersize=size, color=_INK, zorder=3)
    if model.rt:
        rt = curves["observed_rt"].astype(float)
        x, log_rt = means(pd.Series(np.log(rt.where(rt > 0))), rt > 0)
        marker = "o" if are_means else "."
        panels["rt"].plot(x, np.exp(log_rt), marker, markersize=3, color=_INK, zorder=3)
    return are_means
