"""A quantity at each group's maximum, with profile limits and likelihood-ratio tests."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.core import ridges
from jaxbeh.core.draws import Z
from jaxbeh.core.estimate import Estimate
from jaxbeh.data.labels import rows_among
from jaxbeh.design.coefficients import Block, Linear
from jaxbeh.design.expression import has_pole
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.rows import Design
from jaxbeh.inference.compression import compressing
from jaxbeh.inference.mle.quantity import Arithmetic, Quantity, on_link_scale, value_and_gradient
from jaxbeh.inference.mle.sums import profiled
from jaxbeh.numerics import precision
from jaxbeh.results.questions.measure import LIMITS, FormulaMeasure, Operand, linear_in
from jaxbeh.results.questions.weights import Sums

_LOWEST = -700  # Stands for the logarithm of a parameter that is fixed at 0.


class OfMaxima(FormulaMeasure):
    """All the groups share one problem. `cells` has the values of the fit's table of them."""

    def __init__(
        self,
        text: str,
        estimates: Sequence[Estimate],
        by: Sequence[str],
        cells: pd.DataFrame,
        *,
        compress: bool,
    ) -> None:
        design: Design = estimates[0].problem.trials.design
        super().__init__(text, estimates, design, by)
        self._cells = cells
        self._compress = compress
        self._peaks = np.stack([estimate.peaks for estimate in estimates])  # pyright: ignore

    def _rows_of_summary(self, fitted: Sequence[Estimate]) -> Sequence[str]:
        return self.problem.coefficients.free()[0]["parameter"].tolist()

    def estimates(self, sums: Sums) -> Float[np.ndarray, "groups sums"]:
        quantities, wanted, sizes = self._quantities(sums)
        values, _ = value_and_gradient(quantities, self._peaks[:, :1])
        return np.where(wanted, values * sizes, np.nan)

    def intervals(self, sums: Sums, *, tested: bool) -> Float[np.ndarray, "groups sums 4"]:
        are_cells = sums.weights.nnz == sums.size and (sums.weights.data == 1).all()
        own = None
        if are_cells and self.expression.is_one_name:
            own = self._of_cells(sums.cells.iloc[sums.weights.indices])
            if not tested:
                return own
        quantities, wanted, sizes = self._quantities(sums)
        result = self._profiled(quantities, wanted, tested=tested)
        result[..., :3] *= sizes[:, None]
        if self.link.floor == 0:
            is_positive = (quantities.weights >= 0).all(1)
            result[:, is_positive, 1] = result[:, is_positive, 1].clip(0)
        are_positive = [self._link(operand).floor >= 0 for operand in self.operands]
        if has_pole(self.expression.tree, are_positive):
            # Past a divisor's 0, the likely values go on from the other infinity.
            result[np.isinf(result[..., 1:3]).any(-1), 1:3] = -np.inf, np.inf
        if own is not None:
            result[..., :3] = own[..., :3]
            includes_zero = (own[..., 1] <= 0) & (own[..., 2] >= 0)
            result[includes_zero, 3] = result[includes_zero, 3].clip(-Z, Z)
        return result

    def _of_cells(self, cells: pd.DataFrame) -> Float[np.ndarray, "groups cells 4"]:
        """On the link scale, as the fit's own were. Those need not be found again."""
        (operand,) = self.operands
        block = self._block(operand)
        place = np.full(1, -1)
        if operand.parameters:
            place = rows_among(operand.placed(cells), block.matrix.reported()[0])
        if (place >= 0).all():
            known = self._cells.loc[self._cells["parameter"] == operand.name, LIMITS].to_numpy()
            limits = known.reshape(len(self._peaks), -1, 3)[:, place]
        else:
            rows, offsets = self._linear(operand, cells)
            wanted = self.problem.estimability.of(rows) & self._is_sound[:, None]
            varies = rows.any(1)
            limits = np.zeros((*wanted.shape, 3))
            limits[:, varies] = self._profiled(on_link_scale(rows[varies]), wanted[:, varies])[
                ..., :3
            ]
            limits += offsets[:, None]
            limits = block.parameter.natural(limits) if operand.parameters else limits
        limits = np.where(self._is_sound[:, None, None], limits, np.nan)
        return np.pad(limits, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)

    def _profiled(
        self, quantities: Quantity, wanted: Bool[np.ndarray, "groups sums"], *, tested: bool = False
    ) -> Float[np.ndarray, "groups sums 4"]:
        with precision.scope(), compressing(self._compress):
            return profiled(self.problem, self._peaks, quantities, wanted, tested=tested)

    @cached_property
    def _is_sound(self) -> Bool[np.ndarray, " groups"]:
        elements = np.concatenate([self._block(operand).elements for operand in self.operands])
        runs_away = ridges.runaway(self.problem, self._peaks[:, 0])[:, elements].any(1)
        return np.array([estimate.converged for estimate in self.by_group]) & ~runs_away

    def _block(self, operand: Operand) -> Block:
        blocks = self.problem.structure.blocks
        return next(x for name, x in blocks.items() if operand.name in (name, *x.names))

    def _link(self, operand: Operand) -> Link:
        return self._block(operand).parameter.link if operand.parameters else IDENTITY

    def _linear(self, operand: Operand, cells: pd.DataFrame) -> Linear:
        if operand.parameters:
            return linear_in(self.problem.structure, operand.name, operand.placed(cells))
        block = self._block(operand)
        coefficient = block.names.index(operand.name)
        return self.problem.coefficients.some_of(block, [coefficient] * len(cells))

    def _quantities(
        self, sums: Sums
    ) -> tuple[Quantity, Bool[np.ndarray, "groups sums"], Float[np.ndarray, " sums"]]:
        """Each is scaled like a difference, as its search expects. `sizes` undo that."""
        cells, weights = _padded(sums)
        sizes = np.abs(weights).sum(1) / 2
        weights = weights / sizes[:, None]
        linears = [self._linear(operand, sums.cells) for operand in self.operands]
        rows = np.stack([linear.rows[cells] for linear in linears], axis=2)
        offsets = np.stack([linear.offsets[cells] for linear in linears], axis=2).clip(_LOWEST)
        is_known = np.all([self.problem.estimability.of(x.rows) for x in linears], axis=0)
        wanted = is_known[:, cells].all(2) & self._is_sound[:, None]

        links = tuple(self._link(operand) for operand in self.operands)
        arithmetic = None
        if self.expression.is_one_name and links[0].floor in (0, -np.inf):
            weights = weights * links[0].scale
        else:
            arithmetic = Arithmetic(self.expression.tree, links)
            weights = np.kron(weights, np.eye(1, len(links)))
        quantities = Quantity(
            rows.reshape(*weights.shape, -1),
            offsets.reshape(weights.shape),
            weights,
            natural=np.full(sums.size, bool(arithmetic) or links[0] != IDENTITY),
            bounded=np.full(sums.size, links[0].bounded),
            arithmetic=arithmetic,
        )
        return quantities, wanted, sizes


def _padded(sums: Sums) -> tuple[Int[np.ndarray, "sums terms"], Float[np.ndarray, "sums terms"]]:
    """Each sum's cells and weights. With at least two terms, a difference's program serves."""
    weights = sums.weights
    lengths = np.diff(weights.indptr)[:, None]
    terms = np.arange(max(2, lengths.max()))
    entries = weights.indptr[:-1, None] + np.minimum(terms, lengths - 1)
    return weights.indices[entries], np.where(terms < lengths, weights.data[entries], 0)
