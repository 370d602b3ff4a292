"""Deadlines, censoring, truncation, go/no-go and options that change by trial."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import jaxbeh as jb
from benchmarks import problems
from jaxbeh.cli import main as cli
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request

TRUE = {"v": [2.5, 1.5, 2.0], "A": 0.5, "k": 0.8, "ndt": 0.2}
NAN = np.nan


def density(t, choice, offered, scale, share=0.2):
    """By averaging inverse Gaussians over the start range, which jaxbeh never does."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    distance, race = TRUE["k"] + TRUE["A"] * (nodes + 1) / 2, 1.0
    for i in offered:
        one = stats.invgauss, 1 / (TRUE["v"][i] * distance)
        function = one[0].pdf if i == choice else one[0].sf
        race *= weights @ function(t - TRUE["ndt"], one[1], scale=distance**2) / 2
    return (1 - share) * race + share * stats.halfcauchy.pdf(t, scale=scale) / len(offered)


def mass(low, high, choices, offered, scale):
    nodes, weights = np.polynomial.legendre.leggauss(30)
    edges = np.unique(np.clip([low, 0.2, 0.3, 0.5, 0.8, high], low, high))
    return sum(
        weights
        @ [density((a + b + (b - a) * x) / 2, choice, offered, scale) for x in nodes]
        * (b - a)
        / 2
        for choice in choices
        for a, b in pairwise(edges)
    )


def scores(model, frame):
    problem = problems.bound(model, frame, rt_unit="s")
    log_likelihood, _ = problems.scores(problem, np.log([*TRUE["v"], 0.5, 0.8, 0.2]))
    return log_likelihood, problem.trials.contaminant.scale[0]


def test_a_missed_trial_scores_the_race_s_and_the_contaminant_s_survival(double):
    model = jb.RDM(choices=[0, 1, 2], contaminant=0.2, deadline=1)
    found, scale = scores(
        model, pd.DataFrame({"rt": [0.4, 0.6, NAN, 1.2], "choice": [0, 1, NAN, 2]})
    )
    everyone = (0, 1, 2)
    late = integrate.quad(
        lambda t: sum(density(t, i, everyone, scale) for i in everyone), 1, np.inf
    )[0]
    np.testing.assert_allclose(np.exp(found[2:]), late, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("nogo, high", [(None, 0.7), (2, 0.7), (2, 1.5)])
def test_every_option_together_in_the_likelihood_and_the_simulator(double, nogo, high):
    columns = {"choices": [0, 1, 2], "offered": "has_{}", "rt_bounds": ("first", "last")}
    model = jb.RDM(contaminant=0.2, deadline="end", truncation=(0.3, high), nogo=nogo, **columns)
    frame = pd.DataFrame(
        {
            "rt": [0.45, 0.5, NAN, NAN, NAN, 0.1],
            "choice": [0, 0, 0, 1, NAN, 0],
            "first": [NAN, NAN, 0.4, NAN, NAN, NAN],
            "last": [NAN, NAN, 0.6, 0.5, NAN, NAN],
            "end": [1, 0.6, 1, 1, 0.6, 1],
            "has_1": [1, 0, 0, 1, 1, 1],
        }
    ).assign(has_0=1, has_2=1)
    found, scale = scores(model, frame)
    assert len(found) == 5
    for row, score in zip(frame.itertuples(), found, strict=False):
        offered = (0, 1, 2) if row.has_1 else (0, 2)
        seen = [i for i in offered if i != nogo]
        none = 1 - mass(0, row.end, seen, offered, scale)
        kept = mass(0.3, min(high, row.end), seen, offered, scale)
        kept += none * (nogo is not None or high >= row.end)
        if np.isnan(row.choice):
            own = none
        elif np.isnan(row.rt):
            own = mass(np.fmax(row.first, 0.3), row.last, [row.choice], offered, scale)
        else:
            own = density(row.rt, row.choice, offered, scale)
        assert score == pytest.approx(np.log(own / kept), abs=1e-6)
    design = frame.iloc[[4] * 20_000, 2:].assign(first=0.4, last=0.5)
    drawn = jb.simulate(model, TRUE, design)
    scale = drawn["rt"].fillna(drawn["first"] + 0.05).median()
    none = 1 - mass(0, 0.6, seen, offered, scale)
    kept = none + mass(0.3, 0.6, seen, offered, scale)
    hidden = drawn["first"].notna() & drawn["choice"].eq(1).fillna(False)
    assert drawn["choice"].isna().mean() == pytest.approx(none / kept, abs=0.012)
    assert hidden.mean() == pytest.approx(mass(0.4, 0.5, [1], offered, scale) / kept, abs=0.008)
    assert drawn["rt"].dropna().between(0.3, 0.6).all() and not drawn["rt"].between(0.4, 0.5).any()


def errors(fit, true):
    """In standard errors, as the profile intervals imply them."""
    cells = fit.cells()[: len(true)]
    return np.abs(cells["estimate"] - true) / (cells["upper"] - cells["lower"]) * 3.92


@pytest.mark.slow
def test_the_truth_comes_back_when_the_slowest_trials_miss_a_deadline():
    true, design = {"v": [1.2, 2.5], "k": 1, "ndt": 0.2}, pd.DataFrame({"S": ["L", "R"] * 3000})
    options = {"stimulus": "S", "fixed": {"A": 0.5}, "contaminant": 0}
    model = jb.RDM(deadline=0.84, **options)
    trials = jb.simulate(model, true, design)
    assert trials["rt"].isna().mean() == pytest.approx(0.15, abs=0.03)
    fit, deleted = jb.fit(model, trials), jb.fit(jb.RDM(**options), trials)
    as_if_whole = jb.fit(jb.RDM(truncation=None, **options), trials)
    assert errors(fit, [1.2, 2.5]).max() < 2.5 and errors(deleted, [1.2, 2.5]).max() < 2.5
    assert errors(as_if_whole, [1.2, 2.5]).min() > 5
    missed = trials["rt"].isna().sum()
    assert f"{missed} trials are censored" in str(fit) and f"Left out {missed} rows" in str(deleted)
    assert fit.predict(5)["rt"].isna().mean() == pytest.approx(missed / 6000, abs=0.01)


@pytest.mark.slow
def test_go_no_go_from_a_file_with_only_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = jb.RDM(stimulus="S", nogo="stop", deadline=1, fixed={"A": 0.5})
    design = pd.DataFrame({"S": ["go", "go", "stop"] * 200})
    trials = jb.simulate(model, {"v": [1.2, 3], "k": 1, "ndt": 0.2}, design)
    trials.drop(columns="choice").assign(rt=1000 * trials["rt"]).to_csv("go.csv", index=False)
    flags = ["--stimulus", "S", "--nogo", "stop", "--deadline", "1", "--fixed", "A=0.5"]
    assert cli.main(["rdm", "go.csv", *flags]) == 0
    fit = jb.load("results/fit.nc")
    assert fit.overview()["n"][0] == 600 and errors(fit, [1.2, 3]).max() < 2.5


def test_a_predictor_per_option_reaches_its_own_accumulator():
    model = jb.RDM(
        "v ~ worth", per_option={"worth": {"b": "y", "a": "x"}}, offered={"a": "x", "b": "y"}
    )
    design = pd.DataFrame({"x": [5, 2, NAN] * 300, "y": [2, 5, 2] * 300})
    true = {"v_Intercept": -1, "v_worth": 0.6, "A": 0.5, "k": 1, "ndt": 0.2}
    chosen = jb.simulate(model, true, design)["choice"].eq("a").to_numpy().reshape(-1, 3).mean(0)
    assert chosen[0] > 0.9 and chosen[1] < 0.1 and chosen[2] == 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"deadline": 1500}, "Give it in seconds"),
        ({"deadline": "ms"}, "the unit of 'rt'"),
        ({"truncation": (250, 1500)}, "looks like milliseconds"),
        ({"truncation": (1, 0.2)}, "low < high"),
        ({"rt_bounds": ("ms", "one")}, "wrong way round"),
        ({"offered": "has_{}"}, "list the `choices`"),
        ({"offered": ["one"], "choices": [0, 1]}, "a column for each of 0 and 1"),
        ({"offered": ["one", "zero"], "choices": [0, 1]}, "not on offer in 10 rows"),
        ({"nogo": 3, "choices": [0, 1]}, "one of the choices"),
    ],
)
def test_options_that_cannot_be_meant_say_why(options, message):
    frame = pd.DataFrame({"rt": np.linspace(0.3, 0.9, 20), "choice": [0, 1] * 10})
    with pytest.raises((jb.DataError, jb.ModelError), match=message):
        jb.fit(jb.RDM(**options), frame.assign(ms=1500, one=1, zero=0))


