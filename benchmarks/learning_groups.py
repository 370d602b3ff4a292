"""Coverage of groups' learning curves, and false positives of their differences.

A group's curve depends only on its responses, so the first table leaves out the learners' own fits,
which take nearly all the time. The second goes through `jb.fit` and `contrast`.
"""

import argparse

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.special import expit, logit

import jaxbeh as jb
from jaxbeh.learning.bands import Observed, OfResponses

TRIALS = 50
SIZES = (4, 12, 60)
SCENARIOS = ("reversal", "fast start", "sudden drop", "near ceiling", "some never learn", "times")
_TRIAL = np.arange(TRIALS)


def true_curves(scenario, learners, generator):
    """Each learner's accuracy, or for "times" their log time."""
    level, onset = generator.normal(size=(2, learners, 1))
    if scenario == "reversal":
        return expit(-2.5 + 0.6 * level + 5 * expit((_TRIAL - 20 - 6 * onset) / 4))
    if scenario == "fast start":
        return np.tile(0.9 - 0.85 * np.exp(-_TRIAL / 4), (learners, 1))
    if scenario == "sudden drop":
        return expit(np.where(_TRIAL < 25, 2.2, -2.2) + 0.3 * level)
    if scenario == "near ceiling":
        return np.tile(expit(3 + level), TRIALS)
    if scenario == "some never learn":
        return 0.5 + 0.47 * (level > -0.67) * expit((_TRIAL - 15) / 3)
    return 0.3 * level + (0.6 + 0.2 * onset) * np.exp(-_TRIAL / 10)


def changed(scenario, curves, change):
    """By `change` in log odds, or by a fifth of it in log time."""
    return curves + change / 5 if scenario == "times" else expit(logit(curves) + change)


def mean_curve(scenario, curves):
    return np.exp(curves.mean(0)) if scenario == "times" else curves.mean(0)


def group_curve(scenario, curves, first_learner, generator):
    """Half of the runs end early, from trial 30 on."""
    if scenario == "times":
        values = generator.normal(curves, 0.3)
    else:
        values = generator.binomial(1, curves).astype(float)
    lengths = generator.integers(30, 71, (len(curves), 1))
    is_run = np.where(lengths > _TRIAL, 1, np.nan)
    observed = Observed(values * is_run, is_run, 0.5 * is_run)
    learners = first_learner + np.arange(len(curves))
    return OfResponses.of(observed, learners, "rt" if scenario == "times" else "accuracy")


def study(scenario, learners, generator):
    """The bands of a group and of its differences from three others."""

    def in_one_phase(curves):
        return changed(scenario, curves, generator.normal(0, 0.3, (len(curves), 1)))

    curves = true_curves(scenario, learners, generator)
    first = group_curve(scenario, in_one_phase(curves), 0, generator)
    again = group_curve(scenario, in_one_phase(curves), 0, generator)
    alike = in_one_phase(true_curves(scenario, 2 * learners, generator))
    alike = group_curve(scenario, alike, learners, generator)
    lower = changed(scenario, in_one_phase(true_curves(scenario, learners, generator)), -1)
    lower = group_curve(scenario, lower, learners, generator)
    return [
        band.limits
        for band in (first.band(), lower.less(first), alike.less(first), again.less(first))
    ]


def misses(limits, truth):
    """For each study and trial. It is NaN where one learner is left, and so there are no limits."""
    _, lower, upper = np.moveaxis(limits, 1, 0)
    return pd.DataFrame(np.where(np.isnan(lower), np.nan, (truth < lower) | (truth > upper)))


def of_responses(studies):
    rows = []
    for seed, scenario in enumerate(SCENARIOS):
        generator = np.random.default_rng(seed)
        everyone = true_curves(scenario, 100_000, generator)
        everyone = changed(scenario, everyone, generator.normal(0, 0.3, (len(everyone), 1)))
        truth = mean_curve(scenario, everyone)
        true_difference = mean_curve(scenario, changed(scenario, everyone, -1)) - truth
        for learners in SIZES:
            bands = np.array([study(scenario, learners, generator) for _ in range(studies)])
            curve, real, between, within = np.moveaxis(bands, 1, 0)
            row = {
                "covers": 1 - misses(curve, truth).stack().mean(),
                "worst trial": 1 - misses(curve, truth).mean().max(),
                "difference covers": 1 - misses(real, true_difference).stack().mean(),
                "false, between": misses(between, 0).stack().mean(),
                "worst, between": misses(between, 0).mean().max(),
                "false, within": misses(within, 0).stack().mean(),
                "worst, within": misses(within, 0).mean().max(),
                "power": misses(real, 0).stack().mean(),
                "width": np.nanmean(curve[:, 2] - curve[:, 1]),
            }
            rows.append({"scenario": scenario, "learners": learners} | row)
    print(f"Of {studies} studies each\n{pd.DataFrame(rows).round(3).to_string(index=False)}")


def of_fits(studies, rt):
    """Two alike groups of six in a reversal, by default and with the options of jaxbeh 0.1.0."""
    generator = np.random.default_rng(0)
    truth = true_curves("reversal", 100_000, generator).mean(0)
    p = true_curves("reversal", 12 * studies, generator).ravel()
    rat = np.arange(12 * studies).repeat(TRIALS)
    data = pd.DataFrame({"study": rat // 12, "group": rat % 2, "rat": rat})
    data["correct"] = generator.binomial(1, p)
    data["rt"] = generator.lognormal(-0.1 * logit(p), 0.25)
    earlier = {"priors": {"x0": dist.Normal(0, 1)}, "group_curves": "fitted"}
    rows = {}
    for name, options in {"default": {}, "0.1.0": earlier}.items():
        fit = jb.fit(jb.Learning(0.5, rt=rt, **options), data, by="rat")
        learners = fit.curves()
        covers = (learners["accuracy_lower"] <= p) & (p <= learners["accuracy_upper"])
        table = fit.contrast("accuracy", "group", within="study")
        levels = table[table["contrast"] != "1 - 0"]
        null = table[table["contrast"] == "1 - 0"]
        true = truth[levels["trial"] - 1]
        group_covers = (levels["lower"] <= true) & (true <= levels["upper"])
        rows[name] = {
            "learner covers": covers.mean(),
            "learner, trials 1-5": covers[learners["trial"] <= 5].mean(),
            "group covers": group_covers.mean(),
            "group, trials 1-5": group_covers[levels["trial"] <= 5].mean(),
            "false": (null["lower"] * null["upper"] > 0).mean(),
            "false, share": (null["above_chance_lower"] * null["above_chance_upper"] > 0).mean(),
            "converged": fit.overview()["converged"].mean(),
        }
    print(f"\nThrough jb.fit, {studies} studies\n{pd.DataFrame(rows).round(3)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--only", choices=["responses", "fits"])
    parser.add_argument("--times", action="store_true", help="The learners' fits use times too.")
    arguments = parser.parse_args()
    if arguments.only != "fits":
        of_responses(arguments.studies)
    if arguments.only != "responses":
        of_fits(arguments.studies, "rt" if arguments.times else None)
