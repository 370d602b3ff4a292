"""CPU seconds of whole fits beside another checkout's, each with its own defaults.

Each job runs in a new process with nothing on disk. Its first fit includes compiling.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jaxbeh as jb

COLUMNS = {"choice": "R", "stimulus": "S"}
TRUE = {"v": [1.0, 3.5], "A": 0.5, "k": [1.0, 0.85, 0.55], "ndt": 0.23, "contaminant": 0.01}


def simulated(people, trials):
    row = np.arange(people * trials)
    design = pd.DataFrame({"subject": row // trials, "E": row % 3, "S": row % 2})
    design["E"] = design["E"].map(dict(enumerate(["accuracy", "neutral", "speed"])))
    design["S"] = design["S"].map({0: "left", 1: "right"})
    return jb.simulate(jb.RDM("k ~ E", **COLUMNS), TRUE, design, seed=0)


def by_person(kind, *formulas):
    return lambda data, seed: jb.fit(kind(*formulas, **COLUMNS), data, by="subject")


def with_group_effects(method, **options):
    def fit(data, seed):
        model = jb.RDM("k ~ E", subject="subject", **COLUMNS, **options)
        return jb.fit(model, data, method=method, seed=seed)

    return fit


def with_noise(data):
    return data.assign(x=np.random.default_rng(0).normal(size=len(data)))


def with_blocks(data):
    return data.assign(block="b" + (data.groupby("subject").cumcount() // 90).astype(str))


def of_ratings(data, seed):
    return jb.fit(jb.SDT(stimulus="stimulus", rating="rating", count="n"), data, seed=seed)


# The jobs that read another file in the folder of Forstmann's.
FILES = {"ratings": "roc8_counts.csv"}
# For each: its data, given Forstmann's, and its fit.
JOBS = {
    "people": (lambda real: real, by_person(jb.RDM, "k ~ E")),
    "lba": (lambda real: real, by_person(jb.LBA, "k ~ E")),
    "wiener": (lambda real: real, by_person(jb.Wiener, "a ~ E")),
    "million": (lambda _: simulated(1, 10**6), by_person(jb.RDM, "k ~ E")),
    "nuts": (lambda real: real, with_group_effects("nuts", correlate="all")),
    "laplace": (lambda real: real, with_group_effects("laplace")),
    "few-trials": (lambda _: simulated(100, 40), by_person(jb.RDM, "k ~ E")),
    "trial-wise": (lambda _: with_noise(simulated(5, 900)), by_person(jb.RDM, "k ~ E + x")),
    "conditions": (lambda _: with_blocks(simulated(5, 900)), by_person(jb.RDM, "k ~ E + block")),
    "ratings": (lambda real: real, of_ratings),
}


def measure(job, path, seeds):
    """For each fit in turn: its seconds, and for NUTS its least effective draws of a mean or SD."""
    make, fit = JOBS[job]
    data = make(pd.read_csv(path.with_name(FILES.get(job, path.name))))
    for seed in seeds:
        start = time.process_time()
        result = fit(data, seed)
        seconds = time.process_time() - start
        summary = result.summary()
        summary = summary[~summary["parameter"].str.startswith("cor(")]
        yield seconds, float(summary["ess"].min()) if "ess" in summary else None, result.converged


def in_new_process(checkout, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    environment["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    command = [sys.executable, "-P", __file__, "--inside", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=environment))


def described(seconds, draws, converged):
    said = f"{seconds:.2f} s" + (f" and {draws:.0f} draws" if draws else "")
    return said if converged else f"{said} (not converged)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Forstmann's trials")
    parser.add_argument("--against", type=Path, help="a checkout of another version")
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="one for each fit")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        print(json.dumps(list(measure(options.jobs[0], options.data, options.seeds))))
        return
    for job in options.jobs:
        arguments = options.data, "--jobs", job, "--seeds", *options.seeds
        checkouts = Path(__file__).parents[1], options.against
        for ours, theirs in zip(*(in_new_process(x, *arguments) for x in checkouts), strict=True):
            ratio = theirs[0] / ours[0] * (ours[1] / theirs[1] if ours[1] else 1)
            said = f"{described(*ours)} against {described(*theirs)}, ratio {ratio:.2f}"
            print(f"{job}: {said}", flush=True)


if __name__ == "__main__":
    main()
