"""The commands that are built from the catalogue, and the one for a user's likelihood."""

import re
import shlex
import sys

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh import shell
from jaxbeh.catalogue import MODELS
from jaxbeh.cli import main as cli
from jaxbeh.workflow.examples import simulate_example

OF_TIMES = {"rt": "t", "contaminant": 0.01, "deadline": 2.0, "truncation": (0.2, None)}
OF_PEOPLE = {"subject": ["lab", "id"], "correlate": "all"}
LIKELIHOODS = """
import numpyro.distributions as dist
import jaxbeh as jb
from priors_beside_it import PRIORS

def log_prob(rt, mu, sigma):
    return dist.LogNormal(mu, sigma).log_prob(rt)

plain = jb.Likelihood(log_prob, ["rt"], PRIORS)
timed = jb.Likelihood(log_prob, response="time", parameters=PRIORS)
misnamed = jb.Likelihood(lambda rt, m, sigma: rt, ["rt"], PRIORS)

if __name__ == "__main__":
    raise SystemExit
"""
PRIORS = """
import numpyro.distributions as dist
PRIORS = {"mu": dist.Normal(), "sigma": dist.LogNormal()}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(LIKELIHOODS)
    (tmp_path / "priors_beside_it.py").write_text(PRIORS)
    (tmp_path / "broken.py").write_text("x = 1\ny = x / 0")


def declared(*arguments):
    """The model that a command would fit."""
    _, bound, _ = cli.app.parse_args([*arguments, "--out", "results", "trials.csv"])
    bound.apply_defaults()
    return bound.kwargs["flags"].model(bound.kwargs["common"].fixed)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(
            (name, entry.example_options | {"fixed": {entry.example.varied: 0.3}})
            for name, entry in MODELS.items()
        ),
        ("LNR", OF_TIMES | OF_PEOPLE | {"links": {"s": "identity", "ndt": (0.1, 0.4)}}),
        ("RDM", {"choices": ["a", "b"], "offered": "has_{}", "rt_bounds": ["from", "to"]}),
        ("Times", OF_TIMES | {"family": "wald", "max_ndt": 0.3}),
        ("LearningRace", OF_TIMES | OF_PEOPLE | {"run": "block", "certainty": 0.9}),
    ],
)
def test_flags_declare_the_model_that_the_same_arguments_do(name, options):
    entry = MODELS[name]
    assert declared(entry.command, *shell.flags(**options)) == entry.load()(**options)


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["recover", "power"])
@pytest.mark.parametrize("name", ["LNR", "Times", "SDT", "Learning", "Mixture"])
def test_the_example_in_the_help_runs(verb, name, capsys):
    entry = MODELS[name]
    example = re.search(r"Example: jaxbeh (.*)", cli.app[verb][entry.command].help)[1]
    design = simulate_example(entry).design
    if verb == "power":
        design = design[["condition", *entry.example.design]].drop_duplicates()
    design.to_csv("design.csv", index=False)
    status = cli.main([*shlex.split(example), "--repeats", "2", "--method", "mle"])
    assert status == 0, capsys.readouterr().err


@pytest.mark.slow
def test_a_user_s_likelihood_is_fitted_and_written_as_any_model_is(tmp_path):
    log_times = np.random.default_rng(0).normal(-0.5, 0.3, 200)
    pd.DataFrame({"latency": np.exp(log_times)}).to_csv("trials.csv", index=False)
    command = "custom trials.csv --likelihood mine.py:plain --column rt=latency"
    assert cli.main(command.split()) == 0
    estimates = jb.load("results/fit.nc").summary()["estimate"]
    np.testing.assert_allclose(estimates, [log_times.mean(), log_times.std()], atol=1e-4)
    assert command in (tmp_path / "results" / "report.html").read_text(encoding="utf-8")


def test_a_user_s_likelihood_of_times_takes_their_flags():
    model = declared("custom", "--likelihood", "mine.py:timed", "--deadline", "2", "--rt", "t")
    assert (model.deadline, model.rt, list(model.declared)[-1]) == (2, "t", "contaminant")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("absent.py:plain", "no file absent.py"),
        ("mine.py", "--likelihood mine.py:plain"),
        ("mine.py:plian", "Did you mean 'plain'"),
        ("mine.py:log_prob", "no jb.Likelihood called 'log_prob'"),
        ("priors_beside_it.py:PRIORS", "defines no jb.Likelihood"),
        ("broken.py:plain", "Line 2 of broken.py failed with ZeroDivisionError"),
        ("mine.py:misnamed", "must take 'rt', 'mu' and 'sigma' by name"),
        ("mine.py:plain --rt latency", "--column rt=latency"),
        ("mine.py:timed --choice key", "response='time' takes no --choice"),
        ("mine.py:timed --link mu=probit", "not 'probit'"),
    ],
)
def test_a_likelihood_that_cannot_be_used_exits_2_with_the_remedy(flags, message, capsys):
    assert cli.main(["custom", "trials.csv", "--likelihood", *flags.split()]) == 2
    assert message in capsys.readouterr().err
