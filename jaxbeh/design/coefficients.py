"""All of a model's free coefficients as one vector, and the quantities that depend on it.

An engine does not see the user's coefficients. It sees `theta`: each parameter's link-scale value
in as many well-spread cells, its pivots, as it has free coefficients. That is the same model, but
every element is then a rate, a distance or a time, whatever the contrasts and the units.

A coefficient that is not free is either held, at a fixed value or at an offset's 1, or is tied to a
free one. If that one is another parameter's, the coefficient is borrowed.
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from jaxtyping import Float, Int

from jaxbeh.design import ties
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.matrix import Matrix
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.errors import ModelError, listing, suggest

Part = tuple[LinkedParameter, Matrix]

_LOWEST = -700  # Stands for the logarithm of 0, which no sum could hold.


class Linear(NamedTuple):
    """Link-scale quantities `rows @ theta + offsets`."""

    rows: Float[np.ndarray, "quantities theta"]
    offsets: Float[np.ndarray, " quantities"]

    @classmethod
    def end_to_end(cls, parts: Sequence["Linear"]) -> "Linear":
        rows = np.concatenate([part.rows for part in parts])
        return cls(rows, np.concatenate([part.offsets for part in parts]))

    def at(
        self, theta: Float[np.ndarray, "*groups theta"]
    ) -> Float[np.ndarray, "*groups quantities"]:
        return theta @ self.rows.T + self.offsets


@dataclass(frozen=True)
class Block:
    """One parameter's coefficients, which are `basis @ theta[elements] + held`."""

    parameter: LinkedParameter
    matrix: Matrix
    names: list[str]  # One for each column of the matrix.
    free: list[int]
    borrowed: list[int]
    held: Float[np.ndarray, " coefficients"]  # 0 where it is not held.
    # What each free coefficient multiplies: its own column, plus those that are tied to it.
    free_columns: Float[np.ndarray, "cells free"]
    pivots: list[int]
    span: slice  # Its share of `theta`: what the free coefficients add up to in the pivots.
    elements: Int[np.ndarray, " elements"]  # That span, and those that it borrows from.
    basis: Float[np.ndarray, "coefficients elements"]

    @property
    def is_constant(self) -> bool:
        return not self.matrix.formula.variables

    @property
    def is_estimated(self) -> bool:
        return len(self.elements) > 0

    @property
    def scale(self) -> str:
        """That on which its coefficients are reported."""
        link = self.parameter.link
        return "natural" if self.is_constant or link == IDENTITY else link.name

    @cached_property
    def typical(self) -> Float[np.ndarray, "cells coefficients"]:
        """The design at which starting values and default priors hold.

        The pivots take no heed of offsets and borrowed columns, and may be at their extremes. So
        here those have their usual values: their regression, over trials, on the free columns.
        """
        design = self.matrix.values.copy()
        imposed = [*self.matrix.offsets, *self.borrowed]
        if imposed and self.free:
            trials = np.bincount(self.matrix.index.ravel(), minlength=len(design))
            weights = np.sqrt(trials)[:, None]
            columns = self.free_columns / _sizes(self.free_columns)
            slopes = np.linalg.lstsq(weights * columns, weights * design[:, imposed])[0]
            design[:, imposed] = columns @ slopes
        return design


