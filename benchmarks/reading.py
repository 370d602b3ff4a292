"""The time and memory of reading a long CSV file, beside plain pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import jaxbeh as jb
from benchmarks import study, timing
from benchmarks.study_speed import afresh
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request

BLOCK = 100_000


def write(path, rows):
    generator = np.random.default_rng(0)
    for start in range(0, rows, BLOCK):
        trial = start + np.arange(BLOCK)
        block = {
            "subject": trial // 1000,
            "trial": trial % 1000,
            "condition": generator.choice(["speed", "accuracy"], BLOCK),
            "key": generator.choice(["left", "right"], BLOCK),
            "rt": generator.lognormal(-0.5, 0.3, BLOCK).round(7),
        }
        pd.DataFrame(block).to_csv(path, mode="a", header=not start, index=False)


def read(path):
    _, (_, ours) = timing.timed(lambda: len(jb.read(path, rt="rt", columns=["subject", "key"])))
    return ours, timing.peak_gigabytes(), timing.timed(lambda: pd.read_csv(path))[1][1]


def prepare_race(rows):
    """All that a fit does to a DataFrame before its search: people, labels, timeouts and cuts."""
    trials = study.design(rows // 1000, 1000)
    generator = np.random.default_rng(0)
    trials["R"] = generator.choice(["left", "right"], rows)
    trials["rt"] = 0.2 + generator.lognormal(-1, 0.4, rows)
    request = Request(trials, by=("subject",), method="mle")
    return timing.timed(lambda: prepare(study.model(), request))[1][1]


if __name__ == "__main__":
    for rows in 1_000_000, 10_000_000:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / "trials.csv", rows)
            ours, peak, plain = afresh(read, path)
        print(f"{rows:,} rows: {ours:.2f} CPU s, {peak:.1f} GB; {ours / plain:.1f} times pandas")
    print(f"Preparing a race of a million trials: {prepare_race(1_000_000):.2f} CPU s")
