"""How often a contrast finds an effect that is not there, when people differ.

A case is `MODEL:PARAMETER:DESIGN`, such as `SDT:d:within`, and any part may be `*`. The designs:

within   Each person is in both conditions. Their effects differ, and the mean effect is 0.
between  Two groups are drawn from one population.
halves   Two groups are drawn at random from the people of a real experiment. It needs `--data`.

The chosen parameters of a model are all compared in one fit, so a batch of studies tests them all.
"""

import argparse
import fnmatch
import itertools
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxbeh as jb
from jaxbeh.catalogue import MODELS

RATINGS = {"stimulus": "old", "rating": "rating", "count": "n", "ratings": [1, 2, 3, 4, 5, 6]}
OF_DETECTION = {"d": 1.5, "c": 0.1, "sigma_d": 0.5, "sigma_c": 0.3}


class Simulated(NamedTuple):
    """`sds` has each parameter that is compared, and the SD of a person's value in a condition."""

    model: str
    true: dict
    sds: dict
    options: dict
    rows: pd.DataFrame | None  # One person's counts in one condition, or None for single trials.
    formulas: tuple = ()  # Those that the model has by default.
    method: str = "laplace"


class Real(NamedTuple):
    model: str
    file: str
    where: dict
    group_size: int
    parameters: tuple
    options: dict
    formulas: tuple = ()
    method: str = "laplace"


def of_example(name, sds, formulas=(), **true):
    entry = MODELS[name]
    true = {**entry.example.true, "sd": entry.example.sd, **true}
    return Simulated(name, true, sds, entry.example_options, None, formulas)


OF_RACES = {"v": 0.2, "A": 0.2, "k": 0.15, "ndt": 0.1, "contaminant": 0.7}
OF_MIXTURES = {"weight[1]": 0.5, "mean[1]": 0.02, "mean[2]": 0.03, "sd[1]": 0.25, "sd[2]": 0.25}
SIMULATED = {
    "SDT": Simulated(
        "SDT",
        OF_DETECTION,
        {"d": 0.3, "c": 0.15},
        {"variance": "equal"},
        pd.DataFrame({"n_signal": [150], "n_noise": 150}),
        method="mle",
    ),
    "Ratings": Simulated(
        "SDT",
        OF_DETECTION | {"sigma_s": 1.3, "width": 0.5, "sigma_width": 0.3},
        {"d": 0.3, "c": 0.15, "sigma_s": 0.2},
        RATINGS,
        pd.DataFrame({"old": [0, 1], "n": 150}),
    ),
    "RDM": of_example("RDM", OF_RACES, ["v ~ match"], contaminant=0.02),
    "LBA": of_example("LBA", OF_RACES | {"sv": 0.15}, ["v ~ match"], contaminant=0.02),
    "Wiener": of_example(
        "Wiener",
        {"v": 0.3, "a": 0.15, "sv": 0.4, "ndt": 0.1, "contaminant": 0.7},
        contaminant=0.02,
    ),
    "LNR": of_example("LNR", {"m": 0.15, "s": 0.15, "ndt": 0.1}, ["m ~ match"]),
    "Times": of_example("Times", {"mu": 0.03, "sigma": 0.2, "tau": 0.2}),
    "Mixture": of_example("Mixture", OF_MIXTURES),
    "PooledMixture": of_example("Mixture", OF_MIXTURES)._replace(method="mle"),
    "LearningRace": of_example(
        "LearningRace", {"v": 0.2, "A": 0.2, "k": 0.15, "ndt": 0.1, "q": 0.5, "share": 0.4}
    ),
}
OF_FORSTMANN = {"choice": "R", "stimulus": "S"}


def of_forstmann(name, options=OF_FORSTMANN):
    case = SIMULATED[name]
    return Real(
        name, "forstmann.csv", {"E": "accuracy"}, 9, tuple(case.sds), options, case.formulas
    )


REAL = {
    "Ratings": Real(
        "SDT",
        "roc8_counts.csv",
        {"experiment": "Onyper_2010-Words"},
        20,
        ("d", "c", "sigma_s"),
        {"stimulus": "stimulus", "rating": "rating", "count": "n"},
    ),
    **{name: of_forstmann(name) for name in ("RDM", "LBA", "Wiener", "LNR")},
    "Times": of_forstmann("Times", {}),
}
# The simulated diffusion has only accuracy, and so no bias.
REAL["Wiener"] = REAL["Wiener"]._replace(parameters=("v", "a", "z", "sv", "ndt", "contaminant"))
REAL["RDM-speed"] = REAL["RDM"]._replace(where={"E": "speed"})


def with_terms(formulas, parameters, terms):
    """The `formulas`, with these `terms` added for each of the `parameters`."""
    sides = dict(formula.split(" ~ ") for formula in formulas)
    for name in parameters:
        sides[name] = f"{sides[name]} + {terms}" if name in sides else terms
    return [f"{name} ~ {side}" for name, side in sides.items()]


