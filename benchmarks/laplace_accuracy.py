"""How far Laplace's estimates and limits are from those of NUTS, in small studies.

A gap is in the posterior SDs that NUTS's interval implies, and includes its Monte Carlo error.
"""

import argparse

import numpy as np

import jaxbeh as jb
from jaxbeh.catalogue import MODELS
from jaxbeh.workflow.examples import simulate_example

COLUMNS = ["estimate", "lower", "upper"]


def gaps(model, data, seed):
    """For each cell of the population, and whether Laplace said that it converged."""
    laplace = jb.fit(model, data, method="laplace", seed=seed)
    nuts = jb.fit(model, data, method="nuts", seed=seed, chains=2, warmup=300, draws=800).cells()
    nuts = nuts[nuts["upper"] > nuts["lower"]]
    sds = (nuts["upper"] - nuts["lower"]) / 3.92
    differences = laplace.cells().loc[nuts.index, COLUMNS] - nuts[COLUMNS]
    return differences.abs().div(sds, axis=0).set_index(nuts["parameter"]), laplace.converged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["RDM", "LBA", "Wiener"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--first", type=int, default=100, help="the seed of the first study")
    parser.add_argument("--people", type=int, default=12)
    parser.add_argument("--trials", type=int, default=100)
    given = parser.parse_args()
    size = {"people": given.people, "trials": given.trials}
    for name in given.models:
        largest = []
        for seed in range(given.first, given.first + given.studies):
            example = simulate_example(MODELS[name], subject="subject", seed=seed, **size)
            of_cells, converged = gaps(example.model, example.data, seed)
            of_limits = of_cells[["lower", "upper"]].max(axis=1)
            print(
                f"{name} {seed}: converged {converged}, largest gap in an estimate "
                f"{of_cells['estimate'].max():.2f} and in a limit {of_limits.max():.2f} "
                f"({of_limits.idxmax()})",
                flush=True,
            )
            if converged:
                largest.append(of_limits.max())
        print(f"{name}: the median of {len(largest)} that converged is {np.median(largest):.2f}")


if __name__ == "__main__":
    main()
