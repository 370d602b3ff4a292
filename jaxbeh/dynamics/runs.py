"""Runs laid side by side in chunks, so that compiled code steps through several at once."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.core.compiled.packing import Packing, round_up
from jaxbeh.data.groups import Groups
from jaxbeh.errors import DataError

MOST_PLACES = 20_000_000
_MOST_LANES = 8


class Lanes(NamedTuple):
    trials: Int[np.ndarray, "chunks steps lanes"]  # -1 after the end of a run.
    spans: Int[np.ndarray, "groups 2"]

    @property
    def packing(self) -> Packing:
        flat = self.trials.reshape(len(self.trials), -1)
        return Packing(flat.clip(0), flat >= 0, self.spans)


def side_by_side(runs: Groups, groups: Groups) -> Lanes:
    group_of_run = groups.codes[runs.first]
    counts = np.bincount(group_of_run)
    most_chunks = -(-counts.max() // _MOST_LANES)
    lanes = int(-(-counts.max() // most_chunks))
    ends = np.cumsum(-(-counts // lanes))
    shape = round_up(int(ends[-1]), least=4), round_up(int(runs.sizes.max()), least=8), lanes
    if np.prod(shape) > MOST_PLACES:
        raise DataError(
            f"The runs, each padded to the longest, have {np.prod(shape):,} trials, and the "
            f"limit is {MOST_PLACES:,}. Fit the long ones apart."
        )
    starts = np.append(0, ends[:-1])
    trials = np.full(shape, -1)
    nth_in_group = pd.Series(group_of_run).groupby(group_of_run).cumcount().to_numpy()
    for members, group, nth in zip(runs.members(), group_of_run, nth_in_group, strict=True):
        trials[starts[group] + nth // lanes, : len(members), nth % lanes] = members
    return Lanes(trials, np.column_stack([starts, ends]))
