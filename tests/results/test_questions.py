"""Questions to fits of a normal distribution, whose answers are known from least squares."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats

import jaxbeh as jb
from jaxbeh.cli import main as cli

SIZE = 240


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"x": generator.uniform(-1, 1, SIZE), "day": np.tile([1, 2, 3], SIZE // 3)})
    data["drug"] = np.repeat(["off", "on"], SIZE // 2)
    slope = np.where(data["drug"] == "on", 0.5, 0.1)
    return data.assign(y=1 + slope * data["x"] + generator.normal(0, 0.7, SIZE))


@pytest.fixture(scope="module")
def line(normal, data):
    return jb.fit(jb.Custom(normal, "mu ~ x * drug + C(day)", priors="flat"), data, method="mle")


def predictors(rows):
    is_on = rows["drug"] == "on"
    days = [rows["day"] == day for day in (2, 3)]
    return np.column_stack([np.ones(len(rows)), rows["x"], is_on, rows["x"] * is_on, *days])


def least_squares(data, weights):
    """A sum of coefficients, its profile limits and the p value of its likelihood ratio."""
    design = predictors(data)
    coefficients, (squares,), *_ = np.linalg.lstsq(design, data["y"])
    estimate = weights @ coefficients
    spread = squares * (weights @ np.linalg.inv(design.T @ design) @ weights)
    margin = np.sqrt(spread * np.expm1(scipy.stats.chi2.ppf(0.95, 1) / SIZE))
    p = scipy.stats.chi2.sf(SIZE * np.log1p(estimate**2 / spread), 1)
    return np.array([estimate, estimate - margin, estimate + margin]), p


@pytest.mark.parametrize(
    ("quantity", "asked", "weights"),
    [
        ("mu", {"between": ["x", "drug"]}, [0, 0, 0, 1, 0, 0]),
        ("mu", {"between": "x"}, [0, 1, 0, 0.5, 0, 0]),
        ("mu", {"between": "x", "at": {"drug": "on"}}, [0, 1, 0, 1, 0, 0]),
        ("mu", {"between": "drug", "at": {"x": 0.8}}, [0, 0, 1, 0.8, 0, 0]),
        ("mu", {"between": "day", "at": {"day": [1, 3]}}, [0, 0, 0, 0, 0, 1]),
        ("mu[drug=on] - mu[drug=off]", {"at": {"x": -0.5}}, [0, 0, 1, -0.5, 0, 0]),
    ],
)
def test_a_contrast_has_the_limits_and_test_of_least_squares(line, data, quantity, asked, weights):
    limits, p = least_squares(data, np.array(weights))
    (row,) = line.contrast(quantity, **asked).itertuples()
    assert [row.estimate, row.lower, row.upper] == pytest.approx(limits, abs=2e-3)
    assert np.log(row.p_value) == pytest.approx(np.log(p), abs=0.02)


@pytest.mark.parametrize("labels", [("off", "on"), (0, 1), ("a, b", "c [d]")])
def test_a_main_effect_does_not_depend_on_how_another_predictor_is_coded(normal, data, labels):
    coded = data.assign(drug=np.repeat(labels, SIZE // 2), g=np.tile(["a", "b"], SIZE // 2))
    coded["y"] += np.where((coded["g"] == "a") == (data["drug"] == "on"), 1, 0)
    fit = jb.fit(jb.Custom(normal, "mu ~ g * drug + g * x", priors="flat"), coded)
    at = {"x": data["x"].mean()}
    simple = [fit.contrast(f"mu[drug='{x}']", "g", at=at)["estimate"][0] for x in labels]
    assert simple[0] - simple[1] == pytest.approx(2, abs=0.5)
    assert fit.contrast("mu", "g")["estimate"][0] == pytest.approx(np.mean(simple), abs=1e-6)


def test_sessions_are_paired_within_people_who_are_in_two_groups(normal):
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(12).repeat(20), "day": np.tile([1, 2], 120)})
    data["arm"] = np.where(data["id"] < 5, "control", "treated")
    data["y"] = generator.normal(size=12)[data["id"]] + generator.normal(0, 0.5, len(data))
    fit = jb.fit(jb.Custom(normal, priors="flat"), data, by=["id", "day"])
    change = data.groupby(["arm", "id", "day"])["y"].mean().unstack().diff(axis=1)[2]
    welch = scipy.stats.ttest_ind(change["treated"], change["control"], equal_var=False)

    paired = fit.contrast("mu", ["arm", "day"], within="id", average=True)
    (row,) = paired.itertuples()
    assert (row.contrast, row.n) == ("(treated - control) × (2 - 1)", 12)
    assert [row.lower, row.upper] == pytest.approx(welch.confidence_interval(), abs=1e-3)
    assert row.p_value == pytest.approx(welch.pvalue, abs=1e-3)
    assert not paired.attrs["notes"] and not fit.contrast("mu", "arm", "day").attrs["notes"]
    assert "within='id'" in fit.contrast("mu", ["arm", "day"]).attrs["notes"][0]


def test_a_ratio_whose_divisor_may_be_zero_has_no_limits(line):
    (row,) = line.contrast("mu_Intercept / (mu_x - 0.2)").itertuples()
    assert line.contrast("mu_x - 0.2")["p_value"][0] > 0.05
    assert (row.lower, row.upper) == (-np.inf, np.inf)


@pytest.mark.slow
def test_a_limit_goes_on_past_a_term_that_is_at_its_bound():
    """Each group's mean is positive, and the first's is best at 0."""
    likelihood = jb.Likelihood(
        lambda y, mu: -((y - mu) ** 2) / 2, ["y"], {"mu": dist.LogNormal(0, 1)}
    )
    data = pd.DataFrame({"g": ["a", "b"] * 4, "y": [-0.1, 0.3, -0.2, 0.5] * 2})
    fit = jb.fit(jb.Custom(likelihood, "mu ~ g", priors="flat"), data)
    a, b = np.meshgrid(*[np.linspace(0, 2, 1001)] * 2)
    deviance = 4 * ((a + 0.15) ** 2 + (b - 0.4) ** 2)
    is_inside = deviance - deviance.min() < scipy.stats.chi2.ppf(0.95, 1)
    for quantity, values in ("mu[b] - mu[a]", b - a), ("2 * mu[a]", 2 * a):
        (row,) = fit.contrast(quantity).itertuples()
        exact = values[is_inside].min(), values[is_inside].max()
        assert (row.lower, row.upper) == pytest.approx(exact, abs=0.01)


def test_cells_are_at_the_user_s_values(line, data):
    at = pd.DataFrame({"X": [2.0, -3.0], "drug": ["ON", "off"], "day": [3, 3]})
    cells = line.cells("mu", at)
    expected = [least_squares(data, weights)[0] for weights in predictors(cells)]
    assert cells["x"].tolist() == [2, -3]
    assert cells[["estimate", "lower", "upper"]].to_numpy() == pytest.approx(
        np.array(expected), abs=3e-3
    )


@pytest.mark.parametrize(
    ("quantity", "message"),
    [
        ("__import__('os').getcwd()", "__import__"),
        ("mu.real", "mu.real"),
        ("mu + sgima", "sigma"),
        ("mu[drug=half]", "never 'half'"),
    ],
)
def test_a_quantity_is_only_arithmetic_on_what_the_fit_has(line, quantity, message):
    with pytest.raises(jb.ModelError if "never" not in message else jb.DataError, match=message):
        line.contrast(quantity, "x")


def predictive(data, rows):
    """Student's t of a regression under a flat prior."""
    design, new = predictors(data), predictors(rows)
    coefficients, (squares,), *_ = np.linalg.lstsq(design, data["y"])
    leverage = np.diag(new @ np.linalg.inv(design.T @ design) @ new.T)
    freedom = SIZE - design.shape[1]
    return scipy.stats.t(freedom, new @ coefficients, np.sqrt(squares / freedom * (1 + leverage)))


