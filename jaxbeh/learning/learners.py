"""Each learner's steps as arrays of a few lengths, and a job run over them on every core."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.core.compiled.packing import round_up
from jaxbeh.data.groups import split
from jaxbeh.inference.progress import Advance
from jaxbeh.inference.threads import in_threads
from jaxbeh.learning.likelihood import Run
from jaxbeh.learning.preparation import OBSERVED, Trials

LEAST_TIMES = 4


class Steps(NamedTuple):
    """One learner's. Times that could not show a change are left out of `run`."""

    run: Run
    length: int
    times_unused: bool

    @property
    def answered(self) -> bool:
        return bool(self.run.total.any())

    @property
    def timed(self) -> bool:
        return bool(self.run.timed.any())

    @property
    def level(self) -> float:
        """The mean of the log times."""
        return float(self.run.y.sum() / max(self.run.timed.sum(), 1))

    def padded(self, size: int | None = None) -> Run:
        """By default, to a length that depends on this learner alone, and so does the result."""
        size = size or next(
            (n for n in (25, 50, 100, 200, 400) if self.length <= n), round_up(self.length, least=1)
        )
        return Run(*(np.append(x, np.zeros(size - self.length)) for x in self.run))


def separate(steps: Trials, by: Sequence[str], *, noise_known: bool) -> list[Steps]:
    values, found = steps.values[OBSERVED].to_numpy(dtype=float), []
    for members in split(steps.labels, by).members():
        correct, total, rt, chance = values[members].T
        y = np.log(rt)
        seen = y[~np.isnan(y)]
        unused = (
            bool(len(seen)) and not noise_known and (len(seen) < LEAST_TIMES or np.ptp(seen) < 1e-9)
        )
        timed: Float[np.ndarray, " trials"] = 1.0 * (~np.isnan(y) & (not unused))
        run = Run(correct, total, scipy.special.logit(chance), np.where(timed, y, 0), timed)
        found.append(Steps(run, len(members), unused))
    return found


def each(
    jobs: Sequence[Callable[[Steps], Any]], learners: Sequence[Steps], advance: Advance
) -> list[list[Any]]:
    """Each job's results. One learner of each kind goes first, so that nothing compiles twice."""

    def run(task: tuple[int, int]) -> Any:
        found = jobs[task[0]](learners[task[1]])
        advance(1 / len(learners) / len(jobs))
        return found

    first = {(len(x.padded().y), x.timed, x.answered): i for i, x in enumerate(learners)}.values()
    done = {}
    for batch in (first, sorted(set(range(len(learners))) - set(first))):
        tasks = [(j, i) for j in range(len(jobs)) for i in batch]
        done |= zip(tasks, in_threads(run, tasks), strict=True)
    return [[done[j, i] for i in range(len(learners))] for j in range(len(jobs))]
