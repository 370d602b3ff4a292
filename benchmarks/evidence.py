"""How far `evidence()` is from exact values, or differs between seeds on a real study."""

import argparse
import time

import numpy as np

import jaxbeh as jb
from benchmarks.exact_evidence import CASES


def over_seeds(model, data, method, seeds):
    """Each seed's log evidence and error, how many were reliable, and the median of the seconds."""
    rows = []
    for seed in range(seeds):
        fit = jb.fit(model, data, method=method, seed=seed)
        start = time.perf_counter()
        (row,) = fit.evidence().itertuples()
        rows.append((row.log_evidence, row.se, row.reliable, time.perf_counter() - start))
    log_evidence, se, reliable, seconds = np.transpose(rows)
    return log_evidence, se, int(reliable.sum()), np.median(seconds)


def against_exact_values(seeds):
    for make, methods in CASES.items():
        model, data, exact = make()
        for method in methods:
            log_evidence, se, reliable, seconds = over_seeds(model, data, method, seeds)
            errors = log_evidence - exact
            print(
                f"{make.__name__}, {method}: mean error {errors.mean():.3f}, largest "
                f"{np.abs(errors).max():.3f}, se {se.mean():.3f}, {reliable} reliable, "
                f"{seconds:.1f} s",
                flush=True,
            )


def on_forstmann(path, formulas, methods, seeds):
    model = jb.RDM(*formulas, choice="R", stimulus="S", subject="subject", truncation=(0.25, 1.5))
    for method in methods:
        log_evidence, se, reliable, seconds = over_seeds(model, path, method, seeds)
        print(
            f"{method}: {log_evidence.round(2)}, range {np.ptp(log_evidence):.2f}, "
            f"se {se.round(2)}, {reliable} reliable, {seconds:.1f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forstmann", nargs="?", help="the trial file of Forstmann et al. (2008)")
    parser.add_argument("--formulas", nargs="+", default=["k ~ E"])
    parser.add_argument("--methods", nargs="+", default=["laplace", "nuts"])
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    if given.forstmann:
        on_forstmann(given.forstmann, given.formulas, given.methods, given.seeds)
    else:
        against_exact_values(given.seeds)


if __name__ == "__main__":
    main()
