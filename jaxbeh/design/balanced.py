"""The conditions in which a default prior holds, so that terms which are alike get like priors.

A prior needs as many conditions as there are coefficients. Where the data have more, as additive
terms and numeric predictors do, any choice among them would favour some slopes over others. So
made-up conditions stand for them all, with the same mean and covariance. For a prior that is normal
on the link scale, the result is Zellner's (1986) g-prior, in Bayesian Inference and Decision
Techniques, 233-243.
"""

import numpy as np
import scipy.linalg
from jaxtyping import Float

from jaxbeh.design.coefficients import Block, spread_cells


def real_conditions(block: Block, places: list[int]) -> Float[np.ndarray, "places coefficients"]:
    """Rows of the design, one for each of these `places` among the free coefficients."""
    return block.typical[spread_cells(block.free_columns[:, places])]


def balanced_conditions(
    block: Block, places: list[int]
) -> Float[np.ndarray, "places coefficients"]:
    """Those `real_conditions` if there are no others, and otherwise the nearest balanced ones."""
    columns = block.free_columns[:, places]
    _, cells = np.unique(columns, axis=0, return_index=True)
    cells = cells[columns[cells].any(1)]
    if len(cells) == len(places):
        return real_conditions(block, places)

    roots = np.sqrt(len(places) * _shares(block))
    # In these coordinates the cells' weighted cross-products are the identity, as are those of the
    # rows of any rotation.
    whitened, _ = np.linalg.qr(roots[:, None] * columns / np.abs(columns).max(0))
    nearest = (whitened / roots[:, None])[spread_cells(columns)]
    rotation, _ = scipy.linalg.polar(_with_equal_intercepts(nearest, roots @ whitened))
    mixtures = rotation @ whitened.T * roots
    # Without an intercept the mixtures do not sum to 1, and would scale the columns that these
    # coefficients do not multiply. Those keep their means instead.
    design = block.typical
    means = np.average(design, axis=0, weights=roots**2)
    means[np.array(block.free)[places]] = 0
    return mixtures @ (design - means) + means


def _shares(block: Block) -> Float[np.ndarray, " cells"]:
    """Each combination of the factors counts the same, however many numbers it is found with."""
    cells = block.matrix.cells
    factors = list(cells.select_dtypes("category"))
    shares = np.ones(len(cells))
    if factors:
        combination = cells.groupby(factors, observed=True).ngroup().to_numpy()
        shares /= np.bincount(combination)[combination]
    return shares / shares.sum()


def _with_equal_intercepts(
    rows: Float[np.ndarray, "places places"], intercept: Float[np.ndarray, " places"]
) -> Float[np.ndarray, "places places"]:
    """The nearest rows that all have the same share of this direction, if the design has it."""
    length = np.linalg.norm(intercept)
    if length < 1e-9:
        return rows
    direction = intercept / length
    centred = rows - rows.mean(0)
    return centred - np.outer(centred @ direction, direction) + direction / np.sqrt(len(rows))