def simulated_studies(case, parameters, design, people, trials, seeds):
    """Each person's value is drawn anew in each condition, so no condition is special."""
    units = pd.DataFrame(itertools.product(range(people), "ab"), columns=["subject", "condition"])
    if design == "between":
        units = units[(units["subject"] % 2 == 0) == (units["condition"] == "a")]
    of_unit = pd.DataFrame(index=range(trials)) if case.rows is None else case.rows
    rows = units.assign(unit=range(len(units))).merge(of_unit, how="cross")
    formulas = with_terms(case.formulas, parameters, "(1 | unit)")
    true = case.true | {f"sd({name} | unit)": case.sds[name] for name in parameters}
    if case.model == "Mixture" and not any(name.startswith("mean") for name in parameters):
        formulas = [*formulas, "mean ~ 1"]  # Otherwise they would follow the weight's formula.
    model = getattr(jb, case.model)(*formulas, subject="subject", **case.options)
    for seed in seeds:
        drawn = jb.simulate(model, true, rows, seed=seed)
        yield drawn.drop(columns=["unit", *drawn.filter(like="true_")])


def random_halves(case, folder, trials, seeds):
    """Each study keeps other `trials` of each person, unless the data are counts."""
    data = pd.read_csv(folder / case.file)
    for name, value in case.where.items():
        data = data[data[name] == value]
    for seed in seeds:
        ids = np.random.default_rng(seed).permutation(data["subject"].unique())
        conditions = dict(zip(ids, np.repeat(["a", "b"], case.group_size), strict=False))
        study = data.assign(condition=data["subject"].map(conditions)).dropna(subset="condition")
        if "count" not in case.options:
            study = study.sample(frac=1, random_state=seed).groupby("subject").head(trials)
        yield study.sort_index()


def report(name, case, parameters, studies, method, draws):
    """All the studies are in one fit, so that those of like size share compiled programs."""
    start = time.process_time()
    method = method or case.method
    is_apart = method in ("em", "moments")  # They take no formulas, so each condition has a fit.
    formulas = with_terms(case.formulas, [] if is_apart else parameters, "condition")
    model = getattr(jb, case.model)(*formulas, subject="subject", **case.options)
    data = pd.concat([x.assign(study=i) for i, x in enumerate(studies)], ignore_index=True)
    by = ["study", "condition"] if is_apart else "study"
    lengths = {"chains": 1, "warmup": 200, "draws": draws} if draws else {}
    fit = jb.fit(model, data, by=by, method=method, **lengths)
    converged = fit.overview().groupby("study")["converged"].all()
    for parameter in parameters:
        rows = fit.contrast(parameter, "condition", within="study" if is_apart else None)
        rows = rows.groupby("study").tail(1).set_index("study")  # Of drifts, the matching one.
        rows = rows.dropna(subset=["lower", "upper"])
        found = (rows["lower"] > 0) | (rows["upper"] < 0)
        of_converged = found[converged.loc[rows.index]]
        print(
            f"{name.format(parameter)} by {method}: {of_converged.sum()} false positives in the "
            f"{len(of_converged)} studies that converged ({of_converged.mean():.1%}), and "
            f"{found.sum()} in all {len(found)} ({time.process_time() - start:.0f} s)",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=["*"], help="by default, all")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first study")
    parser.add_argument("--people", type=int, default=24, help="in a simulated study")
    parser.add_argument("--trials", type=int, default=100, help="of a person in a condition")
    parser.add_argument("--method", help="by default, the quickest that each case has")
    parser.add_argument("--draws", type=int, help="for NUTS: one short chain, not its four")
    parser.add_argument("--data", type=Path, help="a folder of the real data")
    parser.add_argument("--list", action="store_true", help="only name the cases")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.studies)
    how = given.method, given.draws

    def is_run(name):
        patterns = (pattern.replace("[", "[[]") for pattern in given.cases)
        is_chosen = any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
        if is_chosen and given.list:
            print(name)
        return is_chosen and not given.list

    for label, case in SIMULATED.items():
        for design in "within", "between":
            parameters = [name for name in case.sds if is_run(f"{label}:{name}:{design}")]
            if parameters:
                size = given.people, given.trials
                studies = simulated_studies(case, parameters, design, *size, seeds)
                report(f"{label}:{{}}:{design}", case, parameters, studies, *how)
    for label, case in REAL.items():
        parameters = [name for name in case.parameters if is_run(f"{label}:{name}:halves")]
        if parameters and given.data:
            studies = random_halves(case, given.data, given.trials, seeds)
            report(f"{label}:{{}}:halves", case, parameters, studies, *how)


if __name__ == "__main__":
    main()
