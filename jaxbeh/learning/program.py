"""What NUTS samples for one learner: the default model's states and parameters."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float
from scipy.special import expit

from jaxbeh import programs
from jaxbeh.core.draws import Draws, Varying
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.program import Program
from jaxbeh.learning import chain, integrated
from jaxbeh.learning.chain import Sites
from jaxbeh.learning.density import Approximation, Joint
from jaxbeh.learning.estimate import LEVELS, Curves, LearnerEstimate, Summary
from jaxbeh.learning.learners import Learner
from jaxbeh.learning.likelihood import Parameters
from jaxbeh.learning.model import Learning
from jaxbeh.learning.one_trial import OF_ANSWERS_AND_TIMES

_USUAL_SD = 0.4  # Of a step of the state.
_STARTING_COUPLINGS = (-0.3, 0.3)


def of_learner(model: Learning, learner: Learner) -> Program:
    joint = integrated.centred(model, learner, learner.padded_length)
    r = learner.log_times.var() + 1e-6 if learner.has_times else 1.0
    return Program(
        _sample,
        (joint, _stand_ins(joint, chain.first_sites(joint.answers, 1), np.full(1, r))),
        local=["noise"],
        starts=[{"top": [0.0, coupling, np.log(r)]} for coupling in _STARTING_COUPLINGS],
        named=partial(_named, model, learner),
        scored=partial(_scored, model, learner),
    )


def _sample(joint: Joint, sites: Sites) -> None:
    """`alpha` and the states are written through the normal chain that `sites` make."""
    flat = dist.ImproperUniform(dist.constraints.real, (), (3,), validate_args=False)
    top: Any = numpyro.sample("top", flat)
    noise: Any = numpyro.sample("noise", dist.Normal().expand([len(joint.timed) + 1, 1]))
    sd = jax.nn.softplus(top[:1]) * _USUAL_SD
    # With no answers, only the sign of beta says which way the state is up.
    coupling = jnp.where(joint.answers.total.sum() > 0, top[1:2], -jnp.abs(top[1:2]))
    log_r = top[2:]
    p = joint.parameters(jnp.log(sd), coupling, jnp.exp(log_r))
    normal, slope, alpha_mean, alpha_sd = joint.with_alpha_free(p, sites)
    alpha = joint.unless_fixed("alpha", alpha_mean + alpha_sd * noise[0])

    def step_back(after: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        gain, innovation = step
        now = gain * after + innovation
        return now, now

    steps = normal.gain, jnp.sqrt(normal.noise) * noise[1:]
    _, departures = jax.lax.scan(step_back, jnp.zeros(1), steps, reverse=True)
    x = normal.mean + slope * (alpha - p.alpha) + departures
    log_mass = normal.log_mass + ((alpha_mean - p.alpha) / alpha_sd) ** 2 / 2 + jnp.log(alpha_sd)
    log_mass += (joint.answers.log_prob(x) - sites.log_prob(x)).sum()
    p = p._replace(alpha=alpha)
    log_prior = (
        jax.nn.log_sigmoid(top[0])
        - 2 * (sd**2 + coupling**2)
        + joint.log_prior_ratio(p, jnp.log(sd), coupling)
    )
    # A log r that nothing uses still needs a proper density.
    of_unused_r = jnp.where(joint.is_free("r") & (joint.y is not None), 0, log_r**2 / 2)
    numpyro.factor("learner", (log_mass + log_prior - of_unused_r).sum())
    numpyro.deterministic("x", x[:, 0])
    numpyro.deterministic("p", jnp.concatenate([p.q, p.alpha, p.beta, p.r]))


@programs.jit
def _stand_ins(joint: Joint, first: Sites, r: Float[Array, " 1"]) -> Sites:
    """For the answers, at usual values of the parameters."""

    def improve(step: Array, last: Approximation) -> tuple[Approximation, Array]:
        now = joint.improve(jnp.full(1, np.log(_USUAL_SD)), jnp.zeros(1), last, step)
        return now, now.movement[0]

    return chain.settle(improve, Approximation.of(first, r), joint.answers.states).sites


def _named(model: Learning, learner: Learner, sites: Mapping[str, np.ndarray]) -> Draws:
    x = sites["x"]
    q, alpha, beta, r = np.moveaxis(sites["p"], 2, 0)
    parameters = {"q": q, "x0": x[..., 0]}
    if learner.has_times:
        parameters |= {"alpha": alpha + learner.mean_log_time, "beta": beta, "r": r}
    free = {name: draws for name, draws in parameters.items() if name not in model.fixed}
    labels = [str(step + 1) for step in range(learner.length)]
    states = Varying("step", labels, x[..., 1 : learner.length + 1].astype(np.float32))
    # The sampler's checks need something besides the states, even if every parameter is fixed.
    return Draws(free or {"last_state": x[..., learner.length]}, {"state": states})


def _scored(model: Learning, learner: Learner, estimate: Estimate) -> LearnerEstimate:
    population = estimate.draws.population
    free = {name: population[name].reshape(-1, 1) for name in model.free if name in population}
    p = Parameters(**model.fixed, **free)
    x = estimate.draws.effects["state"].values.reshape(-1, learner.length).astype(float)
    curves = Curves(
        np.quantile(x, LEVELS, axis=0),
        np.quantile(p.alpha + p.beta * x, LEVELS, axis=0) if learner.has_times else None,
        (x > p.x0).mean(0),
    )
    run = learner.run
    log_probs = programs.jit(OF_ANSWERS_AND_TIMES.log_prob)(
        correct=run.correct,
        rt=np.where(run.timed, np.exp(run.y), np.nan),
        chance=expit(run.offset),
        count=run.total,
        x=x,
        alpha=p.alpha,
        beta=p.beta,
        r=p.r,
    )
    return LearnerEstimate.of(
        estimate,
        log_likelihood=float(np.asarray(log_probs, dtype=float).sum(1).mean()),
        curves=curves,
        parameters={name: Summary.of(np.quantile(draws, LEVELS)) for name, draws in free.items()},
    )
