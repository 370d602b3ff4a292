"""NUTS on the default model, with the states as well as the parameters."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array

from jaxbeh.core.draws import Draws, Varying, standard_error
from jaxbeh.core.notes import WHERE
from jaxbeh.core.request import Sampling
from jaxbeh.inference.nuts import sampler as nuts
from jaxbeh.inference.nuts.mode import find_mode
from jaxbeh.inference.progress import Advance
from jaxbeh.inference.target import Target
from jaxbeh.learning import chain, integrated
from jaxbeh.learning.chain import Sites
from jaxbeh.learning.density import Approximation, Learner
from jaxbeh.learning.learners import Steps
from jaxbeh.learning.likelihood import log_orders
from jaxbeh.learning.model import Learning
from jaxbeh.learning.outcome import LEVELS, Outcome

_SD = 0.4  # A typical sqrt(q).


def _program(learner: Learner, sites: Sites) -> None:
    """`alpha` and the states are written through the normal chain that `sites` make."""
    flat = dist.ImproperUniform(dist.constraints.real, (), (3,), validate_args=False)
    top: Any = numpyro.sample("top", flat)
    noise: Any = numpyro.sample("noise", dist.Normal().expand([len(learner.timed) + 1, 1]))
    sd, coupling, log_r = jax.nn.softplus(top[:1]) * _SD, top[1:2], top[2:]
    coupling = jnp.where(learner.answers.total.sum() > 0, coupling, -jnp.abs(coupling))
    p = learner.parameters(jnp.log(sd), coupling, jnp.exp(log_r))
    normal, slope, alpha, spread = learner.free_alpha(p, sites)
    drawn = learner.held("alpha", alpha + spread * noise[0])

    def back(after: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        return (now := step[0] * after + step[1]), now

    steps = normal.gain, jnp.sqrt(normal.noise) * noise[1:]
    x = (
        normal.mean
        + slope * (drawn - p.alpha)
        + jax.lax.scan(back, jnp.zeros(1), steps, reverse=True)[1]
    )
    mass = normal.log_mass + ((alpha - p.alpha) / spread) ** 2 / 2 + jnp.log(spread)
    mass += (learner.answers.log_prob(x) - sites.log_prob(x)).sum()
    p = p._replace(alpha=drawn)
    prior = (
        jax.nn.log_sigmoid(top[0])
        - 2 * (sd**2 + coupling**2)
        + learner.log_prior(p, jnp.log(sd), coupling)
    )
    # A log r that nothing uses still needs a proper density.
    idle = jnp.where(learner.is_free("r") & (learner.y is not None), 0, log_r**2 / 2)
    numpyro.factor("learner", (mass + prior - idle).sum())
    numpyro.deterministic("x", x[:, 0])
    numpyro.deterministic("p", jnp.concatenate([p.q, p.alpha, p.beta, p.r]))


@jax.jit
def _stand_ins(learner: Learner, r: Array) -> Sites:
    def improve(step: Array, last: Approximation) -> tuple[Approximation, Array]:
        now = learner.improve(jnp.full(1, np.log(_SD)), jnp.zeros(1), last, step)
        return now, now.movement[0]

    start = Approximation.of(chain.first_sites(learner.answers, 1), r)
    return chain.settle(improve, start, len(learner.timed)).sites


def posterior(model: Learning, steps: Steps) -> nuts.Posterior:
    run, assumptions = integrated.centred(model, steps)
    learner = Learner.of(run, assumptions, timed=steps.timed)
    r = run.y[run.timed > 0].var() + 1e-6 if steps.timed else 1.0
    target = Target.of(_program, learner, _stand_ins(learner, np.full(1, r)), local=["noise"])
    modes = [find_mode(target, target.flatten({"top": [0.0, x, np.log(r)]})) for x in (-0.3, 0.3)]
    names = _free(model, steps)

    def watch(values: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        every = _parameters(values, steps)
        shown = {name: every[name] for name in names} or {"state": values["x"][..., steps.length]}
        return shown, {"state": values["x"][..., 1 : steps.length + 1]}

    return nuts.Posterior(target, modes, watch)


def _free(model: Learning, steps: Steps) -> list[str]:
    names = ("q", "x0", *("alpha", "beta", "r") * steps.timed)
    return [name for name in names if name not in model.fixed]


def _parameters(values: dict[str, np.ndarray], steps: Steps) -> dict[str, np.ndarray]:
    q, alpha, beta, r = np.moveaxis(values["p"], 2, 0)
    return {"q": q, "x0": values["x"][..., 0], "alpha": alpha + steps.level, "beta": beta, "r": r}


def sample(
    model: Learning,
    steps: Steps,
    options: Sampling,
    generator: np.random.Generator,
    advance: Advance,
) -> Outcome:
    (target, modes, watch), names, last = posterior(model, steps), _free(model, steps), {}

    def keeping(values: dict[str, np.ndarray]) -> Any:
        last.update(_parameters(values, steps))
        return watch(values)

    found = nuts.sample(target, modes, keeping, options, generator, advance)
    x = found.effects["state"].reshape(-1, steps.length)
    x0, alpha, beta, r = (last[name].reshape(-1, 1) for name in ("x0", "alpha", "beta", "r"))
    y, z, own = alpha + beta * x, steps.run.offset + x, steps.run
    heights = own.correct * z - own.total * np.logaddexp(0, z) + np.asarray(log_orders(own))
    heights -= own.timed * ((np.log(2 * np.pi * r) + (own.y - y) ** 2 / r) / 2 + own.y)
    estimates = {}
    for name in names:
        median, lower, upper = np.quantile(last[name], LEVELS)
        mixed = found.verdict.population[name]
        estimates[name] = (
            median,
            standard_error(lower, upper),
            lower,
            upper,
            mixed.bulk,
            mixed.r_hat,
        )
    labels = [str(i + 1) for i in range(steps.length)]
    kept = {"state": Varying("step", labels, found.effects["state"].astype(np.float32))}
    return Outcome(
        estimates,
        np.quantile(x, LEVELS, axis=0),
        np.quantile(y, LEVELS, axis=0) if steps.timed else None,
        (x > x0).mean(0),
        float(heights.sum(1).mean()),
        found.verdict.converged,
        tuple(found.notes(WHERE)),
        draws=Draws({name: last[name] for name in names or ["x0"]}, kept, found.statistics),
    )
