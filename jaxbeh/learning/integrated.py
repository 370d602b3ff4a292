"""The methods that integrate the parameters out: the grid, and NUTS on the same model."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.draws import standard_error
from jaxbeh.errors import ModelError
from jaxbeh.learning import fixed_grid, grid
from jaxbeh.learning.density import Assumptions
from jaxbeh.learning.learners import Steps
from jaxbeh.learning.likelihood import Parameters, Run
from jaxbeh.learning.model import Learning
from jaxbeh.learning.outcome import LEVELS, Outcome
from jaxbeh.numerics.precision import fetch

_FREE = Parameters(*[np.float64("nan")] * 6)
_LEAST_EFFECTIVE = 0.2  # Of the nodes. A sound fit has over half.
# Numbers of nodes, which a lattice needs to be prime. Each is about four times the last.
_NODES = (61, 251, 1021, 4093)
_WIDEST = 20  # A band of states this wide is too coarse at its edge, beside a streak.
_MIDDLING = 331


def require_usable_priors(model: Learning) -> None:
    if "rho" in model.priors:
        raise ModelError("This method holds rho at 1, or where `fixed` puts it. Use method='mle'.")
    if "x0" in model.priors and type(model.priors["x0"]).__name__ != "Normal":
        raise ModelError("The prior on x0 must be a Normal.")


def centred(model: Learning, steps: Steps) -> tuple[Run, Assumptions]:
    """With the mean log time taken out of the times and of `alpha`."""
    run, fixed = (
        steps.padded(),
        _FREE._replace(**{n: np.float64(x) for n, x in model.fixed.items()}),
    )
    run = run._replace(y=run.y - steps.level * run.timed)
    level = np.float64(steps.level)
    return run, Assumptions(fixed._replace(alpha=fixed.alpha - level), dict(model.priors), level)


def is_plain(model: Learning) -> bool:
    """Whether it is the very model that `above_chance` uses."""
    return not (model.rt or model.fixed or model.priors)


def above_chance(steps: Steps) -> Float[np.ndarray, " trials"]:
    """From accuracy alone and under the default priors, whatever the model and the method.

    It is NaN if there is no answer.
    """
    if not steps.answered:
        return np.full(steps.length, np.nan)
    assumptions = Assumptions(_FREE, {}, np.float64(0))
    found = grid.posterior(steps.padded(), assumptions, n=_NODES[0], timed=False, whole=False)
    if float(found.effective) < _LEAST_EFFECTIVE * _NODES[0]:
        return fixed_grid.posterior(steps).p_above_chance[1:]
    return fetch(found.p_above_chance)[1 : steps.length + 1]


def _usual_nodes(steps: Steps) -> int:
    """Short runs leave the parameters loose, and can afford more nodes."""
    length = len(steps.padded().y)
    timed = _NODES[2] if length <= 50 else _MIDDLING if length <= 400 else _NODES[1]
    return timed if steps.timed else _NODES[0]


def _on_nodes(model: Learning, steps: Steps) -> tuple[Any, bool]:
    """The `grid.Posterior` as NumPy arrays, and whether it converged."""
    run, assumptions = centred(model, steps)
    usual = _usual_nodes(steps)
    found: Any = None
    for n in (usual, next(n for n in _NODES if n > 2 * usual)):
        found = fetch(grid.posterior(run, assumptions, n=n, timed=steps.timed, whole=True))
        if found.effective > _LEAST_EFFECTIVE * usual or is_plain(model):
            break
    enough = found.effective > _LEAST_EFFECTIVE * usual
    return found, bool(enough and np.isfinite(found.state).all())


def _needs_fixed_grid(steps: Steps, found: grid.Posterior, converged: bool) -> bool:
    bands = np.asarray(found.state)[:, 1 : steps.length + 1]
    return not (converged and np.ptp(bands, axis=0).max() < _WIDEST)


def on_grid(model: Learning, steps: Steps) -> Outcome:
    found, converged = _on_nodes(model, steps)
    if is_plain(model) and _needs_fixed_grid(steps, found, converged):
        return _on_fixed_grid(steps)
    own, p = np.s_[..., 1 : steps.length + 1], found.p._replace(alpha=found.p.alpha + steps.level)
    estimates = {
        name: _weighted_summary(
            np.broadcast_to(getattr(p, name), found.weights.shape), found.weights
        )
        for name in ("q", *("alpha", "beta", "r") * steps.timed)
    }
    return Outcome(
        estimates | {"x0": _summary(found.state[:, 0])},
        found.state[own],
        found.y[own] + steps.level if steps.timed else None,
        found.p_improved[own],
        float(found.log_likelihood) - steps.run.y.sum(),
        converged,
        p_above_chance=found.p_above_chance[own] if is_plain(model) else None,
    )


def _on_fixed_grid(steps: Steps) -> Outcome:
    found = fixed_grid.posterior(steps)
    return Outcome(
        {"q": _summary(found.q), "x0": _summary(found.state[:, 0])},
        found.state[:, 1:],
        None,
        found.p_improved[1:],
        found.log_likelihood,
        fixed_grid.resolves(steps) and all(np.isfinite(x).all() for x in found),
        p_above_chance=found.p_above_chance[1:],
    )


def _summary(quantiles: Float[np.ndarray, " 3"]) -> tuple[float, ...]:
    median, lower, upper = quantiles
    return median, standard_error(lower, upper), lower, upper


def _weighted_summary(
    values: Float[np.ndarray, " n"], weights: Float[np.ndarray, " n"]
) -> tuple[float, ...]:
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return _summary(np.interp(LEVELS, below, values[order]))


def pairwise(
    model: Learning, steps: Steps, chosen: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some some"]:
    if is_plain(model) and _needs_fixed_grid(steps, *_on_nodes(model, steps)):
        return fixed_grid.pairwise(steps, chosen)
    run, assumptions = centred(model, steps)
    n = _usual_nodes(steps)
    padded = np.resize(chosen + 1, -(-len(chosen) // 25) * 25)
    found = grid.pairwise(run, assumptions, padded, n=n, timed=steps.timed)
    found = np.asarray(found)[: len(chosen), : len(chosen)]
    # Holding a state can put the nodes in doubt where the fit itself was not.
    doubted = is_plain(model) and np.isnan(found).any()
    return fixed_grid.pairwise(steps, chosen) if doubted else found
