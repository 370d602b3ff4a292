"""Whether a default mixture covers its weight, and tells skew from a mixture, with trials missing.

`weight` and `power` fit the chapter's mixture, and `skew` four skewed distributions in turn.
Several people differ in weight, and by an SD of 30 ms in speed.
"""

import argparse
import itertools

import numpy as np
import pandas as pd

import jaxbeh as jb
from benchmarks.mixture_study import CHAPTER, SKEWED, chapter
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.groups import split
from jaxbeh.mixture import support

FRAME = 1000 / 60


def whole(task, studies, people, trials):
    """In whole milliseconds, with two conditions that do not differ."""
    generator = np.random.default_rng([people, trials])
    shape = people, trials
    times = []
    for skewed in itertools.islice(itertools.cycle(SKEWED.values()), studies):
        shift = generator.normal(0, 0.03 * (people > 1), (people, 1))
        weight = generator.beta(5.51, 4.49, (people, 1)) if people > 1 else CHAPTER["weight[1]"]
        drawn = skewed(generator, shape) if task == "skew" else chapter(generator, shape, weight)
        times.append(drawn + shift)
    study, subject, trial = np.indices((studies, *shape)).reshape(3, -1)
    rt = (1000 * np.ravel(times)).round()
    data = pd.DataFrame({"study": study, "subject": subject, "condition": trial % 2, "rt": rt})
    return data[data["rt"] != 0]


def limit(data, share):
    """The same for every study of one distribution."""
    return data.groupby(data["study"] % len(SKEWED))["rt"].transform("quantile", 1 - share).round()


def replaced(data, share, rt):
    return data.assign(rt=data["rt"].mask(data["rt"] > limit(data, share), rt))


def logged(data, share):
    """At the limit, give or take a frame."""
    jitter = np.random.default_rng(0).uniform(-FRAME, FRAME, len(data))
    return replaced(data, share, (limit(data, share) + jitter).round())


def beyond_sds(data, *columns):
    times = data.groupby(["study", "subject", *columns])["rt"]
    return data[data["rt"] <= times.transform("mean") + 2.5 * times.transform("std")]


def with_straggler(data):
    """The slowest 10% are trimmed, but for one very slow trial of each study."""
    is_slow = data["rt"] > limit(data, 0.1)
    escaped = data[is_slow].groupby("study").head(1).assign(rt=2500.0)
    return pd.concat([data[~is_slow], escaped]).sort_index()


SCENARIOS = {"whole": lambda data: data, "declared-whole": lambda data: data}
for percent in 2, 5, 10, 20:
    SCENARIOS |= {
        f"trimmed-{percent}": lambda data, x=percent / 100: data[data["rt"] <= limit(data, x)],
        f"unanswered-{percent}": lambda data, x=percent / 100: replaced(data, x, np.nan),
        f"logged-{percent}": lambda data, x=percent / 100: logged(data, x),
        f"999-{percent}": lambda data, x=percent / 100: replaced(data, x, 999),
        f"9999-{percent}": lambda data, x=percent / 100: replaced(data, x, 9999),
    }
SCENARIOS |= {
    "sd-person": beyond_sds,
    "sd-condition": lambda data: beyond_sds(data, "condition"),
    "straggler": with_straggler,
    "fast-5": lambda data: data[data["rt"] > limit(data, 0.95)],
}


def of_weights(model, files):
    summary = pd.concat(jb.fit(model, data, by="study").summary() for data in files)
    rows = summary[summary["parameter"] == "weight[1]"]
    true = CHAPTER["weight[1]"]
    covered = (rows["lower"] <= true) & (true <= rows["upper"])
    width = (rows["upper"] - rows["lower"]).median()
    return (
        f"covered {covered.mean():.1%}, median {rows['estimate'].median():.3f}, width {width:.3f}"
    )


def of_support(model, files):
    """`fit.support()`, without the intervals that a fit would first work out."""
    supported = []
    for data in files:
        trials = prepare(model, Request(data, by=("study",), method="em")).trials
        supported += list(support.table(trials, split(trials.frame, ["study"]))["supported"])
    return f"called a mixture {np.mean(supported):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["weight", "skew", "power"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--sizes", nargs="+", default=["1x200", "1x1000", "10x200"])
    parser.add_argument("--scenarios", nargs="+", default=list(SCENARIOS), choices=SCENARIOS)
    given = parser.parse_args()
    for size in given.sizes:
        people, trials = map(int, size.split("x"))
        complete = whole(given.task, given.studies, people, trials)
        for name in given.scenarios:
            options = {"truncation": None} if name == "declared-whole" else {}
            model = jb.Mixture(subject="subject" if people > 1 else None, **options)
            data = SCENARIOS[name](complete)
            # A code is easier to see in many studies at once, so each is then read alone.
            files = [x for _, x in data.groupby("study")] if "999" in name else [data]
            judged = (of_weights if given.task == "weight" else of_support)(model, files)
            print(f"{size} {name}: {judged}", flush=True)


if __name__ == "__main__":
    main()
