"""Which directions of `theta` the trials of each group leave undetermined."""

import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.data.groups import Groups
from jaxbeh.design.coefficients import Block, Coefficients, null_space
from jaxbeh.errors import ModelError, listing


class Estimability:
    """A group that lacks a level is still fitted; only what depends on that level is missing."""

    def __init__(self, coefficients: Coefficients, groups: Groups) -> None:
        self._flat: list[list[tuple[slice, Float[np.ndarray, "free flat"]]]]
        self._flat = [[] for _ in range(len(groups))]
        members = groups.members()
        for block in coefficients:
            if block.is_constant or not block.free or len(groups) == 1:
                continue
            design = block.matrix.values @ block.basis
            flat = [null_space(design[np.unique(block.matrix.index[rows])]) for rows in members]
            _require_some_variation(block, flat, groups)
            for of_group, directions in zip(self._flat, flat, strict=True):
                if directions.size:
                    of_group.append((block.span, directions))

    @property
    def undetermined(self) -> int:
        """The number of such directions, over all groups."""
        return sum(flat.shape[1] for of_group in self._flat for _, flat in of_group)

    def of(
        self, rows: Float[np.ndarray, "quantities theta"]
    ) -> Bool[np.ndarray, "groups quantities"]:
        """Whether each group's trials determine each linear quantity."""
        return np.array([self.in_group(group, rows) for group in range(len(self._flat))])

    def in_group(
        self, group: int, rows: Float[np.ndarray, "quantities theta"]
    ) -> Bool[np.ndarray, " quantities"]:
        known = np.ones(len(rows), dtype=bool)
        for span, flat in self._flat[group]:
            known &= np.abs(rows[:, span] @ flat).max(axis=1) <= 1e-6 * np.abs(rows).max(1)
        return known


def _require_some_variation(
    block: Block, flat: list[Float[np.ndarray, "free flat"]], groups: Groups
) -> None:
    """Refuse a term that adds nothing in any group, such as a between-person factor."""
    terms = np.array(block.matrix.terms)
    idle = []
    for term in dict.fromkeys(terms[block.free].tolist()):
        rows = block.basis[[i for i in block.free if terms[i] == term]]
        rows = rows / np.abs(rows).max(axis=1, keepdims=True)
        if term != "Intercept" and all(
            part.size and np.linalg.matrix_rank(rows @ part, tol=1e-6) == len(rows) for part in flat
        ):
            idle.append(term)
    if idle:
        by = "/".join(groups.keys.columns)
        raise ModelError(
            f"'{block.matrix.formula}' cannot be estimated for any {by}: within each, "
            f"{listing(idle)} never varies or repeats another term. Take it out of the formula, "
            "and compare the groups with `contrast`."
        )
