"""What the weak prior of a maximum does to estimates from few trials, and to those from many."""

import argparse
import time

import numpy as np
import pandas as pd

import jaxbeh as jb

# Each model, and its true values.
CASES = {
    "rdm": (jb.RDM, {"v": [1, 2.5], "A": 0.5, "k": 1, "ndt": 0.25}),
    # Its A is about twice what the prior takes to be plausible.
    "rdm-wide": (jb.RDM, {"v": [2, 5], "A": 1.5, "k": 0.8, "ndt": 0.25}),
    "lba": (jb.LBA, {"v": [1, 2.5], "A": 0.5, "k": 1, "ndt": 0.25}),
    "wiener": (jb.Wiener, {"v": 1.5, "a": 1.5, "sv": 0.8, "ndt": 0.25}),
    "lnr": (jb.LNR, {"m": [-0.3, -1], "s": 0.5, "ndt": 0.25}),
}


def fitted(case, people, trials, **options):
    model, true = CASES[case]
    design = pd.DataFrame({"subject": np.arange(people).repeat(trials)})
    data = jb.simulate(model(correct="correct"), true, design, seed=trials)
    start = time.process_time()
    fit = jb.fit(model(correct="correct", **options), data, by="subject")
    seconds = time.process_time() - start
    converged = fit.overview()["converged"].mean()
    print(
        f"{case}, {people} x {trials} {options or ''}: {converged:.1%} converged, {seconds:.0f} s"
    )
    return fit


def recovery(case, people, trials):
    _, true = CASES[case]
    cells = fitted(case, people, trials).cells()
    rows = {}
    for name, values in true.items():
        of_parameter = cells[cells["parameter"] == name]
        estimate, lower, upper = (
            of_parameter[column].to_numpy().reshape(people, -1)
            for column in ("estimate", "lower", "upper")
        )
        for i, value in enumerate(np.atleast_1d(values)):
            rows[f"{name} = {value:g}"] = {
                "mean / true": estimate[:, i].mean() / value,
                "most / true": np.abs(estimate[:, i] / value).max(),
                "coverage": np.mean((lower[:, i] <= value) & (value <= upper[:, i])),
            }
    return pd.DataFrame(rows).T


def shifts(case, people, trials):
    """In standard errors of the plain maximum, where its interval is finite."""
    weak = fitted(case, people, trials).summary()
    flat = fitted(case, people, trials, priors="flat").summary()
    shift = (weak["estimate"] - flat["estimate"]).abs() / flat["se"]
    is_determined = np.isfinite(flat["upper"] - flat["lower"])
    by_parameter = shift[is_determined].groupby(flat["parameter"], sort=False)
    return by_parameter.agg(["count", "mean", "max"])


def observers(people):
    """Single observers' d, where many have a hit or false-alarm rate of 0 or 1."""
    rows = []
    for each in 20, 50:
        design = pd.DataFrame({"subject": range(people), "n_signal": each, "n_noise": each})
        for d in 1, 3, 4:
            data = jb.simulate(jb.SDT(subject=None), {"d": d, "c": 0.2}, design, seed=each + d)
            cells = jb.fit(jb.SDT(), data, by="subject", method="mle").cells()
            of_d = cells[cells["parameter"] == "d"]
            row = {
                "trials of each": each,
                "d": d,
                "perfect": np.mean((data["hits"] == each) | (data["false_alarms"] == 0)),
                "mean": of_d["estimate"].mean(skipna=False),
                "most": of_d["estimate"].max(),
                "coverage": np.mean((of_d["lower"] <= d) & (d <= of_d["upper"])),
            }
            rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500, help="Simulated people in each table.")
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "sdt"], default=[*CASES, "sdt"])
    parser.add_argument("--trials", nargs="+", type=int, choices=[100, 800], default=[100, 800])
    arguments = parser.parse_args()
    for case in arguments.cases:
        if case == "sdt":
            print(observers(arguments.studies).round(3), end="\n\n", flush=True)
            continue
        for trials in arguments.trials:
            table = (recovery if trials == 100 else shifts)(case, arguments.studies, trials)
            print(table.round(3), end="\n\n", flush=True)