class Coefficients:
    """The blocks of every parameter, in the model's order."""

    def __init__(
        self, parts: Sequence[Part], fixed: Mapping[str, float], tied: ties.Ties | None = None
    ) -> None:
        self.tied = tied or {}
        require_known(parts, fixed, self.tied)
        self.blocks = {block.parameter.name: block for block in _blocks(parts, fixed, self.tied)}
        self.size = sum(len(block.free) for block in self)
        self._borrows = any(block.borrowed for block in self)
        if self._borrows and null_space(self._in_pivots().rows).size:
            raise ModelError(
                f"With {listing(ties.each_described(self.tied), quoted=False)}, the data cannot "
                "separate the coefficients that are left. Take a tie or a term out."
            )

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks.values())

    def on(self, matrices: Sequence[Matrix]) -> "Coefficients":
        """The same coefficients of the same `theta`, with each block's design on other rows."""
        other = copy.copy(self)
        pairs = zip(self.blocks.items(), matrices, strict=True)
        other.blocks = {name: replace(block, matrix=matrix) for (name, block), matrix in pairs}
        return other

    def families(self) -> list[list[Block]]:
        """The blocks that are estimated, with those together that share any of `theta`."""
        families: list[list[Block]] = []
        for block in self:
            if block.is_estimated:
                related = [x for x in families if np.isin(block.elements, elements_of(x)).any()]
                families = [x for x in families if not any(x is other for other in related)]
                families.append([*(member for family in related for member in family), block])
        return families

    # From `theta`.

    def linear(self, block: Block, design: Float[np.ndarray, "rows coefficients"]) -> Linear:
        """Rows of a design matrix as functions of `theta`."""
        rows = np.zeros((len(design), self.size))
        rows[:, block.elements] = design @ block.basis
        return Linear(rows, design @ block.held)

    def some_of(self, block: Block, coefficients: Sequence[int]) -> Linear:
        """Some of a block's coefficients as functions of `theta`."""
        return self.linear(block, np.eye(len(block.names))[list(coefficients)])

    def constants(self, names: Sequence[str]) -> Linear:
        """The link-scale values of parameters that have no formula."""
        none = Linear(np.empty((0, self.size)), np.empty(0))
        return Linear.end_to_end([none, *(self.some_of(self.blocks[name], [0]) for name in names)])

    def free(self) -> tuple[pd.DataFrame, Linear]:
        """The free coefficients: a table of `parameter`, `scale` and `block`, and their values."""
        rows = [
            (block.names[i], block.scale, name)
            for name, block in self.blocks.items()
            for i in block.free
        ]
        table = pd.DataFrame(rows, columns=["parameter", "scale", "block"])
        return table, Linear.end_to_end([self.some_of(block, block.free) for block in self])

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
        _, linear = self.free()
        values = np.moveaxis(linear.at(theta), -1, 0)
        pairs = zip(self._summary_links().items(), values, strict=True)
        return {name: link.inverse(value) for (name, link), value in pairs}

    def tabulate(self, theta: Float[np.ndarray, "groups peaks theta"]) -> pd.DataFrame:
        """Points as link-scale coefficients, which unlike `theta` mean the same in any version."""
        table, linear = self.free()
        group, peak = np.indices(theta.shape[:2]).reshape(2, -1)
        values = pd.DataFrame(
            linear.at(theta).reshape(-1, self.size), columns=table["parameter"].tolist()
        )
        return pd.concat([pd.DataFrame({"group": group, "peak": peak}), values], axis=1)

    # To `theta`.

    def theta(
        self, values: Mapping[str, Float[np.ndarray, "*batch"]]
    ) -> Float[np.ndarray, "*batch theta"]:
        """A starting point, at which each parameter typically has this natural value."""
        shares = []
        for name, block in self.blocks.items():
            linear = block.parameter.link.forward(values[name])[..., None]
            shares.append(linear - block.typical[block.pivots] @ block.held)
        theta = np.concatenate(shares, axis=-1)
        return theta @ np.linalg.inv(self._in_pivots().rows).T if self._borrows else theta

    def from_cells(
        self, values: Mapping[str, Float[np.ndarray, " cells"]]
    ) -> Float[np.ndarray, " theta"]:
        """From natural values in every cell, which the formulas must be able to produce."""
        theta = np.empty(self.size)
        for family in self.families():
            cells = Linear.end_to_end([self.linear(x, x.matrix.values) for x in family])
            linear = [x.parameter.link.forward(values[x.parameter.name]) for x in family]
            wanted = (np.concatenate(linear) - cells.offsets).clip(_LOWEST)
            elements = elements_of(family)
            if len(family) == 1:
                theta[elements] = wanted[family[0].pivots]
            else:
                theta[elements] = np.linalg.lstsq(cells.rows[:, elements], wanted)[0]
        return theta

    def from_reported(
        self, values: Mapping[str, Float[np.ndarray, "*draws"]]
    ) -> Float[np.ndarray, "draws theta"]:
        """The inverse of `reported`."""
        _, linear = self.free()
        links = self._summary_links()
        free = np.array([link.forward(values[name].ravel()) for name, link in links.items()])
        return free.T @ np.linalg.inv(linear.rows).T

    def untabulate(self, stored: pd.DataFrame) -> Float[np.ndarray, "groups peaks theta"]:
        """The inverse of `tabulate`."""
        table, linear = self.free()
        theta = stored[table["parameter"]].to_numpy() @ np.linalg.inv(linear.rows).T
        return theta.reshape(stored["group"].nunique(), -1, self.size)

    def _in_pivots(self) -> Linear:
        return Linear.end_to_end([self.linear(x, x.typical[x.pivots]) for x in self])

    def _summary_links(self) -> dict[str, Link]:
        """A constant is reported in natural units, and any other coefficient as it is."""
        return {
            block.names[i]: block.parameter.link if block.is_constant else IDENTITY
            for block in self
            for i in block.free
        }


def elements_of(family: Sequence[Block]) -> Int[np.ndarray, " elements"]:
    """Those of `theta` that any of these blocks depends on."""
    return np.unique(np.concatenate([block.elements for block in family]))


def require_known(parts: Sequence[Part], fixed: Mapping[str, float], tied: ties.Ties) -> None:
    """Refuse to fix or tie what is no coefficient."""
    known = [name for _, matrix in parts for name in matrix.coefficients]
    for verb, names in ("fix", fixed), ("tie", [*tied, *tied.values()]):
        for name in names:
            if name not in known:
                raise ModelError(f"There is no {name!r} to {verb}. {suggest(name, known)}")


class _Share(NamedTuple):
    """A part's free coefficients, and their place among all of them, which is also in `theta`."""

    held: Float[np.ndarray, " coefficients"]  # NaN where it is not held.
    free: list[int]
    span: slice


