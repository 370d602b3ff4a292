"""All of a model's free coefficients as one vector, and the quantities that depend on it.

An engine does not see the user's coefficients. It sees `theta`: each parameter's link-scale value
in as many well-spread cells as it has coefficients. That is the same model, but every element is
then a rate, a distance or a time, whatever the contrasts and the units of the predictors.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from jaxtyping import Float, Int

from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.matrix import Matrix
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.errors import ModelError, listing, suggest


class Linear(NamedTuple):
    """Link-scale quantities `rows @ theta + offsets`."""

    rows: Float[np.ndarray, "quantities theta"]
    offsets: Float[np.ndarray, " quantities"]

    def at(
        self, theta: Float[np.ndarray, "*groups theta"]
    ) -> Float[np.ndarray, "*groups quantities"]:
        return theta @ self.rows.T + self.offsets


@dataclass(frozen=True)
class Block:
    """One parameter's share of `theta`. Its coefficients are `basis @ theta[span] + held`."""

    parameter: LinkedParameter
    matrix: Matrix
    names: list[str]
    free: list[int]
    span: slice
    basis: Float[np.ndarray, "coefficients free"]
    held: Float[np.ndarray, " coefficients"]
    pivots: list[int]  # The cells whose values `theta` holds, less what is held.

    @property
    def is_constant(self) -> bool:
        return not self.matrix.formula.variables

    @property
    def scale(self) -> str:
        """That on which its coefficients are reported."""
        link = self.parameter.link
        return "natural" if self.is_constant or link == IDENTITY else link.name


class Coefficients:
    """The blocks of every parameter, in the model's order."""

    def __init__(
        self, parts: Sequence[tuple[LinkedParameter, Matrix]], fixed: Mapping[str, float]
    ) -> None:
        self.blocks: dict[str, Block] = {}
        self.size = 0
        for parameter, matrix in parts:
            block = self.blocks[parameter.name] = _block(parameter, matrix, fixed, self.size)
            self.size = block.span.stop
        known = [name for block in self for name in block.names]
        for name in fixed:
            if name not in known:
                raise ModelError(f"There is no {name!r} to fix. {suggest(name, known)}")

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks.values())

    def linear(self, block: Block, design: Float[np.ndarray, "rows coefficients"]) -> Linear:
        """Rows of a design matrix as functions of `theta`."""
        rows = np.zeros((len(design), self.size))
        rows[:, block.span] = design @ block.basis
        return Linear(rows, design @ block.held)

    def constants(self, names: Sequence[str]) -> Linear:
        """The link-scale values of parameters that have no formula."""
        parts = [self.linear(self.blocks[name], np.ones((1, 1))) for name in names]
        rows, offsets = [part.rows for part in parts], [part.offsets for part in parts]
        return Linear(np.reshape(rows, (len(names), self.size)), np.reshape(offsets, -1))

    def free(self) -> tuple[pd.DataFrame, Linear]:
        """The free coefficients: a table of `parameter`, `scale` and `block`, and their values."""
        table = pd.DataFrame(
            [(b.names[i], b.scale, name) for name, b in self.blocks.items() for i in b.free],
            columns=["parameter", "scale", "block"],
        )
        parts = [self.linear(block, np.eye(len(block.names))[block.free]) for block in self]
        return table, Linear(*map(np.concatenate, zip(*parts, strict=True)))

    def theta(
        self, values: Mapping[str, Float[np.ndarray, "*batch"]]
    ) -> Float[np.ndarray, "*batch theta"]:
        """The point at which each parameter has the same natural value in all its pivot cells."""
        return self.theta_from_pivots(
            {name: np.asarray(x)[..., None] for name, x in values.items()}
        )

    def theta_from_pivots(
        self, values: Mapping[str, Float[np.ndarray, "*batch #pivots"]]
    ) -> Float[np.ndarray, "*batch theta"]:
        parts = [
            b.parameter.link.forward(values[name]) - b.matrix.values[b.pivots] @ b.held
            for name, b in self.blocks.items()
        ]
        return np.concatenate(parts, axis=-1)

    def per_trial(
        self, theta: Float[np.ndarray, "draws theta"], trials: Int[np.ndarray, " some"]
    ) -> dict[str, Float[np.ndarray, "draws some #options"]]:
        """Each parameter's natural value on these trials."""
        values = {}
        for name, block in self.blocks.items():
            used, cells = np.unique(block.matrix.index[trials], return_inverse=True)
            linear = self.linear(block, block.matrix.values[used]).at(theta)
            values[name] = block.parameter.link.inverse(linear)[:, cells.reshape(len(trials), -1)]
        return values

    def reported(
        self, theta: Float[np.ndarray, "*draws theta"]
    ) -> dict[str, Float[np.ndarray, "*draws"]]:
        """Each free coefficient, on the scale of its row in the summary."""
        rows, linear = self.free()
        values = np.moveaxis(linear.at(theta), -1, 0)
        pairs = zip(rows["parameter"], self._links(), values, strict=True)
        return {name: link.inverse(value) for name, link, value in pairs}

    def from_reported(
        self, values: Mapping[str, Float[np.ndarray, "*draws"]]
    ) -> Float[np.ndarray, "draws theta"]:
        rows, linear = self.free()
        pairs = zip(rows["parameter"], self._links(), strict=True)
        linked = np.array([link.forward(values[name].ravel()) for name, link in pairs])
        return linked.T @ np.linalg.inv(linear.rows).T

    def _links(self) -> list[Link]:
        return [b.parameter.link if b.is_constant else IDENTITY for b in self for _ in b.free]

    def tabulate(self, theta: Float[np.ndarray, "groups peaks theta"]) -> pd.DataFrame:
        """Points as link-scale coefficients, which unlike `theta` mean the same in any version."""
        table, linear = self.free()
        group, peak = np.indices(theta.shape[:2]).reshape(2, -1)
        values = pd.DataFrame(
            linear.at(theta).reshape(-1, self.size), columns=table["parameter"].tolist()
        )
        return pd.concat([pd.DataFrame({"group": group, "peak": peak}), values], axis=1)

    def untabulate(self, stored: pd.DataFrame) -> Float[np.ndarray, "groups peaks theta"]:
        table, linear = self.free()
        theta = stored[table["parameter"]].to_numpy() @ np.linalg.inv(linear.rows).T
        return theta.reshape(stored["group"].nunique(), -1, self.size)


