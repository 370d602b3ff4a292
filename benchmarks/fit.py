"""Nineteen fits beside SciPy's L-BFGS-B on a NumPy textbook likelihood, from the same starts."""

import jax
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr

import jaxbeh as jb
from benchmarks import problems, study
from benchmarks.timing import timed
from jaxbeh.inference.mle.engine import searcher_of
from jaxbeh.inference.mle.peaks import find_peaks


def textbook_loss(theta, rt, emphasis, correct):
    """`theta` is the log of: v for a mismatch and a match, A, k for each emphasis, and ndt."""
    values = np.exp(theta)
    v = values[np.stack([correct, 1 - correct])]  # The winner's, then the loser's.
    A, k, t = values[2], values[3:6][emphasis], rt - values[6]
    root = np.sqrt(t)
    x1, x2 = (k - v * t) / root, (k + A - v * t) / root
    cdf1 = ndtr(x1)
    d_cdf = ndtr(x2) - cdf1
    d_pdf = (np.exp(-(x2**2) / 2) - np.exp(-(x1**2) / 2)) / np.sqrt(2 * np.pi)
    density = (v[0] * d_cdf[0] - d_pdf[0] / root) / A
    near, far = (np.exp(2 * v[1] * d + log_ndtr(-(v[1] * t + d) / root)) for d in (k, k + A))
    passed = (far - near + d_cdf[1]) / (2 * v[1])
    survival = (root * (x2[1] * d_cdf[1] + d_pdf[1]) + A * cdf1[1] - passed) / A
    return -np.log(np.fmax(density * survival, 1e-300)).sum()


def scipy_fits(race):
    emphasis = race.coefficients.blocks["k"].matrix.index[:, 0]
    correct = (race.trials.won == race.trials.right).astype(int)
    best = []
    for rows, starts in zip(race.groups.members(), race.starts, strict=True):
        data = race.trials.rt[rows], emphasis[rows], correct[rows]
        bounds = [(np.log(1e-4), np.log(100))] * 6 + [(np.log(1e-4), np.log(data[0].min()) - 1e-6)]
        with np.errstate(all="ignore"):
            fits = [minimize(textbook_loss, x, data, "L-BFGS-B", bounds=bounds) for x in starts]
        best.append(-min(found.fun for found in fits))
    return np.array(best)


def main(path=None, rounds=3):
    jax.config.update("jax_enable_x64", True)
    data = jb.read(path, rt="rt") if path else study.simulate(19, 832)[0]
    model = study.model(contaminant=0, **study.PLAIN)
    race = problems.bound(model, data, ["subject"])
    jobs = {
        "SciPy, maxima": lambda: scipy_fits(race),
        "jaxbeh, maxima": lambda: find_peaks(searcher_of(race), np.arange(19), race.starts),
        "jb.fit, with intervals and tables": lambda: jb.fit(model, data, by="subject"),
    }
    fit, first = timed(jobs["jb.fit, with intervals and tables"])
    runs = [{name: timed(job) for name, job in jobs.items()} for _ in range(rounds)]
    times = {name: np.array([run[name][1] for run in runs]) for name in jobs}
    times["jb.fit, first call, with compiling"] = first[None]
    source = path.name if path else "simulated data"
    print(f"\nAgainst SciPy: 19 fits of {source} from {race.starts.shape[1]} starts each")
    print(f"{'':<36} {'wall s':>8} {'CPU s':>8} {'wall ratio':>11} {'CPU ratio':>10}")
    for name, seconds in times.items():
        wall, cpu = np.median(seconds, axis=0)
        ratios = np.median(times["SciPy, maxima"] / seconds, axis=0)
        print(f"{name:<36} {wall:>8.2f} {cpu:>8.2f} {ratios[0]:>11.1f} {ratios[1]:>10.1f}")
    larger = pd.concat(data.assign(copy=i) for i in range(10))
    wall = [timed(lambda: jb.fit(model, larger, by=["copy", "subject"]))[1][0] for _ in range(2)][1]
    usual = np.median(times["jb.fit, with intervals and tables"][:, 0])
    print(f"Ten times the people take {wall / usual:.1f} times as long")
    gain = fit.overview()["log_likelihood"] - runs[0]["SciPy, maxima"][0]
    print(f"Our log likelihood minus SciPy's: from {gain.min():.4f} to {gain.max():.4f}")


if __name__ == "__main__":
    main()