def prepared(frame, **options):
    trials = prepare(jb.RDM(**options), Request(frame)).trials
    return trials.timing.answered.tolist(), trials.labels


@pytest.mark.parametrize(
    "rt, label", [(899, None), (899, "timeout"), (-999, None), (0, "timeout"), (950, "a")]
)
def test_each_way_of_logging_a_timeout_is_censored(rt, label):
    frame = pd.DataFrame({"rt": [400, 500, 890, rt], "choice": ["a", "b", "a", label]})
    assert prepared(frame, deadline=0.9) == ([True, True, True, False], ("a", "b"))


@pytest.mark.parametrize(
    "options, message",
    [
        (
            {"offered": ["code", "code"], "choices": ["a", "b"]},
            "never say that an option is absent",
        ),
        ({"nogo": "b", "stimulus": "S"}, "one label for go"),
        ({"nogo": "b", "choice": "resp"}, "no column 'resp'"),
        ({"deadline": "seconds"}, "the unit of 'rt'"),
        ({"rt_bounds": ("seconds", "empty")}, "the unit of 'rt'"),
    ],
)
def test_columns_that_would_be_misread_are_refused(options, message):
    frame = pd.DataFrame({"rt": [400, 500, 600], "choice": list("aba"), "S": ["go", "b", "go"]})
    with pytest.raises((jb.DataError, jb.ModelError), match=message):
        prepared(frame.assign(code=[1, 2, 1], seconds=[NAN, NAN, 0.9], empty=NAN), **options)


def test_someone_who_never_responded_is_left_out_of_a_study():
    frame = pd.DataFrame(
        {"rt": [0.4, 0.5, NAN, NAN], "choice": [0, 1, NAN, NAN], "s": [1, 1, 1, 2]}
    )
    assert prepared(frame, deadline=1, subject="s")[0] == [True, True, False]
