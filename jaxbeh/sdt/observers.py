"""Signal detection for single observers, each of whom is a `by` group."""

from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.trials import Obstacles
from jaxbeh.data.groups import Groups, split
from jaxbeh.design.matrix import is_factor
from jaxbeh.sdt.problem import DetectionProblem

_MOST_VALUES = 12  # A numeric predictor with more makes no conditions.


class ObserverProblem(DetectionProblem):
    def obstacles(self) -> Obstacles:
        lacks_a_stimulus = ~self._separates_d_from_c
        has_one_answer = (self.counts.sum(1) > 0).sum(1) == 1
        is_left_to_start = ~self.shows_sigma_s & (not self._has_prior_on_sigma_s)
        return {
            "some condition has only signal trials or only noise trials": lacks_a_stimulus,
            "every answer is the same": has_one_answer & ~lacks_a_stimulus,
            (
                "two kinds of answer cannot show sigma_s, with no conditions that change c and "
                "not d. Give variance='equal'"
            ): is_left_to_start & ~has_one_answer & ~lacks_a_stimulus,
        }

    @property
    def _has_prior_on_sigma_s(self) -> bool:
        return any(name.startswith("sigma_s") for name in self.model.priors)

    @cached_property
    def answers_of_groups(self) -> list[Int[np.ndarray, " some"]]:
        return Groups(self.groups.keys, self.groups.codes[self.trials.answers.row]).members()

    @cached_property
    def _separates_d_from_c(self) -> Bool[np.ndarray, " groups"]:
        verdicts = []
        for answers in self.answers_of_groups:
            signal = self.trials.answers.signal[answers]
            d, c, sigma_s = (x[answers] for x in self.designs.values())
            are_apart = _rank((signal - 0.5)[:, None] * d, c) == _rank(d) + _rank(c)
            verdicts.append(are_apart and _rank(sigma_s[signal]) == _rank(sigma_s))
        return np.array(verdicts)

    @cached_property
    def shows_sigma_s(self) -> Bool[np.ndarray, " groups"]:
        """Whether it is fixed, or the ROC has several points: ratings, or criteria at one `d`."""
        d, c, sigma_s = self.designs.values()
        block = self.structure.blocks["c"]
        any_coefficients = np.random.default_rng(0).normal(size=c.shape[1])
        held = (block.matrix.values @ block.held)[block.matrix.index[self.trials.answers.row, 0]]
        criteria = c @ any_coefficients + held + 1
        verdicts = []
        for answers in self.answers_of_groups:
            has_ratings = len(np.unique(self.trials.answers.category[answers])) > 2
            # A change in sigma_s must do something that no change in d can undo.
            together = _rank(d[answers], criteria[answers, None] * sigma_s[answers])
            verdicts.append(has_ratings or together == _rank(d[answers]) + _rank(sigma_s[answers]))
        return np.array(verdicts)

    @cached_property
    def conditions(self) -> Groups:
        """Each observer's rows, by those predictors whose values are few enough to list."""
        frame = self.trials.frame
        few = [
            name
            for name in self.model.predictors
            if is_factor(frame[name], False) or frame[name].nunique() <= _MOST_VALUES
        ]
        return split(frame, names([*self.groups.by, *few]))

    @cached_property
    def has_perfect_rate(self) -> Bool[np.ndarray, " groups"]:
        """Whether some condition's answers to noise and to signals do not overlap.

        For yes and no, that is a hit or false-alarm rate of 0 or 1.
        """
        conditions = self.conditions
        is_used = self.trials.tally(conditions) > 0
        lowest = is_used.argmax(2)
        highest = is_used.shape[2] - 1 - is_used[..., ::-1].argmax(2)
        are_apart = (highest <= lowest[:, ::-1]).any(1) & np.all(is_used.any(2), axis=1)
        return np.bincount(self.groups.codes[conditions.first], are_apart) > 0


def _rank(*columns: Float[np.ndarray, "rows _"]) -> int:
    matrix = np.hstack(columns)
    return int(np.linalg.matrix_rank(matrix, tol=1e-8)) if matrix.size else 0
