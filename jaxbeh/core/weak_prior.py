"""The weak prior of a maximum, laid out on the cells in which each group has trials."""

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.compiled.packing import Packing, round_up
from jaxbeh.core.compiled.weak_prior import WeakPrior
from jaxbeh.core.trials import Trials
from jaxbeh.data.groups import Groups, ranks
from jaxbeh.design.structure import Structure

_LEAST_CELLS = 16  # Fewer are padded, so that more data share a program.
_MOST_CELLS = 64  # Of more, as a continuous predictor has, evenly spaced ones stand for the rest.


def lay_out(trials: Trials, structure: Structure, groups: Groups, packing: Packing) -> WeakPrior:
    """Stacked like the chunks, each of which has its group's."""
    model = trials.model
    likelihood = model.likelihood
    assert likelihood.plausible is not None
    rows, weights = _cells(structure, groups)
    predictors = structure.lay_out(rows[:, None])
    predictors = [x for x in predictors if x.name not in model.response.parameters]
    of_groups = WeakPrior(
        predictors,
        weights * trials.weak_prior_strength(groups)[:, None],
        trials.usual_sizes(groups),
        likelihood.plausible,
        tuple(model.given_priors),
    )
    return jax.tree.map(lambda x: x[packing.groups], of_groups)


def _cells(
    structure: Structure, groups: Groups
) -> tuple[Int[np.ndarray, "groups cells"], Float[np.ndarray, "groups cells"]]:
    """A row of the design for each of a group's own cells, and its weight."""
    group_of_row = groups.codes.repeat(structure.design.options)
    cell_of_row = group_of_row.astype(np.int64)
    for block in structure.blocks.values():
        if not block.is_constant:
            finer = cell_of_row * len(block.matrix.values) + structure.cells_of_rows(block)
            cell_of_row = ranks(finer)
    row_of_cell = np.empty(cell_of_row.max() + 1, dtype=int)
    row_of_cell[cell_of_row] = np.arange(len(cell_of_row))

    counts = np.bincount(group_of_row[row_of_cell])[:, None]
    firsts = np.cumsum(counts, axis=0) - counts
    used = np.minimum(counts, _MOST_CELLS)
    places = np.arange(round_up(int(used.max()), least=_LEAST_CELLS))
    spaced = np.minimum(places, used - 1) * (counts - 1) // np.maximum(used - 1, 1)
    return row_of_cell[firsts + spaced], (places < used) / used
