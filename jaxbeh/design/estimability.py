"""Which directions of `theta` the trials of each group leave undetermined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.data.groups import Groups
from jaxbeh.design.coefficients import Block, Coefficients, elements_of, null_space
from jaxbeh.errors import ModelError, listing


class _Flat(NamedTuple):
    """Directions, among some elements of `theta`, in which a group's likelihood does not change."""

    elements: Int[np.ndarray, " elements"]
    directions: Float[np.ndarray, "elements flat"]


class Estimability:
    """A group that lacks a level is still fitted; only what depends on that level is missing."""

    def __init__(self, coefficients: Coefficients, groups: Groups) -> None:
        self._flats: list[list[_Flat]] = [[] for _ in range(len(groups))]
        if len(groups) == 1:
            return
        members = groups.members()
        for family in coefficients.families():
            if all(block.is_constant for block in family):
                continue
            flats = _flat_in_each(coefficients, family, members)
            for block in family:
                _require_some_variation(coefficients, block, flats, groups)
            for of_group, flat in zip(self._flats, flats, strict=True):
                if flat.directions.size:
                    of_group.append(flat)

    @property
    def undetermined(self) -> int:
        """The number of such directions, over all groups."""
        return sum(flat.directions.shape[1] for of_group in self._flats for flat in of_group)

    def of(
        self, rows: Float[np.ndarray, "quantities theta"]
    ) -> Bool[np.ndarray, "groups quantities"]:
        """Whether each group's trials determine each linear quantity."""
        return np.array([self.in_group(group, rows) for group in range(len(self._flats))])

    def in_group(
        self, group: int, rows: Float[np.ndarray, "quantities theta"]
    ) -> Bool[np.ndarray, " quantities"]:
        is_known = np.ones(len(rows), dtype=bool)
        for elements, directions in self._flats[group]:
            change = np.abs(rows[:, elements] @ directions).max(axis=1)
            is_known &= change <= 1e-6 * np.abs(rows).max(axis=1)
        return is_known


def _flat_in_each(
    coefficients: Coefficients, family: Sequence[Block], members: Sequence[Int[np.ndarray, " some"]]
) -> list[_Flat]:
    """For each group, whose trials are its `members`."""
    elements = elements_of(family)
    designs = [coefficients.linear(x, x.matrix.values).rows[:, elements] for x in family]
    flats = []
    for trials in members:
        cells_seen = [
            design[np.unique(block.matrix.index[trials])]
            for block, design in zip(family, designs, strict=True)
        ]
        flats.append(_Flat(elements, null_space(np.vstack(cells_seen))))
    return flats


def _require_some_variation(
    coefficients: Coefficients, block: Block, flats: Sequence[_Flat], groups: Groups
) -> None:
    """Refuse a term that adds nothing in any group, such as a between-person factor."""
    terms = block.matrix.terms
    idle = []
    for term in dict.fromkeys(terms[i] for i in block.free):
        rows = coefficients.some_of(block, [i for i in block.free if terms[i] == term]).rows
        rows = rows / np.abs(rows).max(axis=1, keepdims=True)
        if term != "Intercept" and all(_is_wholly_unknown(rows, flat) for flat in flats):
            idle.append(term)
    if idle:
        by = "/".join(groups.keys.columns)
        raise ModelError(
            f"'{block.matrix.formula}' cannot be estimated for any {by}: within each, "
            f"{listing(idle)} never varies or repeats another term. Take it out of the formula, "
            "and compare the groups with `contrast`."
        )


def _is_wholly_unknown(rows: Float[np.ndarray, "quantities theta"], flat: _Flat) -> bool:
    changes = rows[:, flat.elements] @ flat.directions
    return changes.size > 0 and np.linalg.matrix_rank(changes, tol=1e-6) == len(rows)
