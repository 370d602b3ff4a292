"""Every model in the catalogue does all that docs/models.md says, and refuses the rest."""

import functools
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from benchmarks import problems
from jaxbeh.catalogue import MODELS
from jaxbeh.cli import main as cli
from jaxbeh.workflow.examples import simulate_example
from tests.test_distributions import CASES, assert_follows_its_draws

PAGE = (Path(__file__).parents[1] / "docs" / "models.md").read_text(encoding="utf-8")
SHORT_RUN = {"method": "nuts", "chains": 2, "warmup": 150, "draws": 150}
EFFECT = 1.5  # The second condition's value of the varied parameter, over the first's.
QUICK = {("Times", step) for step in ('"mle"', "Simulate", "Save and load", "by=")}

STEPS = {}


def step(name):
    return lambda check: STEPS.setdefault(name, check)


def documented():
    """The manual's cell for each model and step."""
    rows = [line.strip("|").split("|") for line in PAGE.splitlines() if line.startswith("|")]
    (_, *models), _, *rows = ([cell.strip() for cell in row] for row in rows)
    return {
        (model, re.fullmatch(r"\[(.*)\]\(.*\)", title)[1].strip("`")): cell
        for title, *cells in rows
        for model, cell in zip(models, cells, strict=True)
    }


@functools.cache
def example(name):
    return simulate_example(MODELS[name])


@functools.cache
def maximised(name):
    return jb.fit(example(name).model, example(name).data, method="mle")


@functools.cache
def study(name):
    varied = MODELS[name].example.varied
    if MODELS[name].example.people > 1:
        return example(name)
    return simulate_example(MODELS[name], f"{varied} ~ (1 | subject)", people=8, trials=100)


@functools.cache
def approximated(name):
    model = study(name).model
    if name == "LBA":  # These data hardly keep its A from 0, and Laplace rightly says so.
        model = model.from_plain(model.to_plain() | {"fixed": {"A": 0.5, "sv": 1.0}})
    return jb.fit(model, study(name).data, method="laplace")


def varied_row(name, fit):
    """That of the example's varied parameter, which a summary may call `mu_d` or `weight[1]`."""
    varied = MODELS[name].example.varied
    rows = fit.summary()
    return rows[rows["parameter"].isin([varied, f"mu_{varied}", f"{varied}[1]"])].iloc[0]


def assert_near_truth(name, fit):
    """The 95% interval, made half as wide again, holds it."""
    estimate, lower, upper = varied_row(name, fit)[["estimate", "lower", "upper"]]
    true = MODELS[name].example.true[MODELS[name].example.varied]
    assert estimate - 1.5 * (estimate - lower) < true < estimate + 1.5 * (upper - estimate)
    assert lower < estimate < upper


@step("Formulas")
def a_formula_finds_its_effect(name, tmp_path):
    varied = MODELS[name].example.varied
    first = MODELS[name].example.true[varied]
    true = {varied: {"a": first, "b": EFFECT * first}}
    model, _, _, data, _ = simulate_example(MODELS[name], f"{varied} ~ condition", true=true)
    fit = jb.fit(model, data, method="mle")
    quantity = varied if varied in set(fit.cells()["parameter"]) else f"{varied}[1]"
    (row,) = fit.contrast(quantity, between="condition").itertuples()
    assert row.lower > 0
    assert abs(row.estimate - (EFFECT - 1) * first) < 0.75 * (row.upper - row.lower)


@step("by=")
def groups_are_fitted_as_if_alone(name, tmp_path):
    other = simulate_example(MODELS[name], seed=1).data
    both = pd.concat([other.assign(lab="other"), example(name).data.assign(lab="ours")])
    rows = jb.fit(
        example(name).model, both.reset_index(drop=True), method="mle", by="lab"
    ).summary()
    alone = maximised(name).summary()
    difference = rows.query("lab == 'ours'")["estimate"].to_numpy() - alone["estimate"]
    assert (difference.abs() <= 0.02 * alone["se"] + 1e-6).all()


@step("Group effects")
def people_are_sampled_together(name, tmp_path):
    fit = jb.fit(study(name).model, study(name).data, **SHORT_RUN)
    assert_near_truth(name, fit)
    sampled, quick = varied_row(name, fit), varied_row(name, approximated(name))
    # One estimate is a mean and the other a mode, so they need not be equal.
    assert sampled["lower"] < quick["estimate"] < sampled["upper"]
    assert quick["lower"] < sampled["estimate"] < quick["upper"]
    assert set(fit.subjects()["subject"]) == set(study(name).data["subject"])


