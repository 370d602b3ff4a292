"""What `contrast` compares, from draws or from a maximum."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import names
from jaxbeh.core import ridges
from jaxbeh.core.estimate import Estimate
from jaxbeh.design.coefficients import Block
from jaxbeh.design.formula import spelled
from jaxbeh.design.structure import Structure
from jaxbeh.errors import ModelError, suggest
from jaxbeh.inference.compression import compressing
from jaxbeh.inference.mle.engine import sums_of_cells
from jaxbeh.numerics import precision
from jaxbeh.results import contrasts


def from_draws(
    quantity: str, estimates: Sequence[Estimate], predictors: pd.DataFrame
) -> contrasts.Compared:
    """Of a parameter, a derived measure or a row of the summary."""
    cells = {}
    known = []
    for i, estimate in enumerate(estimates):
        if not estimate.has_draws:
            continue
        in_cells = [*estimate.problem.structure.blocks, *estimate.problem.derived]
        known += [*in_cells, *estimate.draws.population]
        if quantity in in_cells:
            conditions, values = estimate.cells(quantity)
            is_known = ~np.isnan(values[:, 0])
            cells[i] = conditions[is_known], values[is_known]
        elif quantity in estimate.draws.population:
            values = estimate.draws.population[quantity].reshape(1, -1)
            cells[i] = pd.DataFrame(index=range(1)), values
    if not cells:
        raise ModelError(f"The fit has no {quantity!r}. {suggest(quantity, names(known))}")
    _require_comparable(quantity, [estimates[i] for i in cells])
    return contrasts.from_draws(quantity, cells, estimates, predictors)


def _require_comparable(quantity: str, estimates: Sequence[Estimate]) -> None:
    structures = [estimate.problem.structure for estimate in estimates]
    blocks = structures[0].blocks
    if quantity in blocks and not blocks[quantity].is_estimated and not structures[0].factors:
        free = [name for name, block in blocks.items() if block.is_estimated]
        raise ModelError(f"{quantity!r} is not a free parameter. {suggest(quantity, free)}")
    if len(estimates) > 1 and quantity in estimates[0].problem.assumed_common:
        by = ":".join(map(spelled, estimates[0].problem.model.subject))
        raise ModelError(
            f"Each fit gives all its people one {quantity}, so a contrast would ignore how they "
            f"differ, and find effects that are not there. Fit again with '{quantity} ~ (1 | {by})'"
            f". If everyone does have the same value, write '{quantity} ~ (0 | {by})'."
        )
    with_formulas = [block.parameter.name for block in blocks.values() if not block.is_constant]
    if not quantity.startswith(tuple(f"{name}_" for name in with_formulas)):
        return
    if quantity in (*blocks, *estimates[0].problem.derived):
        return
    has_gaps = any(estimate.problem.estimability.undetermined for estimate in estimates)
    if has_gaps or not share_a_baseline(structures):
        raise ModelError(
            f"The groups differ in their levels or their centring, so {quantity!r} does not mean "
            "the same in each. Compare the parameter itself, with the conditions in `within`."
        )


def share_a_baseline(structures: Sequence[Structure]) -> bool:
    """Whether coefficients of one name mean the same in each."""
    if len(set(structures)) == 1:
        return True
    if any(block.matrix.formula.stateful for block in structures[0].blocks.values()):
        return False
    return len({_levels(structure) for structure in structures}) == 1


def _levels(structure: Structure) -> tuple[tuple[object, ...], ...]:
    cells = (block.matrix.cells.select_dtypes("category") for block in structure.blocks.values())
    return tuple(tuple(each[name].cat.categories) for each in cells for name in each)


def from_maxima(
    quantity: str, estimates: Sequence[Estimate], cells: pd.DataFrame, *, compress: bool
) -> contrasts.Compared:
    """Of a parameter, with profile intervals. `cells` has the values of the fit's table."""
    blocks = estimates[0].problem.structure.blocks
    free = [name for name, block in blocks.items() if block.is_estimated]
    if quantity not in free:
        raise ModelError(f"{quantity!r} is not a free parameter. {suggest(quantity, free)}")
    limits = cells.loc[cells["parameter"] == quantity, contrasts.COLUMNS].to_numpy()
    limits = limits.reshape(len(estimates), -1, 3)
    combine = partial(_profiled, estimates, blocks[quantity], limits, compress=compress)
    return contrasts.Compared(quantity, blocks[quantity].matrix.reported()[0], combine)


def _profiled(
    estimates: Sequence[Estimate],
    block: Block,
    limits_of_cells: Float[np.ndarray, "groups cells 3"],
    weights: Float[np.ndarray, "sums cells"],
    *,
    compress: bool,
) -> Float[np.ndarray, "groups sums 3"]:
    problem = estimates[0].problem
    peaks = np.stack([estimate.peaks for estimate in estimates])  # pyright: ignore
    is_sound = np.array([estimate.converged for estimate in estimates])
    is_sound &= ~ridges.runaway(problem, peaks[:, 0])[:, block.elements].any(1)
    is_used = weights != 0
    if (is_used.sum(1) == 1).all():
        return np.where(is_sound[:, None, None], limits_of_cells[:, is_used.argmax(1)], np.nan)
    with precision.scope(), compressing(compress):
        return sums_of_cells(problem, peaks, block, weights, is_sound)
