"""How often 95% intervals cover the truth, in 500 simulated participants with 800 trials each."""

import numpy as np
import pandas as pd

import jaxbeh as jb
from benchmarks import study

PEOPLE, TRIALS = 500, 800
CELLS = ["v mismatch", "v match", "A", "k accuracy", "k neutral", "k speed", "ndt", "contaminant"]


def covered(table, truth, names):
    lower, upper = (table[end].to_numpy().reshape(PEOPLE, -1) for end in ("lower", "upper"))
    size = min(lower.shape[1], truth.shape[1])
    inside = (lower[:, :size] <= truth[:, :size]) & (truth[:, :size] <= upper[:, :size])
    return dict(zip(names, inside.mean(0), strict=False))


def coverage(share, contaminant):
    data, truth = study.simulate(PEOPLE, TRIALS, contaminant=share)
    fit = jb.fit(study.model(contaminant=contaminant, **study.PLAIN), data, by="subject")
    # A true share of 0 is on the bound, which the prior keeps every interval away from.
    result = covered(fit.cells(), truth if share else truth[:, :-1], CELLS)
    log = np.log(truth[:, :-1])
    effects = {
        "v_match[True]": log[:, 1] - log[:, 0],
        "k_E[neutral]": log[:, 4] - log[:, 3],
        "k_E[speed]": log[:, 5] - log[:, 3],
    }
    summary = fit.summary()
    summary = summary[summary["parameter"].isin(effects)]
    result |= covered(summary, np.column_stack(list(effects.values())), effects)
    differences = fit.contrast("k", "E").query("contrast == 'speed - accuracy'")
    result |= covered(differences, truth[:, [5]] - truth[:, [3]], ["k speed - accuracy"])
    A = fit.summary().query("parameter == 'A'")
    half = 1.96 * A["se"] / A["estimate"]
    wald = np.abs(np.log(A["estimate"]) - log[:, 2]) <= half
    return result | {
        "A, Wald interval instead": wald.mean(),
        "converged": fit.overview()["converged"].mean(),
    }


settings = {
    "published model": (0.0, 0),
    "default, clean data": (0.0, "estimate"),
    "default, 2% strays": (0.02, "estimate"),
}
table = pd.DataFrame({name: coverage(*setting) for name, setting in settings.items()})
print(table.to_string(float_format="{:.1%}".format, na_rep=""))
