"""Effective draws per CPU second beside JAGS, on the paper's model; and the cost of more people."""

import argparse
import multiprocessing
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxbeh as jb
from benchmarks import sdt_study
from benchmarks.timing import peak_gigabytes, timed
from jaxbeh.inference.nuts.convergence import mixing

SEEDS = 3


def jags(counts, seed):
    with tempfile.TemporaryDirectory() as folder:
        given, drawn = Path(folder, "counts.csv"), Path(folder, "draws.csv")
        counts.to_csv(given)
        script = Path(__file__).with_name("jags_huvsd.R")
        seconds = float(subprocess.check_output(["Rscript", script, given, drawn, str(seed)]))
        return mixing(pd.read_csv(drawn).to_numpy().reshape(4, -1, 5)).bulk.min() / seconds


def ours(counts, seed):
    """A whole `jb.fit`, twice in one new process: the first time imports and compiles."""
    rates, divergences = [], 0
    for _ in range(2):
        start = time.process_time()
        fit = jb.fit(jb.SDT(priors="lages"), counts, seed=seed)
        seconds = time.process_time() - start
        rates.append(
            fit.summary().set_index("parameter")["ess"][list(sdt_study.PAPER)].min() / seconds
        )
        divergences += int(fit.to_datatree()["sample_stats"]["diverging"].sum())
    return *rates, divergences


def beside_jags(folder):
    print(
        f"Least bulk ESS per CPU second over the five population values; medians of {SEEDS} seeds"
    )
    print("data          JAGS  compiled   ratio  with compiling   ratio  divergences")
    spawn = multiprocessing.get_context("spawn")
    for name, counts in sdt_study.published(folder).items():
        runs = []
        for seed in range(SEEDS):
            with ProcessPoolExecutor(1, spawn) as fresh:
                runs.append([jags(counts, seed), *fresh.submit(ours, counts, seed).result()])
        peer, first, second, _ = np.median(runs, axis=0)
        print(
            f"{name:<10} {peer:>7.0f} {second:>9.0f} {second / peer:>7.1f} {first:>15.0f} "
            f"{first / peer:>7.1f} {sum(run[3] for run in runs):>12}",
            flush=True,
        )


def scaling():
    print(f"\nDefault fits of 100 + 100 trials each, on {jax.devices()[0].device_kind}, compiled")
    print(" people   wall s  ms per person  steps per draw  least ESS  peak GB")
    for people in (100, 1000, 10_000):
        counts = sdt_study.simulate(people, 100)
        jb.fit(jb.SDT(), counts, warmup=20, draws=8)
        fit, (wall, _) = timed(lambda counts=counts: jb.fit(jb.SDT(), counts))
        steps = float(fit.to_datatree()["sample_stats"]["n_steps"].mean())
        print(
            f"{people:>7,} {wall:>8.1f} {wall / people * 1e3:>14.1f} {steps:>15.0f} "
            f"{fit.summary()['ess'].min():>10.0f} {peak_gigabytes():>8.2f}"
            + "  failed"
            * (not fit.converged),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of the real data; JAGS runs only with it"
    )
    folder = parser.parse_args().data
    if folder:
        beside_jags(folder)
    scaling()