FAR = pd.DataFrame({"x": [0.0, 12.0], "drug": "on", "day": 2, "y": [0.5, 7.0]})


def test_new_rows_are_predicted_with_the_fit_s_uncertainty(line, data):
    drawn = line.predict(FAR.drop(columns="y"), repeats=2000).groupby("x")["y"]
    exact = predictive(data, FAR)
    assert exact.std()[1] > 2 * exact.std()[0]
    assert drawn.std().to_numpy() == pytest.approx(exact.std(), rel=0.08)
    assert (np.abs(drawn.mean() - exact.mean()) < 0.12 * exact.std()).all()


def test_held_out_rows_are_scored_with_the_fit_s_uncertainty(line, data):
    scored = line.log_likelihood(pd.concat([FAR, FAR[:1].assign(y=np.nan)], ignore_index=True))
    exact = predictive(data, FAR).logpdf(FAR["y"])
    assert scored["log_likelihood"].to_numpy() == pytest.approx(exact, abs=0.2)
    assert any("1 row" in note for note in scored.attrs["notes"])


@pytest.mark.parametrize(
    ("question", "column"), [("predict", "S"), ("log_likelihood", "S"), ("log_likelihood", "R")]
)
def test_a_typo_in_a_new_row_s_stimulus_or_response_is_refused(fit, trials, question, column):
    rows = trials[:6].astype({column: str})
    rows.loc[2, column] = "right."
    with pytest.raises(jb.DataError, match=rf"'{column}' has 'right\.' .* 'left' and 'right'"):
        getattr(fit, question)(rows)


def test_a_kept_answer_is_saved_and_stays_text_in_the_report(fit, tmp_path):
    table = fit.contrast("k", "E", average=True)
    fit.with_answer("<b>Caution</b>", table).save(tmp_path / "fit.nc")
    (title, _, kept), *_ = jb.load(tmp_path / "fit.nc")._answers()
    assert title == "<b>Caution</b>"
    pd.testing.assert_frame_equal(kept, table)


@pytest.mark.slow
def test_the_commands_give_the_library_s_answers(fit, trials, tmp_path):
    fit.save(tmp_path / "fit.nc")
    trials[::50].to_csv(tmp_path / "rows.csv", index=False)
    rows = tmp_path / "rows.csv"
    answers = {
        ("contrast", "A + k", "--between", "E", "--report", "<b>Caution</b>"): fit.contrast(
            "A + k", "E"
        ),
        ("cells", "k", "--at", "E=speed"): fit.cells("k", {"E": "speed"}),
        ("predict", rows, "--repeats", "2"): fit.predict(rows, repeats=2),
        ("score", rows): fit.log_likelihood(rows),
    }
    for (command, *arguments), table in answers.items():
        out = tmp_path / f"{command}.csv"
        assert cli.main([command, str(tmp_path), *map(str, arguments), "--out", str(out)]) == 0
        numbers = table.select_dtypes(float).reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.read_csv(out)[numbers.columns], numbers, atol=1e-6)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Caution" in page and "k by E" in page
