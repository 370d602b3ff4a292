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


def straight(problem: Problem) -> tuple[int, int] | None:
    """Where `Hints.straight` is in `theta` and among people's effects, if it is one of each."""
    name = problem.model.likelihood.hints.straight
    if name is None:
        return None
    structure = problem.structure
    block = structure.blocks[name]
    effects = structure.factors[0].effects
    places = [
        i for i, x in enumerate(effects) if x.parameter == name and structure.fixed.get(x.sd) != 0
    ]
    is_plain = block.is_constant and block.free and block.parameter.link.name == "log"
    if not is_plain or len(places) != 1 or effects[places[0]].values is not None:
        return None
    return block.span.start, places[0]