@step('"mle"')
def the_maximum_is_near_the_truth(name, tmp_path):
    assert maximised(name).converged
    assert_near_truth(name, maximised(name))


@step('"laplace"')
def laplace_is_near_the_truth(name, tmp_path):
    assert approximated(name).converged
    assert_near_truth(name, approximated(name))


@step('"nuts"')
def the_posterior_is_near_the_truth(name, tmp_path):
    # R-hat is noisy with under 100 effective draws, and an LBA takes about 20 draws for each.
    draws = 3000 if name == "LBA" else 600
    fit = jb.fit(example(name).model, example(name).data, **SHORT_RUN | {"draws": draws})
    assert_near_truth(name, fit)
    assert varied_row(name, fit)["r_hat"] < 1.1


@step("Censoring and truncation")
def losing_the_slowest_and_fastest_trials_biases_nothing(name, tmp_path):
    times = example(name).data.get("rt", pd.Series([0.5, 1.0]))
    low, high = times.quantile([0.05, 0.85]).round(3)
    trials = 2 * MODELS[name].example.trials
    options = {"deadline": high, "truncation": (low, None), "trials": trials}
    model, _, _, data, _ = simulate_example(MODELS[name], **options)
    fit = jb.fit(model, data, method="mle")
    assert data["rt"].min() >= low and 0.03 < data["rt"].isna().mean() < 0.4
    assert fit.converged and fit.overview()["n"][0] == len(data)
    assert_near_truth(name, fit)
    assert fit.predict(20)["rt"].isna().mean() == pytest.approx(data["rt"].isna().mean(), abs=0.04)


