"""Effective draws per CPU second beside EMC2, on a hierarchical race with correlated effects.

Each side has its own defaults. The draws are the least bulk ESS among the population's means and
SDs, by one estimator. Each of our fits is in a new process with nothing on disk, so it compiles.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.versions import in_new_process
from jaxbeh.inference.nuts.convergence import mixing


def has_emc2():
    if not shutil.which("Rscript"):
        return False
    return subprocess.run(["Rscript", "-e", "library(EMC2)"], capture_output=True).returncode == 0


def emc2_rate(data, seed, length):
    with tempfile.TemporaryDirectory() as folder:
        drawn = Path(folder, "draws.csv")
        script = Path(__file__).with_name("emc2.R")
        command = ["Rscript", script, data, drawn, str(seed), str(length)]
        *_, version, seconds = subprocess.check_output(command, cwd=folder, text=True).split()
        table = pd.read_csv(drawn)
    chains = table.pop("chain").nunique()
    diagnostics = mixing(table.to_numpy().reshape(chains, -1, table.shape[1]))
    columns = {"estimate": table.mean(), "ess": diagnostics.bulk, "r_hat": diagnostics.r_hat}
    print(pd.DataFrame(columns).round(3))
    return printed_rate(f"EMC2 {version}, seed {seed}", diagnostics.bulk.min(), float(seconds))


def our_rate(data, seed):
    arguments = data, "--jobs", "nuts", "--seeds", seed
    ((seconds, draws, converged),) = in_new_process(Path(__file__).parents[1], *arguments)
    name = f"jaxbeh, seed {seed}" + ("" if converged else " (not converged)")
    return printed_rate(name, draws, seconds)


def printed_rate(name, draws, seconds):
    rate = draws / seconds
    print(f"{name}: {draws:.0f} draws in {seconds:.1f} s, or {rate:.2f} a second", flush=True)
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Forstmann's trials")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="EMC2 takes the first")
    parser.add_argument("--peer-draws", type=int, default=1000, help="from each of EMC2's chains")
    options = parser.parse_args()
    if not has_emc2():
        print("Skipped: Rscript cannot load EMC2. Install it, or name its library in R_LIBS.")
        return
    data = options.data.resolve()
    ours = [our_rate(data, seed) for seed in options.seeds]
    theirs = emc2_rate(data, options.seeds[0], options.peer_draws)
    median = statistics.median(ours)
    print(f"Ratio: {median / theirs:.1f} in the median seed, {min(ours) / theirs:.1f} in the worst")


if __name__ == "__main__":
    main()
