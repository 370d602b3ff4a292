from functools import partial

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from benchmarks import study
from jaxbeh.inference.mle.engine import searcher_of
from jaxbeh.inference.mle.peaks import find_peaks

pytestmark = pytest.mark.slow


def test_forstmann_reaches_the_reference_maxima(real, reference):
    expected = pd.read_csv(reference / "forstmann_mle.csv")
    published = study.model(contaminant=0, truncation=None, priors="flat")
    fit = jb.fit(published, real / "forstmann.csv", by="subject")
    assert fit.converged
    assert fit.overview()[["subject", "n"]].equals(expected[["subject", "n"]])
    np.testing.assert_allclose(
        fit.overview()["log_likelihood"], expected["log_likelihood"], rtol=0, atol=0.01
    )
    order = ["v_mismatch", "v_match", "A", "k_accuracy", "k_neutral", "k_speed", "ndt"]
    estimates = fit.cells()["estimate"].to_numpy().reshape(19, 8)[:, :7]
    np.testing.assert_allclose(estimates, expected[order], atol=0.01)
    assert "v (match=False) is at its lower bound of 0 for subject hsgt and kd9t" in " ".join(
        fit.notes
    )


def test_two_stray_trials_move_nothing_but_the_stray_share(real):
    clean = pd.read_csv(real / "forstmann.csv")
    firsts = clean.groupby("subject").head(1)
    strays = [firsts.assign(rt=rt) for rt in (0.05, 600 + np.arange(len(firsts)))]
    with_strays = pd.concat([clean, pd.concat(strays).sort_index(kind="stable")])
    model = study.model(truncation=None)  # Otherwise they would move the cuts too.
    before, after = (jb.fit(model, x, by="subject") for x in (clean, with_strays))
    summary = before.summary()
    moves = (after.summary()["estimate"] - summary["estimate"]).abs() / summary["se"]
    assert (moves[summary["parameter"] != "contaminant"] < 0.5).all()
    assert after.trials()["is_contaminant"].tail(38).all()
    assert not any("could not be located" in note for note in before.notes)


def test_untrimmed_times_with_a_stray_label(real):
    columns = {"choice": "response", "stimulus": "stim_cat"}
    with pytest.raises(jb.DataError, match=r"'error' in 6 rows .* choices=\['nonword', 'word'\]"):
        jb.fit(jb.RDM(**columns), real / "speed_acc.csv")
    model = jb.RDM("k ~ condition", choices=["word", "nonword"], **columns)
    fit = jb.fit(model, real / "speed_acc.csv", by="subject")
    assert fit.converged
    assert any(note.startswith("Left out 6 rows whose 'response'") for note in fit.notes)
    assert fit.cells().query("parameter == 'ndt'")["estimate"].between(0.15, 0.45).all()
    assert fit.trials().query("rt > 100 or rt < 0.1")["is_contaminant"].all()


@pytest.mark.parametrize(
    ("file", "model", "subjects"),
    [
        ("molter2022_three_gambles.csv", jb.RDM(contaminant=0, priors="flat"), [0, 2, 20, 23]),
        (
            "rr98.csv",
            jb.RDM("v ~ accumulator * strength", choice="response", contaminant=0, priors="flat"),
            ["jf"],
        ),
    ],
)
def test_no_random_start_beats_the_default_ones(double, real, file, model, subjects):
    fit = jb.fit(model, real / file, by="subject", where={"subject": subjects})
    race = fit._estimates[0].problem
    noise = np.random.default_rng(0).normal(0, 0.7, (len(subjects), 18, race.coefficients.size))
    noise[..., -1] = -np.abs(noise[..., -1])  # ndt must stay under the fastest response.
    peaks = find_peaks(
        searcher_of(race), np.arange(len(subjects)), np.tile(race.starts, (1, 3, 1)) + noise
    )
    best = np.where(peaks.converged, peaks.point.anchor - peaks.point.loss, -np.inf).max(1)
    assert fit.converged
    np.testing.assert_allclose(fit.overview()["log_likelihood"], best, rtol=0, atol=0.01)


def test_a_limit_at_a_cliff_is_finite_and_so_is_the_near_one_of_a_runaway(real):
    options = {"choice": "R", "stimulus": "S", "priors": "flat", "truncation": None}
    fit = partial(jb.fit, data=real / "forstmann.csv", where={"subject": "hsft"})
    ndt = fit(jb.LBA("k ~ E", **options)).summary().set_index("parameter").loc["ndt"]
    assert ndt["estimate"] <= ndt["upper"] < 0.275
    rows = fit(jb.Wiener("a ~ E", **options)).summary().set_index("parameter")
    assert np.isinf(rows.loc[["v", "sv"], "upper"]).all()
    # Fits with v held at 8 and at 15 are 5.2 and 0.4 worse in deviance.
    assert 8 < rows.loc["v", "lower"] < 10


def test_drifts_that_would_run_to_millions_are_finite(real):
    where = {"subject": list(range(12))}
    data = real / "molter2022_three_gambles.csv"
    fit = jb.fit(jb.RDM(contaminant=0, truncation=None), data, by="subject", where=where)
    assert fit.converged
    assert (fit.cells().query("parameter == 'v'")["upper"] < 20).all()


def test_laplace_says_that_it_misses_the_plateau_of_an_error_drift(real):
    """By NUTS, the congruent error drift's interval reaches -10. A normal's ends at -1.5."""
    options = {"choice": "response", "stimulus": "stimulus", "truncation": None}
    model = jb.LBA("v ~ match * congruency", subject="subject", **options)
    # With this seed, importance sampling finds no fault.
    fit = jb.fit(model, real / "reymermet2018_flanker.csv", method="laplace", seed=2)
    assert not fit.converged
    assert "the posterior of v has a long tail" in " ".join(fit.notes)


def test_laplace_is_not_narrowed_by_a_spike_at_its_mode(real):
    """One person's posterior all but forks there. The values of ndt are those of NUTS."""
    model = jb.RDM("k ~ E", choice="R", stimulus="S", subject="subject", truncation=(0.25, 1.5))
    fit = jb.fit(model, real / "forstmann.csv", method="laplace")
    ndt = fit.summary().set_index("parameter").loc["ndt"]
    assert fit.converged
    assert [ndt["estimate"], ndt["upper"]] == pytest.approx([0.2419, 0.2521], abs=0.0012)