def _blocks(parts: Sequence[Part], fixed: Mapping[str, float], tied: ties.Ties) -> list[Block]:
    shares = []
    free_names: list[str] = []
    for parameter, matrix in parts:
        held = _held(parameter, matrix, fixed)
        free = [i for i, name in enumerate(matrix.names) if np.isnan(held[i]) and name not in tied]
        shares.append(_Share(held, free, slice(len(free_names), len(free_names) + len(free))))
        free_names += [matrix.names[i] for i in free]

    pivoted = []
    theta_to_free = np.zeros((len(free_names), len(free_names)))
    for (_, matrix), share in zip(parts, shares, strict=True):
        sources = _sources(matrix, share, free_names, tied)
        free_columns = matrix.values @ sources[:, share.span]
        pivots, inverse = _pivoted(matrix, free_columns, share.free, tied)
        theta_to_free[share.span, share.span] = inverse
        pivoted.append((sources, free_columns, pivots))

    owners = np.repeat(range(len(shares)), [len(share.free) for share in shares])
    blocks = []
    for i, (parameter, matrix) in enumerate(parts):
        held, free, span = shares[i]
        sources, free_columns, pivots = pivoted[i]
        is_borrowed = sources.any(axis=1) & ~sources[:, span].any(axis=1)
        is_used = np.isin(owners, owners[sources.any(axis=0)])
        block = Block(
            parameter=parameter,
            matrix=matrix,
            names=matrix.names,
            free=free,
            borrowed=np.flatnonzero(is_borrowed).tolist(),
            held=np.where(np.isnan(held), 0, held),
            free_columns=free_columns,
            pivots=pivots,
            span=span,
            elements=np.flatnonzero(is_used),
            basis=sources @ theta_to_free[:, is_used],
        )
        blocks.append(block)
    return blocks


def _sources(
    matrix: Matrix, share: _Share, free_names: list[str], tied: ties.Ties
) -> Float[np.ndarray, "coefficients theta"]:
    """1 for the free coefficient that each coefficient is, or is tied to."""
    sources = np.zeros((len(matrix.names), len(free_names)))
    sources[share.free, share.span] = np.eye(len(share.free))
    for i, name in enumerate(matrix.names):
        if name in tied:
            sources[i, free_names.index(ties.root(name, tied))] = 1
    return sources


def _held(
    parameter: LinkedParameter, matrix: Matrix, fixed: Mapping[str, float]
) -> Float[np.ndarray, " coefficients"]:
    """On the link scale, and NaN where a coefficient is not held."""
    if parameter.fixed is not None:
        return parameter.link.forward([parameter.fixed])
    held = np.array([fixed.get(name, math.nan) for name in matrix.names], dtype=float)
    held[matrix.offsets] = 1
    return held


def _pivoted(
    matrix: Matrix, columns: Float[np.ndarray, "cells free"], free: list[int], tied: ties.Ties
) -> tuple[list[int], Float[np.ndarray, "free free"]]:
    """The pivots, and what turns the values there into the free coefficients."""
    if not free:
        return [], np.empty((0, 0))
    sizes = _sizes(columns)
    scaled = columns / sizes
    is_tangled = np.abs(null_space(scaled)).max(axis=1, initial=0) > 1e-6
    if is_tangled.any():
        raise _inestimable(matrix, np.array(free)[is_tangled].tolist(), tied)
    pivots = spread_cells(scaled)
    return pivots, np.linalg.inv(scaled[pivots]) / sizes[:, None]


def _sizes(columns: Float[np.ndarray, "cells free"]) -> Float[np.ndarray, " free"]:
    largest = np.abs(columns).max(axis=0)
    return np.where(largest == 0, 1, largest)


def _inestimable(matrix: Matrix, tangled: list[int], tied: ties.Ties) -> ModelError:
    columns = listing((matrix.columns[i] for i in tangled), quoted=False)
    terms = dict.fromkeys(matrix.terms[i] for i in tangled)
    names = [matrix.names[i] for i in tangled]
    involved = {name: other for name, other in tied.items() if ties.root(name, tied) in names}
    condition = f" with {listing(ties.each_described(involved), quoted=False)}" if involved else ""
    advice = "Take a term out, or fix a coefficient."
    if any(name not in matrix.names for name in involved):
        advice += " If the other parameter's formula determines it, write the tie the other way."
    return ModelError(
        f"'{matrix.formula}' cannot be estimated{condition}: the data cannot separate the effects "
        f"of {listing(terms)} (columns {columns}). A predictor never varies, repeats another, or "
        f"has a combination of levels with no trials. {advice}"
    )


def spread_cells(columns: Float[np.ndarray, "cells free"]) -> list[int]:
    """As many cells as there are columns, as different from each other as can be."""
    scaled = columns / np.abs(columns).max(axis=0)
    pivots = scipy.linalg.qr(scaled.T, mode="r", pivoting=True)[-1]
    return sorted(map(int, pivots[: columns.shape[1]]))


def null_space(rows: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "columns flat"]:
    """The directions along which no row changes."""
    return scipy.linalg.null_space(np.linalg.qr(rows, mode="r"), rcond=1e-10)
