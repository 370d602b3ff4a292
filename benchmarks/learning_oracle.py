"""The default learning model as a plain NumPyro program, to check the grid against a long run."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import MCMC, NUTS

import jaxbeh as jb


def program(correct, y, chance):
    x0 = numpyro.sample("x0", dist.Normal(0, 3))
    walk = jnp.cumsum(numpyro.sample("steps", dist.Normal().expand([len(y)])))
    x = numpyro.deterministic("x", x0 + numpyro.sample("sd", dist.HalfNormal(0.5)) * walk)
    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    noise, coupling = (
        jnp.exp(numpyro.sample("log_noise", flat)),
        numpyro.sample("coupling", dist.Normal(0, 0.5)),
    )
    # Under a flat prior on alpha, the mean level of the times is flat too.
    mean = numpyro.deterministic(
        "y", numpyro.sample("level", flat) + coupling * noise * (walk - walk.mean())
    )
    answers = dist.Bernoulli(logits=jnp.log(chance / (1 - chance)) + x).mask(~jnp.isnan(correct))
    numpyro.sample("correct", answers, obs=jnp.nan_to_num(correct))
    numpyro.sample("times", dist.Normal(mean, noise).mask(~jnp.isnan(y)), obs=jnp.nan_to_num(y))


def curves(correct, rt, chance, draws):
    """The columns of `curves()`, and the states, from four chains of `draws`."""
    options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
    mcmc = MCMC(
        NUTS(program, target_accept_prob=0.9), num_warmup=1000, num_samples=draws, **options
    )
    with jax.enable_x64(True):
        mcmc.run(
            jax.random.key(0), jnp.asarray(correct, float), jnp.log(jnp.asarray(rt, float)), chance
        )
        drawn = jax.device_get(mcmc.get_samples())
    found = {"p_improved": (drawn["x"] > drawn["x0"][:, None]).mean(0)}
    accuracy = 1 / (1 + np.exp(-drawn["x"]) * (1 - chance) / chance)
    for name, values in ("accuracy", accuracy), ("rt", np.exp(drawn["y"])), ("state", drawn["x"]):
        for end, level in ("", 0.5), ("_lower", 0.025), ("_upper", 0.975):
            found[name + end] = np.quantile(values, level, axis=0)
    return found, drawn["x"]


def main(path, blocks=20):
    """The largest gap between the default and NUTS, in blocks spread through a real study."""
    every = [own for _, own in pd.read_csv(path).groupby(["subject", "block"])]
    rows = []
    for own in every[:: len(every) // blocks][:blocks]:
        exact, _ = curves(own["correct"].to_numpy(), own["rt"].to_numpy(), 1 / 3, 8000)
        ours = jb.fit(jb.Learning(1 / 3, rt="rt"), own).curves()
        rows.append({name: np.abs(ours[name] - x).max() for name, x in exact.items()})
        print(len(own), "trials:", *(f"{x:.3f}" for x in rows[-1].values()), flush=True)
    print(pd.DataFrame(rows).agg(["median", "max"]).T.round(3))


if __name__ == "__main__":
    main(sys.argv[1])
