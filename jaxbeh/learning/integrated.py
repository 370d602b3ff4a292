"""The method "grid" for one learner: how many nodes to use, and when to take the fixed grid."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.notes import WHERE
from jaxbeh.learning import fixed_grid, grid
from jaxbeh.learning.density import Assumptions, Joint
from jaxbeh.learning.estimate import LEVELS, Curves, LearnerEstimate, Summary
from jaxbeh.learning.learners import Learner
from jaxbeh.learning.likelihood import Parameters
from jaxbeh.learning.model import NEAR_CHANCE, Learning
from jaxbeh.learning.problem import LearningProblem

_ALL_FREE = Parameters(*[np.float64("nan")] * 6)
_LEAST_EFFECTIVE = 0.2  # Of the nodes. A sound fit has over half.
# Numbers of nodes, which a lattice needs to be prime. Each is about four times the last.
_NODES = (61, 251, 1021, 4093)
_NODES_WITH_TIMES = {"short": 1021, "middling": 331, "long": 251}
_WIDEST = 20  # A band of states this wide is too coarse at its edge, beside a streak.
_NARROWEST_START = 0.5  # The least SD of the prior on x0 that the fixed grid is trusted with.
_FAILED = (
    f"The fit did not converge{WHERE}: the grid could not follow the posterior. Loosen any priors, "
    "or use method='nuts'."
)


def centred(model: Learning, learner: Learner, length: int) -> Joint:
    """With the mean log time taken out of the times and of `alpha`."""
    level = np.float64(learner.mean_log_time)
    run = learner.padded()
    run = run._replace(y=run.y - level * run.timed)
    fixed = _ALL_FREE._replace(**{name: np.float64(value) for name, value in model.fixed.items()})
    fixed = fixed._replace(alpha=fixed.alpha - level)
    priors = {name: prior for name, prior in model.priors.items() if name != "x0"}
    assumptions = Assumptions(fixed, model.start_prior, priors, level)
    return Joint.of(run, assumptions, length, timed=learner.has_times)


def is_plain(model: Learning) -> bool:
    """Whether the fixed grid can fit it."""
    if model.rt or model.given_values or model.priors.keys() - {"x0"}:
        return False
    return model.start_prior.sd >= _NARROWEST_START


def above_chance(learner: Learner) -> Float[np.ndarray, " steps"]:
    """From accuracy alone, whatever the model and the method. It is NaN if there is no answer.

    As a test against chance, it has the sceptical prior that the learner starts near chance.
    """
    if not learner.has_answers:
        return np.full(learner.length, np.nan)
    assumptions = Assumptions(_ALL_FREE, NEAR_CHANCE, {}, np.float64(0))
    joint = Joint.of(learner.padded(), assumptions, learner.program_length, timed=False)
    probabilities, effective = grid.above_zero(joint, _NODES[0])
    if not effective >= _LEAST_EFFECTIVE * _NODES[0]:
        probabilities = fixed_grid.posterior(learner, NEAR_CHANCE).p_above_chance
    return probabilities[1 : learner.length + 1]


def _usual_nodes(learner: Learner) -> int:
    """Short runs leave the parameters loose, and can afford more nodes."""
    return _NODES_WITH_TIMES[learner.duration] if learner.has_times else _NODES[0]


def _on_nodes(model: Learning, learner: Learner) -> tuple[grid.NodePosterior, bool]:
    """With whether it converged."""
    joint = centred(model, learner, learner.program_length)
    usual = _usual_nodes(learner)
    enough = _LEAST_EFFECTIVE * usual
    posterior = grid.posterior(joint, usual)
    if not (posterior.effective > enough or is_plain(model)):
        posterior = grid.posterior(joint, next(nodes for nodes in _NODES if nodes > 2 * usual))
    return posterior, bool(posterior.effective > enough and np.isfinite(posterior.state).all())


def _needs_fixed_grid(learner: Learner, posterior: grid.NodePosterior, converged: bool) -> bool:
    bands = np.asarray(posterior.state)[:, 1 : learner.length + 1]
    return not (converged and np.ptp(bands, axis=0).max() < _WIDEST)


def on_grid(problem: LearningProblem, group: int) -> LearnerEstimate:
    model = cast(Learning, problem.model)
    learner = problem.learners[group]
    posterior, converged = _on_nodes(model, learner)
    if is_plain(model) and _needs_fixed_grid(learner, posterior, converged):
        return _on_fixed_grid(problem, group)
    level = learner.mean_log_time
    at_nodes = posterior.parameters._replace(alpha=posterior.parameters.alpha + level)
    parameters = {"x0": Summary.of(posterior.state[:, 0])}
    for name in ("q", "alpha", "beta", "r") if learner.has_times else ("q",):
        parameters[name] = _weighted_summary(getattr(at_nodes, name), posterior.weights)
    steps = np.s_[..., 1 : learner.length + 1]
    curves = Curves(
        posterior.state[steps],
        posterior.log_rt[steps] + level if learner.has_times else None,
        posterior.p_improved[steps],
    )
    log_likelihood = posterior.log_likelihood + learner.log_orders - learner.run.y.sum()
    return _estimate(problem, group, converged, log_likelihood, curves, parameters)


def _on_fixed_grid(problem: LearningProblem, group: int) -> LearnerEstimate:
    learner = problem.learners[group]
    posterior = fixed_grid.posterior(learner, cast(Learning, problem.model).start_prior)
    converged = fixed_grid.resolves(learner) and all(np.isfinite(x).all() for x in posterior)
    state = posterior.state
    curves = Curves(state[:, 1:], None, posterior.p_improved[1:])
    parameters = {"q": Summary.of(posterior.q), "x0": Summary.of(state[:, 0])}
    return _estimate(problem, group, converged, posterior.log_likelihood, curves, parameters)


def _estimate(
    problem: LearningProblem,
    group: int,
    converged: bool,
    log_likelihood: float,
    curves: Curves,
    parameters: Mapping[str, Summary],
) -> LearnerEstimate:
    return LearnerEstimate(
        problem,
        group,
        converged,
        log_likelihood=log_likelihood,
        notes=[] if converged else [_FAILED],
        curves=curves,
        parameters=parameters,
    )


def _weighted_summary(
    values: Float[np.ndarray, " #nodes"], weights: Float[np.ndarray, " nodes"]
) -> Summary:
    values = np.broadcast_to(values, weights.shape)[weights > 0]
    weights = weights[weights > 0]
    if not len(weights):
        return Summary(np.nan)
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return Summary.of(np.interp(LEVELS, below, values[order]))


def pairwise(
    model: Learning, learner: Learner, chosen: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some some"]:
    """The probability that each column's state exceeds each earlier row's."""
    given = centred(model, learner, learner.program_length), _usual_nodes(learner), chosen + 1
    if learner.duration == "long" and (normal := grid.pairwise_if_normal(*given)) is not None:
        return normal
    if is_plain(model) and _needs_fixed_grid(learner, *_on_nodes(model, learner)):
        return fixed_grid.pairwise(learner, model.start_prior, chosen)
    probabilities = grid.pairwise(*given)
    # Holding a state can put the nodes in doubt where the fit itself was not.
    if is_plain(model) and np.isnan(probabilities).any():
        return fixed_grid.pairwise(learner, model.start_prior, chosen)
    return probabilities
