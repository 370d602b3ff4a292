"""CPU seconds of the learning jobs that keep users waiting, from start to exit."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.starting import COMMAND, run

FOUR_LENGTHS = """
import sys, numpy as np, pandas as pd, jaxbeh as jb
lengths = [24, 50, 100, 220]
trials = pd.read_csv(sys.argv[1], usecols=["correct"], nrows=sum(lengths))
jb.fit(jb.Learning(0.5), trials.assign(run=np.repeat([1, 2, 3, 4], lengths)), by="run")
"""
RAT = "{}/akrami_rat_w053.csv"
PEOPLE = "{}/fontanesi2019.csv"
JOBS = {
    "lengths": [FOUR_LENGTHS, RAT],
    "rat": [COMMAND, "learning", RAT, "--chance", "0.5", "--trial", "day,trial"],
    "race": [COMMAND, "learning-race", PEOPLE, "--run", "block", "--by", "subject"],
}


def seconds(checkout, job, data):
    program, *flags = JOBS[job]
    flags = [flag.format(data) for flag in flags]
    with tempfile.TemporaryDirectory() as folder:
        if job == "race":  # It is timed with its programs on disk, and the others with none.
            run(checkout, Path(folder), program, *flags)
        return run(checkout, Path(folder), program, *flags)[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real experiments")
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--against", type=Path, help="a checkout of another version")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    for job in arguments.jobs:
        ours = seconds(Path(__file__).parents[1], job, data)
        line = f"{job}: {ours:.1f}"
        if arguments.against:
            theirs = seconds(arguments.against.resolve(), job, data)
            line += f" against {theirs:.1f}, ratio {theirs / ours:.1f}"
        print(line, flush=True)
