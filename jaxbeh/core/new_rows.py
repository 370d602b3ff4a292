"""A fit carried over to rows that it has not seen: their predictions, and their likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Float, Int

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.core.simulation import in_range
from jaxbeh.data.groups import group_labels, split
from jaxbeh.data.labels import rows_among
from jaxbeh.data.table import Table
from jaxbeh.design.values import with_repeats
from jaxbeh.errors import DataError


class Uncertain(NamedTuple):
    """A fitted group, with some draws of its parameters."""

    estimate: Estimate
    theta: Float[np.ndarray, "draws theta"]
    chosen: Int[np.ndarray, " draws"] | None  # Their places among the estimate's own, if any.


class _Group(NamedTuple):
    theta: Float[np.ndarray, "draws theta"]
    effects: list[Float[np.ndarray, "draws q levels"]]  # Of the new rows' people and items.


class NewRows:
    """Each row of a `table` belongs to the one of the `fitted` groups that its code names."""

    def __init__(
        self,
        table: Table,
        codes: Int[np.ndarray, " rows"],
        fitted: Sequence[Uncertain],
        generator: np.random.Generator,
    ) -> None:
        self._table = table
        self._codes = codes
        self._fitted = fitted
        self._generator = generator

    def predicted(self, *, are_all_new: bool) -> pd.DataFrame:
        """The rows once for each draw. With `are_all_new`, labels in the fit mean other people."""
        repeats = len(self._fitted[0].theta)
        tables = []
        for problem, groups in self._problems(is_observed=False, are_all_new=are_all_new):
            size = len(problem.rows)
            values: dict[str, Float[np.ndarray, "repeats rows options"]] = {}
            for members, (theta, effects) in zip(problem.members, groups, strict=True):
                draws = [(theta[i], [x[i] for x in effects]) for i in range(repeats)]
                for name, part in problem.structure.at_draws(draws, members).items():
                    shape = repeats, size, part.shape[2]
                    values.setdefault(name, np.empty(shape))[:, members] = part
            flat = {name: x.reshape(-1, x.shape[2]) for name, x in values.items()}
            rows = np.tile(np.arange(size), repeats)
            in_reach = in_range(problem.model, flat)
            tables.append(problem.trials.draw(rows, in_reach, self._generator, insist=False))
        repeat = np.concatenate([np.arange(repeats).repeat(len(x) // repeats) for x in tables])
        table = pd.concat(tables)
        table = table.iloc[np.lexsort([table.index.to_numpy(), repeat])]
        return with_repeats(table.set_axis(self._table.frame.index[table.index]), repeats)

    def log_likelihoods(self) -> Float[np.ndarray, " rows"]:
        """The log of each row's likelihood, averaged over the draws."""
        result = np.empty(len(self._codes))
        for problem, groups in self._problems(is_observed=True, are_all_new=False):
            factors = problem.structure.factors
            units = [np.array([[effect.unit] for effect in factor.effects]) for factor in factors]
            for group, (theta, effects) in enumerate(groups):
                laid_out = [x * unit for x, unit in zip(effects, units, strict=True)]
                for trials, by_source in problem.scores(group, theta, laid_out):
                    total = scipy.special.logsumexp(by_source, axis=(0, 2))
                    result[problem.rows[trials]] = total - np.log(len(theta))
        return result

    def _problems(
        self, *, is_observed: bool, are_all_new: bool
    ) -> Iterator[tuple[Problem, list[_Group]]]:
        """Their rows are indexed by their positions in the table."""
        table = replace(self._table, frame=self._table.frame.reset_index(drop=True))
        of_problem: dict[Problem, list[int]] = {}
        for code, fitted in enumerate(self._fitted):
            of_problem.setdefault(fitted.estimate.problem, []).append(code)
        for old, codes in of_problem.items():
            rows = np.flatnonzero(np.isin(self._codes, codes))
            trials = old.trials.like(table.only(rows), is_observed=is_observed)
            groups = split(pd.DataFrame({"code": self._codes[rows]}), ["code"])
            problem = old.on(trials, groups, rows)
            each = []
            for code, members in zip(groups.keys["code"], problem.members, strict=True):
                fitted = self._fitted[code]
                _require_estimable(fitted.estimate, problem, members)
                each.append(_Group(fitted.theta, self._effects(fitted, problem, are_all_new)))
            yield problem, each

    def _effects(
        self, fitted: Uncertain, problem: Problem, are_all_new: bool
    ) -> list[Float[np.ndarray, "draws q levels"]]:
        estimate = fitted.estimate
        effects = []
        pairs = zip(estimate.problem.structure.factors, problem.structure.factors, strict=True)
        for old, new in pairs:
            levels = rows_among(new.levels.keys, old.levels.keys)
            if are_all_new:
                levels[:] = -1
            effects.append(estimate.effects_of(old, levels, self._generator, fitted.chosen))
        return [x.astype(float) for x in effects]


def _require_estimable(
    estimate: Estimate, problem: Problem, members: Int[np.ndarray, " some"]
) -> None:
    """A group that lacked a condition knows nothing of it."""
    estimability = estimate.problem.estimability
    if not estimability.undetermined:
        return
    for name, block in problem.structure.blocks.items():
        design = block.matrix.values[np.unique(block.matrix.index[members])]
        rows = problem.coefficients.linear(block, design).rows
        if not estimability.in_group(estimate.group, rows).all():
            label = group_labels(estimate.problem.groups.keys)[estimate.group]
            raise DataError(
                f"The fit of {label!r} had no trials in some of these conditions, so its {name} "
                "there is unknown. Leave those rows out."
            )
