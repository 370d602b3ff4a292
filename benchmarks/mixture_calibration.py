"""With times taken as whole: how often `supported` is true, intervals cover, and a test rejects."""

import numpy as np
import pandas as pd

import jaxbeh as jb
from benchmarks.mixture_study import CHAPTER, SKEWED, chapter, table, with_strays
from jaxbeh.data.groups import split
from jaxbeh.mixture.support import table as judge
from jaxbeh.mixture.trials import MixtureTrials

SAMPLES = 400
TRUE = pd.Series(CHAPTER | {"boundary": 0.551})


def covered(summary):
    rows = summary[summary["parameter"].isin(TRUE.index)]
    true = TRUE[rows["parameter"]].to_numpy()
    inside = (rows["lower"] <= true) & (true <= rows["upper"])
    return inside.groupby(rows["parameter"]).mean().round(3).to_dict()


def support(generator):
    for name, draw in (SKEWED | {"chapter": chapter}).items():
        clean = draw(generator, (SAMPLES, 200))
        frames = np.round(np.round(clean * 60) / 60, 4)
        kinds = {"clean": clean, "strays": with_strays(generator, clean), "frames": frames}
        deadline = np.quantile(clean, 0.95)
        kinds |= {"5% trimmed": np.where(clean < deadline, clean, np.nan)}
        kinds |= {"5% timeouts": np.minimum(clean, deadline)}
        for kind, times in kinds.items():
            data = table(times).dropna()
            unfitted = MixtureTrials(
                jb.Mixture(truncation=None), data, ["subject"], np.arange(len(data))
            )
            found = judge(unfitted, split(data, ["subject"]))  # `fit.support()` alone.
            print(f"{name}, {kind}: supported {found['supported'].mean():.1%}", flush=True)


def by_person(generator):
    for trials in 200, 120, 60:
        fit = jb.fit(
            jb.Mixture(truncation=None), table(chapter(generator, (SAMPLES, trials))), by="subject"
        )
        print(f"{trials} trials: covered", covered(fit.summary()), flush=True)


def in_runs(generator):
    """A trial keeps the last one's class half the time, and otherwise draws its own."""
    rapid = generator.random((SAMPLES, 400)) < CHAPTER["weight[1]"]
    for t in range(1, rapid.shape[1]):
        rapid[:, t] = np.where(generator.random(SAMPLES) < 0.5, rapid[:, t - 1], rapid[:, t])
    fit = jb.fit(
        jb.Mixture(truncation=None), table(chapter(generator, rapid.shape, rapid)), by="subject"
    )
    print("400 trials in runs: covered", covered(fit.summary()), flush=True)


def pooled(generator):
    """People's weights differ about the chapter's, and their trials are independent."""
    for people, trials in (3, 200), (8, 200), (30, 200), (300, 20):
        weights = generator.beta(5.51, 4.49, (SAMPLES * people, 1))
        data = table(chapter(generator, (len(weights), trials), weights))
        data["study"] = data["subject"] // people
        fit = jb.fit(jb.Mixture(subject="subject", truncation=None), data, by="study")
        rejected = (fit.previous_trial()["p_value"] < 0.05).mean()
        print(f"{people} x {trials}: rejected {rejected:.1%}, covered", covered(fit.summary()))


if __name__ == "__main__":
    support(np.random.default_rng(0))
    by_person(np.random.default_rng(2))
    in_runs(np.random.default_rng(3))
    pooled(np.random.default_rng(1))
