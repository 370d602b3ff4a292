"""`jb.compare` and its command on posteriors, against exact values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import jaxbeh as jb
from benchmarks import exact_evidence as exact
from benchmarks.normal_likelihood import NORMAL
from jaxbeh.cli import main as cli

LIKELIHOOD = "likelihood.py:NORMAL"


@pytest.fixture(scope="module")
def people():
    return exact.people()


@pytest.fixture(scope="module")
def approximated(people):
    return jb.fit(people.model, people.data, method="laplace")


@pytest.mark.slow
def test_leaving_out_a_person_or_a_trial_gives_the_ratio_of_two_exact_evidences(
    people, approximated
):
    others = [people.data.query("person != @i") for i in range(12)]
    loo = -2 * sum(people.log_evidence - exact.log_evidence_of_people(x) for x in others)
    fits = {"laplace": approximated, "nuts": jb.fit(people.model, people.data[::-1])}
    table = jb.compare(fits, leave_out="people")
    np.testing.assert_allclose(table["loo"], loo, atol=0.3)
    assert table[["n", "observation"]].to_numpy().tolist() == [[12, "person"]] * 2
    assert table["difference_se"].max() < 0.3  # So the same people were paired.

    by_trial = jb.compare(fits)
    assert by_trial["n"].tolist() == [60, 60]
    others = [people.data.drop(index=i) for i in range(60)]
    loo = -2 * sum(people.log_evidence - exact.log_evidence_of_people(x) for x in others)
    np.testing.assert_allclose(by_trial["loo"], loo, atol=1)


@pytest.mark.slow
def test_the_command_ranks_saved_fits_by_bayes_factor(
    people, approximated, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "likelihood.py").write_text("from benchmarks.normal_likelihood import NORMAL")
    (tmp_path / "together").mkdir()
    approximated.save("together/fit.nc")
    pooled = jb.Custom(NORMAL, fixed=exact.KNOWN_SIGMA)
    apart = jb.fit(pooled, people.data, by="condition", method="nuts", pool=True)
    apart.save("apart.nc")
    command = ["compare", "apart.nc", "together", "--likelihood", LIKELIHOOD]
    assert cli.main([*command, "--evidence", "--out", "ranking.csv"]) == 0
    assert "half-t(3, 1)" in " ".join(capsys.readouterr().out.split())

    covariance = np.eye(60) + exact.PRIOR_SD**2 * exact.same(people.data["condition"])
    of_apart = exact.normal_log_density(people.data["y"].to_numpy(), covariance)
    table = pd.read_csv("ranking.csv")
    known = pd.Series({"together": people.log_evidence, "apart": of_apart})
    expected = (known - known.max()).sort_values(ascending=False)
    assert table["model"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(table["log_bayes_factor"], expected, atol=0.05)
    assert apart.evidence()["condition"].tolist() == ["a", "b"]

    assert cli.main([*command, "--leave-out", "people"]) == 2
    assert "'apart' has no group effects" in capsys.readouterr().err


@pytest.mark.slow
def test_evidences_of_times_have_the_same_cuts_and_priors_that_ignore_the_data():
    rt = 0.2 + np.random.default_rng(3).lognormal(0.2, 0.4, 30)
    data = pd.DataFrame({"rt": rt[(rt > 0.9) & (rt < 2.4)]})
    options = {"family": "lognormal", "contaminant": 0, "fixed": {"ndt": 0.2, "sigma": 0.4}}
    windows = {"narrow": (0.9, 2.4), "wide": (0.5, 5.0)}
    fits = {
        name: jb.fit(jb.Times(truncation=window, **options), data, method="nuts")
        for name, window in windows.items()
    }
    table = jb.compare(fits, evidence=True)

    mu, log_width = exact.midpoints(-1.5, 2, 500)
    times = stats.lognorm(0.4, 0.2, np.exp(mu))
    seen = times.sf(0.9) - times.sf(2.4)
    log_likelihood = np.log(times.pdf(data[["rt"]].to_numpy()) / seen).sum(0)
    log_evidence = logsumexp(log_likelihood + stats.norm.logpdf(mu, -0.92)) + log_width
    np.testing.assert_allclose(table["log_evidence"], log_evidence, atol=0.05)
    assert fits["wide"].evidence()["log_evidence"][0] < log_evidence - 1
    assert any("mu ~ Normal(-0.92, 1)" in note for note in table.attrs["notes"])


def test_what_has_no_evidence_is_refused(maximised):
    with pytest.raises(jb.ModelError, match="Evidence needs a posterior"):
        maximised.evidence()
    with pytest.raises(jb.ModelError, match="Evidence needs a posterior"):
        jb.compare({"a": maximised}, evidence=True)
    with pytest.raises(jb.ModelError, match="leave nothing out"):
        jb.compare({"a": maximised}, leave_out="people")
    with pytest.raises(jb.ModelError, match="'trials' or 'people'"):
        jb.compare({"a": maximised}, leave_out="items")
