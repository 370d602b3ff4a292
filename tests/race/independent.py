"""The study's likelihood and its profiles, from the textbook formulas and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from benchmarks.textbook_rdm import rdm_log_prob


def log_likelihood(person):
    """A function of: v for a mismatch and a match, A, k per emphasis, ndt and the stray share."""
    rt = person["rt"].to_numpy()
    emphasis = np.unique(person["E"].to_numpy(str), return_inverse=True)[1]
    correct = (person["R"] == person["S"]).to_numpy(int)
    stray = 1 / (np.pi * np.median(rt) * (1 + (rt / np.median(rt)) ** 2))

    def function(x):
        # Past four seconds the textbook form cancels, and a race contributes nothing anyway.
        usable = (rt > x[6] + 0.004) & (rt < 4)
        k = x[3:6][emphasis][:, None]
        race = rdm_log_prob(jnp.where(usable, rt, 0.6), correct, x[:2], x[2], k, x[6])
        return jnp.log((1 - x[7]) * jnp.where(usable, jnp.exp(race), 0) + x[7] * stray).sum()

    return function


def drop_when_held(person, estimate):
    """How far the penalised likelihood falls when `weights @ x` is held at a value."""
    likelihood = log_likelihood(person)
    most_plausible_A = 1.5 * np.sqrt(person["rt"].median() - 0.75 * person["rt"].quantile(0.01))
    strength = 1.5 * min(1, 100 / len(person))

    def log_prior(x):
        excess = jnp.maximum(x[2] / most_plausible_A - 1, 0)
        return jnp.log(x[7] * (1 - x[7]) ** 50) - strength * (jnp.sqrt(1 + excess**2) - 1)

    loss = jax.jit(jax.value_and_grad(lambda x: -likelihood(x) - log_prior(x)))
    scale = np.array([0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.02, 0.005]) / 5

    def scaled(u):
        value, gradient = loss(u * scale)
        return float(value), np.asarray(gradient) * scale

    def drop(weights, value):
        held = {"type": "eq", "fun": lambda u: weights @ (u * scale) - value}
        bounds = [(1e-4 / s, None) for s in scale]
        found = minimize(
            scaled, estimate / scale, jac=True, bounds=bounds, constraints=held, tol=1e-9
        )
        return found.fun - float(loss(estimate)[0])

    return drop
