"""The coefficients and cells that a fit reports, as functions of `theta`."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.design.coefficients import Coefficients, Linear


class Reported:
    """The free coefficients, and then each parameter's cells.

    `linear` has them all, and `spans` says where each parameter's cells are. Those that coincide
    need be profiled only once, so `rows` has each distinct one. `row_of` gives the place there of
    each one that `varies` with `theta`.
    """

    def __init__(self, coefficients: Coefficients) -> None:
        self.coefficients = coefficients
        self.free, free_values = coefficients.free()
        self.conditions: dict[str, pd.DataFrame] = {}
        self.spans: dict[str, slice] = {}
        parts = [free_values]
        start = len(self.free)
        for name, block in coefficients.blocks.items():
            self.conditions[name], design = block.matrix.reported()
            parts.append(coefficients.linear(block, design))
            self.spans[name] = slice(start, start + len(design))
            start += len(design)
        self.linear = Linear.end_to_end(parts)

        size = np.abs(self.linear.rows).max(axis=1, keepdims=True)
        self.varies = size[:, 0] > 0
        direction = (self.linear.rows / np.where(size > 0, size, 1)).round(9)
        rounded = np.hstack([direction, size.astype(np.float32)])[self.varies]
        _, first, self.row_of = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
        self.rows = self.linear.rows[self.varies][first]

    def with_elements(self) -> tuple[Float[np.ndarray, "rows theta"], Int[np.ndarray, " theta"]]:
        """`rows`, followed by any element of theta that they lack, and each element's place."""
        axes = np.eye(self.rows.shape[1])
        is_lacking = [not np.isclose(self.rows, axis).all(1).any() for axis in axes]
        rows = np.vstack([self.rows, axes[is_lacking]])
        return rows, np.array([np.isclose(rows, axis).all(1).argmax() for axis in axes])

    def ranges(self) -> tuple[Float[np.ndarray, " all"], Float[np.ndarray, " all"]]:
        """The link-scale floor and ceiling of each of `linear`.

        They are infinite unless a parameter's link lets it leave its range. A coefficient has them
        only if it alone decides some cell, as a slope through the origin does.
        """
        floors = np.full(len(self.varies), -np.inf)
        ceilings = np.full(len(self.varies), np.inf)
        for name, block in self.coefficients.blocks.items():
            if not block.parameter.can_leave_range:
                continue
            limits = np.array(block.parameter.linear_range)
            floors[self.spans[name]], ceilings[self.spans[name]] = limits
            columns = block.free_columns
            is_alone = np.count_nonzero(columns, axis=1) == 1
            is_alone &= ~block.matrix.values[:, block.borrowed].any(axis=1)
            held = block.matrix.values @ block.held
            for i, column in enumerate(columns.T, block.span.start):
                cells = is_alone & (column != 0)
                lower, upper = np.sort((limits[:, None] - held[cells]) / column[cells], axis=0)
                floors[i] = lower.max(initial=-np.inf)
                ceilings[i] = upper.min(initial=np.inf)
        return floors, ceilings
