"""Places where a likelihood has no maximum to find, as its `Hints` describe them."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.core.problem import Problem
from jaxbeh.design.links import IDENTITY

_VANISHED = 0.02  # Of a parameter's starting value.


def _growth(
    problem: Problem, name: str, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
) -> Float[np.ndarray, "n cells"]:
    """How many times its starting value a parameter is, in its pivots or else in its first cell."""
    block = problem.structure.blocks[name]
    cells = problem.coefficients.linear(block, block.typical[block.pivots or [0]])
    now = block.parameter.link.inverse(cells.at(theta))
    at_start = block.parameter.link.inverse(cells.at(problem.starts[group, 0]))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.abs(now / at_start)


def is_at_pole(
    problem: Problem, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
) -> Bool[np.ndarray, " n"]:
    """Where the likelihood has no upper limit."""
    pole = problem.model.likelihood.hints.pole
    if pole is None:
        return np.zeros(len(group), dtype=bool)
    return np.asarray((_growth(problem, pole, group, theta) < _VANISHED).any(1))


def runaway(
    problem: Problem, theta: Float[np.ndarray, "groups theta"]
) -> Float[np.ndarray, "groups theta"]:
    """The direction in which several parameters grow together without limit, or else 0."""
    hints = problem.model.likelihood.hints
    direction = np.zeros(theta.shape)
    if not hints.scaled:
        return direction
    for name in hints.scaled:
        block = problem.structure.blocks[name]
        direction[:, block.span] = theta[:, block.span] if block.parameter.link == IDENTITY else 1
    growth = _growth(problem, hints.scaled[0], np.arange(len(theta)), theta)
    return np.where((growth > hints.noiseless).any(1, keepdims=True), direction, 0)


def straight(problem: Problem) -> dict[int, Float[np.ndarray, "people theta"]]:
    """People's effects that are the logarithm of a `Hints.straight` parameter in some conditions.

    Under the place of each is the population's mean value in those conditions.
    """
    from scipy.sparse import coo_array  # Here, since a maximum does not need it.

    structure = problem.structure
    people = structure.factors[0]
    everywhere = np.ones(len(people.levels.codes))
    found = {}
    for name in problem.model.likelihood.hints.straight:
        block = structure.blocks[name]
        designs = {
            i: everywhere if effect.values is None else effect.values
            for i, effect in enumerate(people.effects)
            if effect.parameter == name and structure.fixed.get(effect.sd) != 0
        }
        indicators = {i: x for i, x in designs.items() if np.isin(x, (0, 1)).all()}
        if block.parameter.link.name != "log" or np.any(sum(indicators.values()) > 1):
            continue
        of_cells = problem.coefficients.linear(block, block.matrix.values).rows
        places = people.levels.codes, structure.cells_of_rows(block)
        for i, indicator in indicators.items():
            counts = coo_array((indicator, places), shape=(len(people.levels), len(of_cells)))
            found[i] = counts @ of_cells / counts.sum(axis=1).clip(1)[:, None]
    return found
