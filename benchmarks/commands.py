"""Each command from start to exit on real data: first run, second, and with ten times the rows."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

RACE = "--choice R --stimulus S"
# The file, the column whose values the larger file has ten times as many of, and the flags.
COMMANDS = {
    "check": ("forstmann", "subject", "check --rt rt"),
    "rdm": ("forstmann", "subject", f"rdm {RACE} -f k~E --by subject"),
    "lba": ("forstmann", "subject", f"lba {RACE} -f k~E --by subject"),
    "wiener": ("forstmann", "subject", f"wiener {RACE} -f a~E --by subject"),
    "laplace": ("forstmann", "subject", f"rdm {RACE} -f k~E --subject subject --method laplace"),
    "sdt": ("prm09_counts", "subject", "sdt"),
    "learning": ("fontanesi2019", "subject", "learning --chance 0.5 --rt rt --by subject,block"),
    "mixture": ("feng2012_saccades", "task", "mixture --by task"),
    "learning-race": ("fontanesi2019", "subject", "learning-race --run block --by subject"),
}


def seconds(path, flags, folder):
    name, *flags = shlex.split(flags)
    command = [Path(sys.executable).with_name("jaxbeh"), name, path, *flags]
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "cache"),
        "JAX_ENABLE_COMPILATION_CACHE": "true",
    }
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    return f"{time.perf_counter() - start:.1f} s" + " (not converged)" * bool(done.returncode)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real experiments")
    parser.add_argument("jobs", nargs="*", default=list(COMMANDS))
    parser.add_argument("--larger", action="store_true", help="also ten copies, run once more")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        file, unit, flags = COMMANDS[job]
        with tempfile.TemporaryDirectory() as name:
            folder, paths = Path(name), [arguments.data.resolve() / f"{file}.csv"] * 2
            if arguments.larger:
                data = pd.read_csv(paths[0], dtype=str)
                copies = (data.assign(**{unit: data[unit] + f"-{i}"}) for i in range(10))
                pd.concat(copies).to_csv(folder / "larger.csv", index=False)
                paths.append(folder / "larger.csv")
            print(f"{job}: {', '.join(seconds(x, flags, folder) for x in paths)}", flush=True)
