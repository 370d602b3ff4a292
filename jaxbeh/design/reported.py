"""The coefficients and cells that a fit reports, as functions of `theta`."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.design.coefficients import Coefficients, Linear


class Reported:
    """The free coefficients, and then each parameter's cells.

    `linear` has them all. `rows` has each distinct one that is not constant, since those that
    coincide need be profiled only once.
    """

    def __init__(self, coefficients: Coefficients) -> None:
        self.coefficients = coefficients
        self.free, free_values = coefficients.free()
        self.conditions: dict[str, pd.DataFrame] = {}
        parts = [free_values]
        for name, block in coefficients.blocks.items():
            self.conditions[name], design = block.matrix.reported()
            parts.append(coefficients.linear(block, design))
        self.linear = Linear(*map(np.concatenate, zip(*parts, strict=True)))
        ends = np.cumsum([len(part.rows) for part in parts])
        self.spans = dict(zip(self.conditions, map(slice, ends[:-1], ends[1:]), strict=True))

        size = np.abs(self.linear.rows).max(axis=1, keepdims=True)
        self.varies = size[:, 0] > 0
        direction = (self.linear.rows / np.where(size > 0, size, 1)).round(9)
        rounded = np.hstack([direction, size.astype("f4")])[self.varies]
        _, first, self.row_of = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
        self.rows = self.linear.rows[self.varies][first]

    def with_elements(self) -> tuple[Float[np.ndarray, "rows theta"], Int[np.ndarray, " theta"]]:
        """`rows`, followed by any element of theta that they lack, and each element's place."""
        axes = np.eye(self.rows.shape[1])
        is_lacking = [not np.isclose(self.rows, axis).all(1).any() for axis in axes]
        rows = np.vstack([self.rows, axes[is_lacking]])
        return rows, np.array([np.isclose(rows, axis).all(1).argmax() for axis in axes])