def coefficient_names(matrix: Matrix) -> list[str]:
    """`k` for a constant; else `k_Intercept`, `k_E[speed]` and so on."""
    name = matrix.formula.parameter
    return [f"{name}_{column}" for column in matrix.columns] if matrix.formula.variables else [name]


def _block(
    parameter: LinkedParameter, matrix: Matrix, fixed: Mapping[str, float], start: int
) -> Block:
    names = coefficient_names(matrix)
    held = np.array([fixed.get(name, math.nan) for name in names], dtype=float)
    if parameter.fixed is not None:
        held = parameter.link.forward([parameter.fixed])
    free = np.flatnonzero(np.isnan(held)).tolist()
    basis, pivots = np.zeros((len(names), len(free))), []
    if free:
        columns = matrix.values[:, free]
        scales = np.abs(columns).max(axis=0)
        scales[scales == 0] = 1
        columns = columns / scales
        _require_full_rank(matrix, columns, free)
        pivots = spread_cells(columns)
        basis[free] = np.linalg.inv(columns[pivots]) / scales[:, None]
    span = slice(start, start + len(free))
    return Block(
        parameter, matrix, names, free, span, basis, np.where(np.isnan(held), 0, held), pivots
    )


def spread_cells(columns: Float[np.ndarray, "cells free"]) -> list[int]:
    """As many cells as there are columns, as different from each other as can be."""
    scaled = columns / np.abs(columns).max(axis=0)
    pivots = scipy.linalg.qr(scaled.T, mode="r", pivoting=True)[-1]
    return sorted(map(int, pivots[: columns.shape[1]]))


def _require_full_rank(
    matrix: Matrix, columns: Float[np.ndarray, "cells free"], free: list[int]
) -> None:
    tangled = np.abs(null_space(columns)).max(axis=1, initial=0) > 1e-6
    if tangled.any():
        involved = [i for i, is_tangled in zip(free, tangled, strict=True) if is_tangled]
        names = listing((matrix.columns[i] for i in involved), quoted=False)
        terms = dict.fromkeys(matrix.terms[i] for i in involved)
        raise ModelError(
            f"'{matrix.formula}' cannot be estimated: the data cannot separate the effects of "
            f"{listing(terms)} (columns {names}). "
            "A predictor never varies, repeats another, or has a combination of levels with no "
            "trials. Take a term out, or fix a coefficient."
        )


def null_space(rows: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "columns flat"]:
    """The directions along which no row changes."""
    return scipy.linalg.null_space(np.linalg.qr(rows, mode="r"), rcond=1e-10)
