"""A likelihood of your own: a race between responses that each take a Weibull time.

These few lines get formulas, group effects, a contaminant, deadlines, every engine and the report.
"""

import jax.numpy as jnp
import numpyro.distributions as dist
import pandas as pd

import jaxbeh as jb


def log_survival(rt, scale, shape, ndt):
    """Of no response by `rt`. `scale` has the options on its last axis."""
    t = jnp.where(rt > ndt, rt - ndt, 1)  # Mask the input too, or NaN reaches the gradient.
    each = -((t[..., None] / scale) ** shape[..., None])
    return jnp.where(rt > ndt, each.sum(-1), 0)


def log_prob(rt, choice, scale, shape, ndt):
    """The winner's hazard, times the probability that nothing has finished yet."""
    t = jnp.where(rt > ndt, rt - ndt, 1)
    winner = jnp.take_along_axis(scale, choice[..., None], axis=-1)[..., 0]
    log_hazard = jnp.log(shape / t) + shape * jnp.log(t / winner)
    return jnp.where(rt > ndt, log_hazard + log_survival(rt, scale, shape, ndt), -jnp.inf)


def sample(key, scale, shape, ndt):
    times = dist.Weibull(scale, shape[..., None]).sample(key)
    return times.argmin(-1), ndt + times.min(-1)


weibull_race = jb.Likelihood(
    log_prob,
    response="choice_and_time",
    parameters={
        "scale": jb.Parameter("usual time (s)", prior=dist.LogNormal(-0.5, 1), per_option=True),
        "shape": dist.LogNormal(0.7, 0.5),
        "ndt": dist.LogNormal(-1.6, 0.5),
    },
    sample=sample,
    log_survival=log_survival,
    name="Weibull race",
)

if __name__ == "__main__":
    formula = "scale ~ match + emphasis + (1 | subject)"
    model = jb.Custom(weibull_race, formula, correct="correct", deadline=1.0)
    rows = pd.MultiIndex.from_product([range(12), ["accuracy", "speed"] * 100])
    design = rows.to_frame(index=False, name=["subject", "emphasis"])
    true = {"scale": [1.0, 0.8, 0.5, 0.4], "shape": 2.5, "ndt": 0.2, "sd": 0.2}
    fit = jb.fit(model, jb.simulate(model, true, design), method="laplace")
    print(fit.headline(), fit.summary().round(3), sep="\n")
    print(fit.contrast("scale", "emphasis").round(3))
