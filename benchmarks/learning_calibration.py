"""False claims, power and coverage of the default and of EM; and the paper's simulation."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import jaxbeh as jb
from benchmarks import learning_study

NAMES = ("nothing changes", "only RT falls", "a real rise", "the model's own")


def covered(curves, name, truth):
    return truth.between(curves[f"{name}_lower"], curves[f"{name}_upper"]).mean()


def scenarios(learners):
    rows = []
    for name in NAMES:
        for trials in (25, 50, 100):
            data, row = learning_study.scenario(name, learners, trials), {}
            for method in ("grid", "em"):
                fit = jb.fit(jb.Learning(0.5, rt="rt"), data, by="learner", method=method)
                claims = fit.learning_trials().notna().mean()
                row["above_chance"] = claims["above_chance"]
                row[f"improved, {method}"] = claims["improved"]
                row[f"covers, {method}"] = covered(fit.curves(), "accuracy", data["truth"])
                row[f"converged, {method}"] = fit.overview()["converged"].mean()
            rows.append(
                {"scenario": name, "trials": trials} | {k: f"{x:.1%}" for k, x in row.items()}
            )
    print(f"Of {learners} learners each\n{pd.DataFrame(rows).to_string(index=False)}", flush=True)


def paper(learners):
    data, rows = learning_study.paper(learners), []
    measures = {"RT": (None, "rt"), "accuracy": ("correct", None), "both": ("correct", "rt")}
    for method in ("em", "grid"):
        for name, columns in measures.items():
            # Times alone give the state no scale or origin, so they are lent the true ones.
            fixed = {"alpha": 2.0, "beta": -0.2} if name == "RT" else {}
            model = jb.Learning(float(expit(-0.3)), *columns, fixed=fixed)
            unit = {"rt_unit": "s"} if model.rt else {}
            curves = jb.fit(model, data, by="learner", method=method, **unit).curves()
            errors = ((curves["state"] - data["state"]) ** 2).groupby(data["learner"]).mean()
            rows.append(
                {
                    "method": method,
                    "measures": name,
                    "median MSE": errors.median(),
                    "state covered": covered(curves, "state", data["state"]),
                    "median width": np.median(curves["state_upper"] - curves["state_lower"]),
                    "accuracy covered": covered(curves, "accuracy", data["truth"])
                    if columns[0]
                    else np.nan,
                }
            )
    print(f"\nThe paper's simulation, {learners} seeds")
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=400)
    learners = parser.parse_args().learners
    scenarios(learners)
    paper(learners // 2)
