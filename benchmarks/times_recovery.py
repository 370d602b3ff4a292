"""Whether the lognormal race's and the skewed times' parameters come back, with 2% contaminants."""

import jaxbeh as jb
from benchmarks.study import PLAIN

CASES = [
    (jb.LNR(correct="correct", **PLAIN), {"m": [-0.2, -0.9], "s": 0.6, "ndt": 0.25}),
    (jb.Times(family="exgaussian", **PLAIN), {"mu": 0.4, "sigma": 0.05, "tau": 0.15}),
    (jb.Times(family="lognormal", **PLAIN), {"mu": -1.0, "sigma": 0.5, "ndt": 0.2}),
    (jb.Times(family="wald", **PLAIN), {"v": 3.0, "k": 1.1, "ndt": 0.2}),
]

if __name__ == "__main__":
    print(f"{'':<24} {'trials':>6} {'converged':>10} {'least coverage':>15} {'most':>5}")
    for model, true in CASES:
        for trials in 30, 60, 400:
            recovery = jb.recover(model, true | {"contaminant": 0.02}, trials, repeats=400)
            coverage = recovery.summary().query("parameter != 'contaminant'")["coverage"]
            converged = recovery.repeats()["converged"].mean()
            print(
                f"{model.likelihood.name:<24} {trials:>6} {converged:>10.1%} "
                f"{coverage.min():>15.0%} {coverage.max():>5.0%}",
                flush=True,
            )
