"""A simulated study of emphasis on speed, with the design of Forstmann et al. (2008)."""

import numpy as np
import pandas as pd

import jaxbeh as jb

PLAIN = {"truncation": None, "priors": "flat"}  # The likelihood of whole data, with no weak prior.


def model(**options):
    return jb.RDM("v ~ match", "k ~ E", choice="R", stimulus="S", **options)


def simulate(people, trials, contaminant=0.0, seed=0):
    """The trials, and each person's true values in the order of `cells()`."""
    generator = np.random.default_rng(seed)
    design = pd.DataFrame(
        {
            "E": np.resize(["accuracy", "neutral", "speed"], trials),
            "S": np.resize(["left", "right"], trials),
        }
    )
    frames, truth = [], []
    for person in range(people):
        k = generator.uniform(0.7, 1.2)
        true = {
            "v": [generator.uniform(0.3, 2.2), generator.uniform(3, 5)],
            "A": [generator.uniform(0.1, 0.9)],
            "k": [k, k * generator.uniform(0.8, 1), k * generator.uniform(0.4, 0.7)],
            "ndt": [generator.uniform(0.18, 0.28)],
            "contaminant": [contaminant],
        }
        drawn = jb.simulate(model(), true, design, seed=int(generator.integers(2**31)))
        frames.append(drawn.assign(subject=person))
        truth.append(np.concatenate(list(true.values())))
    return pd.concat(frames, ignore_index=True), np.array(truth)


POPULATION = {
    "v": {True: 4.0, False: 1.0},
    "k": {"accuracy": 1.0, "neutral": 0.85, "speed": 0.55},
    "A": 0.5,
    "ndt": 0.23,
    "sd": 0.2,
    "sd(ndt | subject)": 0.1,
}


def design(people, trials):
    row = np.arange(people * trials)
    conditions = np.array(["accuracy", "neutral", "speed"])[row % 3]
    return pd.DataFrame(
        {"subject": row // trials, "E": conditions, "S": np.array(["left", "right"])[row % 2]}
    )


def population(people, trials, seed=0, **options):
    """A model in which everything varies by person, and trials simulated from it."""
    whole = model(subject="subject", **options)
    return whole, jb.simulate(whole, POPULATION, design(people, trials), seed=seed)


# On the log scale: centres of the priors, and for Forstmann et al. (2008) posterior
# means and SDs from an independent NumPyro program.
SEVEN = pd.DataFrame(
    {
        "v_match[True]": (3, 1.39, 0.07),
        "v_match[False]": (1, -0.19, 0.21),
        "k_E[accuracy]": (1, -0.03, 0.03),
        "k_E[neutral]": (1, -0.13, 0.03),
        "k_E[speed]": (1, -0.66, 0.08),
        "A": (0.5, -0.75, 0.14),
        "ndt": (0.15, -1.46, 0.02),
    },
    index=["centre", "mean", "sd"],
).T.assign(centre=lambda x: np.log(x["centre"]))


def seven_effects():
    """Independent effects, with N(centre, 1) on each log mean and HalfNormal(0.5) on each SD."""
    import numpyro.distributions as dist

    priors = {
        n: (dist.Normal if "_" in n else dist.LogNormal)(x, 1.0) for n, x in SEVEN["centre"].items()
    }
    options = {"subject": "subject", "correlate": "none", "contaminant": 0, "truncation": None}
    priors["sd"] = dist.HalfNormal(0.5)
    return jb.RDM("v ~ 0 + match", "k ~ 0 + E", choice="R", stimulus="S", priors=priors, **options)


def distance_from_reference(fit):
    """Of each log mean, in units of half a posterior SD, or of 0.02 if that is more."""
    found = fit.summary().set_index("parameter")["estimate"][SEVEN.index]
    found[["A", "ndt"]] = np.log(found[["A", "ndt"]])
    return (found - SEVEN["mean"]).abs() / np.maximum(SEVEN["sd"] / 2, 0.02)
