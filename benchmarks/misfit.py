"""How often `fit.check()` finds a misfit: in each model's own data, and in data of another kind."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxbeh as jb
from jaxbeh.catalogue import MODELS
from jaxbeh.core.model import Model
from jaxbeh.workflow.examples import simulate_example


class Case(NamedTuple):
    model: Model
    simulate: Callable[[int], pd.DataFrame]  # From a seed.
    options: dict[str, Any]  # Of `jb.fit`.


def own(name: str, *formulas: str, fit: dict[str, Any] | None = None, **changes: Any) -> Case:
    """The model's example in the catalogue, with any changes."""
    example = partial(simulate_example, MODELS[name], *formulas, **changes)
    return Case(example().model, lambda seed: example(seed=seed).data, fit or {})


def apart(name: str, people: int, trials: int) -> Case:
    """People who are alike, and are fitted one by one."""
    model, true, design, *_ = simulate_example(MODELS[name], people=people, trials=trials)
    return Case(model, partial(jb.simulate, model, true, design), {"by": "subject"})


def wrong(model: Model, source: Case) -> Case:
    return source._replace(model=model)


def with_one_slow_guesser(source: Case) -> Case:
    """A third of the first person's answers are guesses, at the times of their slowest third."""

    def simulate(seed: int) -> pd.DataFrame:
        data = source.simulate(seed)
        rt = data["rt"].where(data["subject"] == "sim1")
        guesses = np.random.default_rng(seed).integers(2, size=len(data))
        is_guess = rt > rt.quantile(2 / 3)
        return data.assign(correct=data["correct"].mask(is_guess, guesses))

    return source._replace(simulate=simulate)


RATINGS = {"response": None, "rating": "rating", "ratings": [1, 2, 3, 4, 5, 6]}
LAPLACE = {"method": "laplace"}
SLOW_ERRORS = {"v": 2.5, "sv": 2.0}
CASES: dict[str, Callable[[], Case]] = {
    **{name: partial(own, name) for name in MODELS},
    "SDT": lambda: own("SDT", fit=LAPLACE),
    "SDT-nuts": lambda: own("SDT"),
    "SDT-ratings": lambda: own(
        "SDT", fit=LAPLACE, true={"width": 0.5, "sigma_width": 0.2}, **RATINGS
    ),
    "Learning-times": lambda: own("Learning", rt="rt", true={"alpha": 0, "beta": -0.2, "r": 0.04}),
    "Learning-by": lambda: own("Learning", people=20, fit={"by": "subject"}),
    "RDM-deadline": lambda: own("RDM", deadline=0.9),
    "RDM-by": lambda: apart("RDM", 20, 100),
    "RDM-by-500": lambda: apart("RDM", 500, 100),
    "RDM-groups": lambda: own("RDM", subject="subject", people=12, trials=100, fit=LAPLACE),
    "wrong-slow-errors": lambda: wrong(
        jb.Wiener(correct="correct", fixed={"sv": 0}), own("Wiener", true=SLOW_ERRORS, trials=2000)
    ),
    "wrong-two-modes": lambda: wrong(jb.Times(), own("Mixture")),
    "wrong-equal-variance": lambda: wrong(
        jb.SDT(stimulus="stimulus", variance="equal", **RATINGS),
        own("SDT", fit=LAPLACE, true={"sigma_s": 1.5, "width": 0.5, "sigma_width": 0.2}, **RATINGS),
    ),
    "wrong-shared": lambda: wrong(jb.Times(), apart("Mixture", 20, 100)),
    "wrong-one-person": lambda: with_one_slow_guesser(apart("RDM", 10, 400)),
}


def run(name: str, studies: int) -> None:
    model, simulate, options = CASES[name]()
    converged = flagged = 0
    seconds = []
    for seed in range(studies):
        fit = jb.fit(model, simulate(seed), seed=seed, **options)
        if fit.overview()["converged"].any():
            start = time.process_time()
            flagged += fit.check()["misfit"].any()
            seconds.append(time.process_time() - start)
            converged += 1
    print(
        f"{name:<22} {flagged:>4} of {converged:<4} {flagged / converged:>6.1%} "
        f"{np.median(seconds):>6.2f} s of CPU for a check",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--studies", type=int, default=200)
    arguments = parser.parse_args()
    for case in arguments.cases:
        run(case, arguments.studies)
