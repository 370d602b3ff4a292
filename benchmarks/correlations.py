"""How often `correlate` covers the population's correlation, and how often plain estimates do.

A case is `MODEL:PARAMETER:KIND`, such as `RDM:k:covariate`, and any part may be `*`. The kinds:

covariate  The parameter correlates with a covariate. People are fitted together.
apart      The same, with each person fitted alone by maximum likelihood.
fits       It correlates with the same parameter in a second experiment.

Each case also correlates the model's other parameters, whose true correlation is 0, and asks for
the reliability. The truth of that is the squared correlation of estimates with true values.
"""

import argparse
import fnmatch
import itertools
import time
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxbeh as jb
from jaxbeh.catalogue import MODELS

KINDS = ("covariate", "apart", "fits")


class Case(NamedTuple):
    varied: (
        dict  # The mean and SD of each parameter that differs between people, on its link scale.
    )
    true: dict  # The other values.
    options: dict
    formulas: dict


CASES = {
    "RDM": Case(
        {"v": (0, 0.2), "k": (0, 0.15), "ndt": (np.log(0.25), 0.1)},
        {"v_match[True]": np.log(3), "A": 0.5},
        MODELS["RDM"].example_options,
        {"v": "match"},
    ),
    "Wiener": Case(
        {"v": (1.5, 0.3), "a": (np.log(1.5), 0.15), "ndt": (np.log(0.3), 0.1)},
        {"sv": 0.5},
        MODELS["Wiener"].example_options,
        {},
    ),
    "SDT": Case(
        {"d": (1.5, 0.4), "c": (0.1, 0.2)},
        {"sigma_d": 1e-6, "sigma_c": 1e-6},
        {"variance": "equal"},
        {},
    ),
}


def experiment(name, people, trials, seed):
    """`people` has each one's standard score in each parameter."""
    case = CASES[name]
    formulas = [f"{x} ~ {case.formulas.get(x, 1)} + true_{x}" for x in case.varied]
    true = dict(case.true)
    for parameter, (mean, sd) in case.varied.items():
        true |= {f"{parameter}_Intercept": mean, f"{parameter}_true_{parameter}": sd}
    if name == "SDT":
        design = people.assign(n_signal=trials // 2, n_noise=trials // 2)
    else:
        design = people.loc[people.index.repeat(trials)].reset_index(drop=True)
    design = design.assign(subject=design["study"] * len(people) + design["subject"])
    drawn = jb.simulate(getattr(jb, name)(*formulas, **case.options), true, design, seed=seed)
    drawn["subject"] %= len(people)
    return drawn.drop(columns=list(drawn.filter(like="true_")))


def people_of(name, parameter, covariate, correlation, generator):
    people = covariate.copy()
    for other in CASES[name].varied:
        people[f"true_{other}"] = generator.normal(size=len(people))
    own = np.sqrt(1 - correlation**2) * people[f"true_{parameter}"]
    return people.assign(**{f"true_{parameter}": correlation * people["covariate"] + own})


def fitted(name, data, kind):
    case = CASES[name]
    formulas = [f"{x} ~ {side}" for x, side in case.formulas.items()]
    if kind == "apart":
        model = getattr(jb, name)(*formulas, **case.options)
        return jb.fit(model, data, by=["study", "subject"], method="mle")
    model = getattr(jb, name)(*formulas, subject="subject", **case.options)
    return jb.fit(model, data, by="study", method="laplace")


def estimates(fit, parameter, kind):
    rows = fit.cells(parameter, within=None if kind == "apart" else "subject")
    return rows.groupby(["study", "subject"], observed=True)["estimate"].mean()


def correlations(first, second):
    return first.groupby("study").apply(lambda study: study.corr(second))


def fisher_covers(first, second, true):
    error = np.arctanh(correlations(first, second)) - np.arctanh(true)
    return (np.abs(error) < 1.96 / np.sqrt(first.groupby("study").count() - 3)).mean()


def covers(table, true):
    return ((table["lower"] < true) & (true < table["upper"])).mean()


def report(name, parameter, kind, given):
    start = time.process_time()
    generator = np.random.default_rng(given.seed)
    keys = itertools.product(range(given.studies), range(given.people))
    labels = pd.DataFrame(keys, columns=["study", "subject"])
    labels["covariate"] = generator.normal(size=len(labels))
    true = given.correlation
    people = people_of(name, parameter, labels, true, generator)
    fit = fitted(name, experiment(name, people, given.trials, given.seed), kind)
    covariate = "covariate"
    theirs = labels.set_index(["study", "subject"])["covariate"]
    if kind == "fits":
        again = people_of(name, parameter, labels, 1.0, generator)
        other = fitted(name, experiment(name, again, given.trials, given.seed + 1), kind)
        covariate, theirs = (other, parameter), estimates(other, parameter, kind)

    ours = estimates(fit, parameter, kind)
    try:
        table = fit.correlate(parameter, covariate)
    except jb.ModelError as error:
        print(f"{name}:{parameter}:{kind} is refused. {error}")
        return
    values = people.set_index(["study", "subject"])[f"true_{parameter}"]
    reliability = (correlations(ours, values) ** 2).mean()
    shares = fit.reliability(parameter)
    others = [x for x in CASES[name].varied if x != parameter and kind != "apart"]
    zeros = ", ".join(f"{x} {covers(fit.correlate(x, covariate), 0):.1%}" for x in others)
    print(
        f"{name}:{parameter}:{kind}, {len(table)} studies: covered {covers(table, true):.1%}, mean "
        f"{table['estimate'].mean():.2f}; plain estimates {fisher_covers(ours, theirs, true):.1%}. "
        f"Zeros covered: {zeros}. Reliability {shares['estimate'].mean():.2f} for "
        f"{reliability:.2f}, covered {covers(shares, reliability):.1%} "
        f"({time.process_time() - start:.0f} s)",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=["*"], help="by default, all")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--people", type=int, default=40)
    parser.add_argument("--trials", type=int, default=50, help="of a person")
    parser.add_argument("--correlation", type=float, default=0.6)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name, case in CASES.items():
        for parameter, kind in itertools.product(case.varied, KINDS):
            label = f"{name}:{parameter}:{kind}"
            is_chosen = any(fnmatch.fnmatchcase(label, pattern) for pattern in given.cases)
            if is_chosen and (name, kind) != ("SDT", "apart"):  # It has no fits of one person.
                report(name, parameter, kind, given)


if __name__ == "__main__":
    main()
