"""CPU seconds of work that an earlier process has done too: a first `jb.fit`, and a command."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

FIT = """
import sys, time, jaxbeh as jb
model = jb.RDM("k ~ E", choice="R", stimulus="S")
fit = jb.fit
for _ in range(2):
    start = time.process_time()
    fit(model, sys.argv[1], by="subject")
    print(time.process_time() - start)
"""
COMMAND = "from jaxbeh.cli.main import run; run()"
FLAGS = ["--choice", "R", "--stimulus", "S", "-f", "k ~ E", "--by", "subject"]


def run(checkout, folder, *arguments):
    """What a new process prints, and its CPU seconds. Its cache is in `folder`, on Linux."""
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    environment |= {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": str(folder / "cache")}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-c", *arguments]
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return printed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def one_round(checkout, folder, data):
    printed, _ = run(checkout, folder, FIT, data)
    first, second = map(float, printed.split())
    _, command = run(checkout, folder, COMMAND, "rdm", data, *FLAGS)
    return {"first jb.fit": first, "second jb.fit": second, "jaxbeh rdm --by": command}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Forstmann's trials")
    parser.add_argument("--against", type=Path, help="a checkout of another version")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    data = str(arguments.data.resolve())
    checkouts = [Path(__file__).parents[1]]
    if arguments.against:
        checkouts.append(arguments.against.resolve())
    with tempfile.TemporaryDirectory() as name:
        for checkout in checkouts:
            _, seconds = run(checkout, Path(name), COMMAND, "rdm", data, *FLAGS)
            print(f"{checkout}: the command's first run takes {seconds:.1f}", flush=True)
        rounds = [
            [one_round(checkout, Path(name), data) for checkout in checkouts]
            for _ in range(arguments.rounds)
        ]
    for job in rounds[0][0]:
        medians = [statistics.median(x[job] for x in each) for each in zip(*rounds, strict=True)]
        ratio = f", ratio {medians[1] / medians[0]:.1f}" if arguments.against else ""
        print(f"{job}: {' against '.join(f'{x:.2f}' for x in medians)}{ratio}")