@step("Simulate")
def a_seed_gives_the_same_trials(name, tmp_path):
    model, true, design, *_ = example(name)
    first, again, other = (jb.simulate(model, true, design, seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    pd.testing.assert_frame_equal(first[design.columns], design, check_dtype=False)
    assert not first.equals(other)


@step("Recover")
def intervals_cover_the_truth(name, tmp_path):
    model, true, design, *_ = example(name)
    rows = jb.recover(model, true, design, repeats=6, method="mle").repeats()
    rows = rows[rows["converged"]].dropna(subset=["lower", "upper"])
    assert rows["repeat"].nunique() >= 5
    assert rows["true"].between(rows["lower"], rows["upper"]).mean() > 0.7


@step("Prior predictive")
def the_priors_reach_the_data(name, tmp_path):
    model, _, _, data, _ = example(name)
    drawn = jb.prior_predictive(model, data, repeats=40)
    assert drawn.groupby("repeat").size().tolist() == [len(data)] * 40
    outcome = model.response.outcomes[-1]
    centres = drawn.groupby("repeat")[outcome].mean()
    assert centres.min() < data[outcome].mean() < centres.max()


@step("Check the fit")
def its_own_data_pass_the_check(name, tmp_path):
    fit = maximised(name)
    check = fit.check()
    assert check["observed"].between(check["lower"], check["upper"]).all()
    assert check["predicted"].between(check["lower"], check["upper"]).all()
    assert len(check) >= 2 and check["misfit"].dtype == bool and not check["misfit"].any()
    assert fit.headline().endswith("found no misfit.")


@step("New rows")
def new_rows_are_scored_and_predicted_as_the_fitted_ones_are(name, tmp_path):
    model, _, design, data, _ = example(name)
    fit = approximated(name) if name == "SDT" else maximised(name)
    scored = fit.log_likelihood(data)["log_likelihood"].to_numpy()
    rows, at_estimate = next(fit._pointwise())
    # The fit's own scores are given its cuts, which about 3% of the times would fall outside.
    assert np.median(np.abs(scored[rows] - at_estimate[:, 0])) < 0.08
    outcome = model.response.outcomes[-1]
    means = fit.predict(design, repeats=20).groupby("repeat")[outcome].mean()
    assert means.min() < data[outcome].mean() < means.max()


@step("Individual differences")
def people_s_values_correlate_with_their_own_estimates(name, tmp_path):
    fit = approximated(name)
    varied = MODELS[name].example.varied
    quantity = f"{varied}[1]" if name == "Mixture" else varied
    own = fit.cells(quantity, within="subject").set_index("subject")["estimate"]
    (row,) = fit.correlate(quantity, own).itertuples()
    assert row.estimate > 0.3 and row.n == len(own)
    newcomers = study(name).design.assign(subject=lambda x: "new " + x["subject"].astype(str))
    assert len(fit.predict(newcomers)) == len(newcomers)


@step("Compare")
def a_wrong_fixed_value_is_ranked_last(name, tmp_path):
    entry = MODELS[name]
    varied = entry.example.varied
    # What sets the scale stays fixed, or the wrong value would only set another.
    fixed = {**example(name).model.fixed, varied: entry.example.true[varied] / 20}
    held = entry.load()(**entry.example_options, fixed=fixed)
    fits = {"held": jb.fit(held, example(name).data, method="mle"), "free": maximised(name)}
    table = jb.compare(fits).set_index("model")
    assert table.loc["free", "parameters"] == table.loc["held", "parameters"] + 1
    assert table.loc["free", "log_likelihood"] > table.loc["held", "log_likelihood"]


@step("Checkpoints")
def a_second_run_uses_the_first_s_work(name, tmp_path):
    def run():
        fit = jb.fit(example(name).model, example(name).data, method="mle", checkpoint=tmp_path)
        return fit.summary(), {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}

    (first, files), (second, files_after) = run(), run()
    assert files and files == files_after
    pd.testing.assert_frame_equal(first, second)


@step("Save and load")
def a_saved_fit_comes_back_whole(name, tmp_path):
    fit = maximised(name)
    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    assert (loaded.model, loaded.notes) == (fit.model, fit.notes)
    for title, table in fit.tables().items():
        pd.testing.assert_frame_equal(loaded.tables()[title], table)
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict())
    pd.testing.assert_frame_equal(loaded.check(), fit.check())


@step("Report")
def the_report_has_every_plot_and_code_that_rebuilds_the_model(name, tmp_path):
    fit = maximised(name)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("base64,") >= len(fit.captions()) > 0
    assert "[give its equation]" not in page
    names = {}
    exec(fit.code().partition("\nfit = ")[0], names)
    assert repr(names["model"]) == repr(fit.model)


@step("Command")
def the_command_gives_the_library_s_fit(name, tmp_path):
    example(name).data.to_csv(tmp_path / "trials.csv", index=False)
    arguments = [MODELS[name].command, str(tmp_path / "trials.csv"), *example(name).flags]
    assert cli.main([*arguments, "--method", "mle", "--out", str(tmp_path / "out")]) == 0
    printed, ours = pd.read_csv(tmp_path / "out" / "summary.csv"), maximised(name).summary()
    assert ((printed["estimate"] - ours["estimate"]).abs() <= 0.02 * ours["se"] + 1e-6).all()


@step("NumPyro distribution")
def its_distribution_follows_its_draws(name, tmp_path):
    assert MODELS[name].distribution_names
    for distribution in MODELS[name].distribution_names:
        assert_follows_its_draws(CASES[distribution])


@step("Export for CUDA and TPU")
def the_posterior_and_its_gradient_lower_in_single_precision(name, tmp_path):
    density = jb.bind(example(name).model, example(name).data)
    both = jax.jit(jax.value_and_grad(density.log_density))
    lowered = jax.export.export(both, platforms=["cuda", "tpu"])(density.start).mlir_module()
    assert "f64" not in lowered and "_callback" not in lowered
    assert np.isfinite(np.hstack(both(density.start))).all()


def test_the_manual_has_every_model_and_step_and_a_reason_for_each_gap():
    cells = documented()
    assert set(cells) == {(name, step) for name in MODELS for step in STEPS}
    assert set(cells.values()) - {"✓"} == set(re.findall(r"^- (\w)\. ", PAGE, re.M))


@pytest.mark.parametrize(
    ("name", "step"),
    [
        pytest.param(name, step, marks=() if (name, step) in QUICK else pytest.mark.slow)
        for name in MODELS
        for step in STEPS
    ],
)
def test_contract(name, step, tmp_path, monkeypatch):
    if documented().get((name, step), "✓") == "✓":
        STEPS[step](name, tmp_path)
    else:
        with pytest.raises(jb.ModelError):
            STEPS[step](name, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [name for name, entry in MODELS.items() if entry.response in ("time", "choice_and_time")],
)
def test_the_survival_matches_the_density_and_a_wild_time_leaves_the_slopes_finite(double, name):
    model, _, _, data, _ = example(name)
    wild = problems.bound(model, data.assign(rt=data["rt"].mask(data.index == 0, 120.0)))
    if name != "Mixture":  # Whose starts are the peaks of its own EM.
        censored = simulate_example(MODELS[name], deadline=2.0)
        problems.bound(censored.model, censored.data).trials.probe_likelihood()
    span = wild.layout.packing.spans[0]
    both = jax.jit(type(wild.objective).value_and_grad)(wild.objective, wild.starts[0, 0], span)
    assert np.isfinite(np.hstack(both)).all()
