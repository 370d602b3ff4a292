"""Which explanation of emphasis on speed has the most evidence?

Give the trial file of Forstmann et al. (2008, PNAS 105), which takes about a minute.
Without it, eight people are simulated whose thresholds alone change.
"""

import itertools
import sys

import pandas as pd

import jaxbeh as jb

# The published data hold only responses from 0.25 to 1.5 s.
options = {"choice": "R", "stimulus": "S", "subject": "subject", "truncation": (0.25, 1.5)}
explanations = {"threshold": "k ~ E", "drift": "v ~ match + E", "non-decision time": "ndt ~ E"}
models = {name: jb.RDM(formula, **options) for name, formula in explanations.items()}
if len(sys.argv) > 1:
    trials = sys.argv[1]
else:
    rows = itertools.product(range(8), ["accuracy", "speed"], ["L", "R"] * 40)
    design = pd.DataFrame(rows, columns=["subject", "E", "S"])
    true = {"v": [1.5, 4], "k": [1.2, 0.6], "A": 0.5, "ndt": 0.23, "sd": 0.15}
    trials = jb.simulate(models["threshold"], true, design)

fits = {name: jb.fit(model, trials, method="laplace") for name, model in models.items()}
ranking = jb.compare(fits, evidence=True)
shown = ["model", "log_bayes_factor", "log_bayes_factor_se", "reliable"]
print(ranking[shown].round(1).to_string(index=False), end="\n\n")
print(*ranking.attrs["notes"], sep="\n", end="\n\n")
print(fits[ranking["model"][0]].headline())
