"""The race that learns: its filter beside an exact grid, its recovery, and its curves."""

import jax
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import jaxbeh as jb
from jaxbeh.data.table import Table

TRUE = {"v": 1.5, "A": 0.5, "k": 1.0, "ndt": 0.3, "q": 0.03, "x0": 0.3, "share": 0.4}
MODEL = jb.LearningRace(trial="trial", run="block", truncation=None, priors="flat")
ROWS = pd.MultiIndex.from_product([[1, 2, 3], range(1, 81)], names=["block", "trial"])
DESIGN = ROWS.to_frame(index=False)


def on_a_fine_grid(run, p):
    """The exact log likelihood, and the state's mean and SD on each trial."""
    x = np.linspace(-8, 8, 1601)
    move = stats.norm.pdf(x, x[:, None], np.sqrt(p["q"])) * (x[1] - x[0])
    v = p["v"] * np.exp(np.outer(x, [p["share"] - 1, p["share"]]))
    rt, right = (run[name].to_numpy()[:, None] for name in ("rt", "correct"))
    heights = np.exp(jax.jit(jb.race.rdm_log_prob)(rt, right, v, p["A"], p["k"], p["ndt"]))
    heights = np.where(np.isnan(rt), 1, heights)
    forward, backward, total = [move[np.abs(x - p["x0"]).argmin()]], [np.ones(len(x))], 0
    for height in heights:
        joint = forward.pop() * height
        total += np.log(joint.sum())
        forward += [joint / joint.sum(), joint / joint.sum() @ move]
    for height in heights[:0:-1]:
        backward.insert(0, (own := move @ (height * backward[0])) / own.max())
    weights = np.array(forward[:-1]) * backward
    mean = weights @ x / weights.sum(1)
    return total, mean, np.sqrt(weights @ x**2 / weights.sum(1) - mean**2)


def following(x, people=1, seed=0):
    """People whose state takes this course in each run."""
    design = pd.concat([DESIGN.assign(subject=i) for i in range(people)], ignore_index=True)
    design["true_state"] = x[design["trial"] - 1]
    values = {n: np.full((len(design), 1), x) for n, x in (TRUE | {"contaminant": 0}).items()}
    trials = MODEL.response.planned_trials(MODEL, Table(design), {})
    trials = MODEL.dynamics.over(trials, ["subject"], design["trial"].to_numpy())
    states, rows = design["true_state"].to_numpy(), np.arange(len(design))
    return trials.draw_at(states, rows, values, np.random.default_rng(seed))


def filter_errors(q, runs=20):
    true, ours = TRUE | {"q": q}, jax.jit(jb.joint.log_likelihood)
    each = (jb.simulate(MODEL, true, DESIGN[:80], seed) for seed in range(runs))
    with jax.enable_x64(True):
        return np.abs(
            [
                ours(*run[["correct", "rt"]].to_numpy().T, **true) - on_a_fine_grid(run, true)[0]
                for run in each
            ]
        )


if __name__ == "__main__":
    for q in 0.01, 0.03, 0.1:
        errors = filter_errors(q)
        print(f"q = {q}: error in 80 trials {np.median(errors):.3f}, at most {errors.max():.3f}")
    print(jb.recover(MODEL, TRUE, DESIGN, repeats=100), flush=True)
    courses = {"none": np.zeros(80), "rising": 1.5 * expit((np.arange(80) - 35) / 5)}
    for name, x in courses.items():
        fit = jb.fit(MODEL, following(x, people=15), by="subject")
        curves, found = fit.curves().dropna(), fit.learning_trials()
        inside = pd.Series(x[curves["trial"] - 1], curves.index).between(
            curves["state_lower"], curves["state_upper"]
        )
        print(
            f"{name}: {len(curves) // 240} with curves; bands hold {inside.mean():.0%}; of "
            f"{len(found)} runs, {found['above_chance'].count()} above chance, "
            f"{(found['above_chance'] <= 15).sum()} of them by trial 15, and "
            f"{found['improved'].count()} improved"
        )
