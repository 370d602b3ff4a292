"""How far the estimates and limits of compressed fits are from those on all the trials.

A fit on all the trials in reverse order shows how much of that is only rounding.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jaxbeh as jb
from benchmarks.versions import COLUMNS

MODELS = {"rdm": (jb.RDM, "k ~ E"), "lba": (jb.LBA, "k ~ E"), "wiener": (jb.Wiener, "a ~ E")}


def shifts(table, exact):
    """In standard errors. At a bound, where there is none, a limit's distance gives one."""
    of_limits = {}
    for side in "lower", "upper":
        se = exact["se"].where(np.isfinite(exact["se"]), abs(exact[side] - exact["estimate"]) / 2)
        shift = (abs(table[side] - exact[side]) / se).fillna(np.inf)
        of_limits[side] = shift.mask(table[side] == exact[side], 0)
    of_estimates = abs(table["estimate"] - exact["estimate"]) / exact["se"]
    return pd.DataFrame({"estimate": of_estimates, **of_limits})


def report(title, fit, exact):
    people = exact.summary()["subject"]
    worst = shifts(fit.summary(), exact.summary()).groupby(people, observed=True).max()
    is_far = (worst > 0.02).any(axis=1)
    print(f"{title}: {(~is_far).sum()} of {len(worst)} people within 0.02 standard errors")
    if is_far.any():
        print(worst[is_far].round(3))
    for note in fit.notes:
        if "could not be located" in note:
            print(note, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Forstmann's trials")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    options = parser.parse_args()
    data = pd.read_csv(options.data)
    backwards = pd.concat(rows[::-1] for _, rows in data.groupby("subject", sort=False))
    for name in options.models:
        kind, formula = MODELS[name]
        model = kind(formula, **COLUMNS)
        exact = jb.fit(model, data, by="subject", compress=False)
        report(f"{name}, compressed", jb.fit(model, data, by="subject"), exact)
        report(f"{name}, reversed", jb.fit(model, backwards, by="subject", compress=False), exact)


if __name__ == "__main__":
    main()
