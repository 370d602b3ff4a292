"""Whether default intervals cover the truth when slow or fast trials are missing.

Each experiment has two conditions that differ in the threshold, and 2% contaminants. It is trimmed
or timed out in one of the ways that labs' files are, and then fitted with no option.
"""

import argparse

import numpy as np
import pandas as pd

import jaxbeh as jb
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request

NDT = 0.25
MODELS = {
    "race": (jb.RDM, "k", {"v": [1.0, 2.5], "A": 0.5, "k": [1.0, 0.6]}),
    "lba": (jb.LBA, "k", {"v": [1.0, 2.5], "A": 0.8, "k": [0.8, 0.5]}),
    "wiener": (jb.Wiener, "a", {"v": 1.5, "a": [1.7, 1.2], "z": 0.5, "sv": 0.8}),
}
FRAME = 1 / 60


def whole(name, studies, people, trials, seed, contaminant=0.02):
    """With times in whole milliseconds. Several people differ about the same population."""
    kind, threshold, true = MODELS[name]
    one = pd.DataFrame({"E": ["accuracy", "speed"] * 2, "S": ["left"] * 2 + ["right"] * 2})
    design = one.iloc[np.resize(np.arange(4), studies * people * trials)].reset_index(drop=True)
    design["study"] = design.index // (people * trials)
    true = true | {"ndt": NDT, "contaminant": contaminant}
    if people == 1:
        model = kind(f"{threshold} ~ E", stimulus="S")
    else:
        design["subject"] = design.index // trials
        model = kind(f"{threshold} ~ E", stimulus="S", subject="subject")
        true |= {"sd": 0.15}
    data = jb.simulate(model, true, design, seed=seed)
    return model, data.assign(rt=(1000 * data["rt"]).round().clip(lower=1))


def is_slow(data, share):
    return data["rt"] > data["rt"].quantile(1 - share)


def trimmed(data, share):
    return data[~is_slow(data, share)]


def replaced(data, share, rt, choice):
    slow = is_slow(data, share)
    return data.assign(rt=data["rt"].mask(slow, rt), choice=data["choice"].mask(slow, choice))


def logged(data, share, choice=None):
    """At the limit, give or take a frame. By default it counts as an error."""
    jitter = np.random.default_rng(0).uniform(-FRAME, FRAME, len(data))
    limit = (data["rt"].quantile(1 - share) + 1000 * jitter).round()
    wrong = data["S"].map({"left": "right", "right": "left"})
    return replaced(data, share, pd.Series(limit, data.index), wrong if choice is None else choice)


def coded(data, share, code):
    return replaced(data, share, code, data["S"].map({"left": "right", "right": "left"}))


def beyond_sds(data, *columns):
    people = ["subject"] if "subject" in data else ["study"]
    times = data.groupby([*people, *columns])["rt"]
    return data[data["rt"] <= times.transform("mean") + 2.5 * times.transform("std")]


def only_correct_trimmed(data):
    """At the mean + 2.5 SD of the correct responses. Slow errors stay."""
    is_correct = data["choice"] == data["S"]
    return pd.concat([beyond_sds(data[is_correct]), data[~is_correct]]).sort_index()


def with_straggler(data):
    """The slowest 10% are trimmed, but for one trial of each study."""
    escaped = data[is_slow(data, 0.1)].groupby("study").head(1).assign(rt=2500.0)
    return pd.concat([trimmed(data, 0.1), escaped]).sort_index()


SCENARIOS = {"whole": lambda data: data}
for percent in 2, 5, 10:
    SCENARIOS |= {
        f"trimmed-{percent}": lambda data, x=percent / 100: trimmed(data, x),
        f"unanswered-{percent}": lambda data, x=percent / 100: replaced(data, x, np.nan, None),
        f"logged-{percent}": lambda data, x=percent / 100: logged(data, x),
        f"labelled-{percent}": lambda data, x=percent / 100: logged(data, x, "timeout"),
        f"999-{percent}": lambda data, x=percent / 100: coded(data, x, 999),
        f"9999-{percent}": lambda data, x=percent / 100: coded(data, x, 9999),
    }
SCENARIOS |= {
    "sd-person": beyond_sds,
    "sd-condition": lambda data: beyond_sds(data, "E"),
    "sd-correct": only_correct_trimmed,
    "straggler": with_straggler,
    "fast-5": lambda data: data[data["rt"] > data["rt"].quantile(0.05)],
    "fast-and-slow-5": lambda data: data[data["rt"].between(*data["rt"].quantile([0.05, 0.95]))],
}


def judged(name, model, data):
    """For each cell but the contaminant's: how often it is covered, and its median width."""
    method = "laplace" if model.subject else "mle"
    fit = jb.fit(model, data, by="study", method=method)
    true = {**MODELS[name][2], "ndt": NDT}
    cells = fit.cells()
    cells = cells[cells["parameter"].isin(true)]
    level = cells.groupby(["study", "parameter"]).cumcount()
    truth = [np.ravel(true[x])[i] for x, i in zip(cells["parameter"], level, strict=True)]
    cells = cells.assign(
        cell=cells["parameter"] + level.astype(str),
        covered=(cells["lower"] <= truth) & (truth <= cells["upper"]),
        width=cells["upper"] - cells["lower"],
    ).groupby("cell", sort=False)
    return cells["covered"].mean(), cells["width"].median(), fit.overview()["converged"].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--scenarios", nargs="+", default=[*SCENARIOS, "width"])
    parser.add_argument("--trials", nargs="+", type=int, default=[200, 1000])
    parser.add_argument("--people", type=int, default=1, help="above 1, there are group effects")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--contaminant", type=float, default=0.02, help="their true share")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.models:
        for trials in options.trials:
            size = options.studies, options.people, trials
            model, data = whole(name, *size, options.seed, options.contaminant)
            report(f"{name} {options.people} x {trials}", name, model, data, options.scenarios)


def report(title, name, model, data, scenarios):
    """Files that are read as the same trials have the same fit, so that is made once."""
    results = {}

    def of(scenario):
        damaged = SCENARIOS[scenario](data)
        read = prepare(model, Request(damaged, by=("study",))).trials.frame
        key = pd.util.hash_pandas_object(read[["rt", "choice"]].astype(str)).sum()
        if key not in results:
            results[key] = judged(name, model, damaged)
        return results[key]

    for scenario in scenarios:
        if scenario == "width":
            plain = type(model).from_plain(model.to_plain() | {"truncation": None})
            ratios = of("whole")[1] / judged(name, plain, data)[1]
            said = " ".join(f"{cell} {ratio:.2f}" for cell, ratio in ratios.items())
        else:
            covered, _, converged = of(scenario)
            said = " ".join(f"{cell} {share:.1%}" for cell, share in covered.items())
            said += f" converged {converged:.1%}"
        print(f"{title} {scenario:16} {said}", flush=True)


if __name__ == "__main__":
    main()
