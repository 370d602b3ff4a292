"""What the plots show, against the same numbers worked out with pandas."""

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.cli.main import main
from jaxbeh.results.lettering import tidied, wrapped
from tests.results.lettering_faults import drawn_texts, faults

LEVELS = [0.1, 0.3, 0.5, 0.7, 0.9]


def marks(ax):
    """The x and y of each set of observed points."""
    return [line.get_xydata().T for line in ax.lines if line.get_linestyle() == "None"]


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


def with_columns(fit, **columns):
    """As if the data had had these too, which no formula uses."""
    return fit._with(data=fit._tables["data"].assign(**columns))


def delta_by_hand(trials, later):
    correct = trials[trials["R"] == trials["S"]]
    each = correct.groupby(["E", "subject"], observed=True)["rt"].quantile(LEVELS).unstack()
    first, second = each.loc["accuracy"], each.loc[later]
    return [((first + second) / 2).mean(), (second - first).mean()]


@pytest.fixture(scope="module")
def measured(fit):
    generator = np.random.default_rng(0)
    size = fit.overview()["n"].sum()
    return with_columns(
        fit,
        theta=generator.normal(size=size),
        dose=generator.choice([0.1 + 0.2, 0.3, 0.5, np.nan], size),
        acc=lambda data: data["R"] == data["S"],
    )


def test_a_delta_plot_averages_each_person_s_differences(fit, trials):
    assert "delta" in fit.captions() and "psychometric" not in fit.captions()
    (ax,) = fit.plot("delta").axes
    for drawn, later in zip(marks(ax), ["neutral", "speed"], strict=True):
        np.testing.assert_allclose(drawn, delta_by_hand(trials, later))


def test_the_band_of_a_delta_plot_is_that_of_the_predictions(fit):
    simulated = fit.predict(100, seed=5).groupby("repeat")
    differences = [delta_by_hand(rows, "speed")[1] for _, rows in simulated]
    corners = pd.DataFrame(fit.plot("delta").axes[0].collections[1].get_paths()[0].vertices)
    lower, upper = corners.groupby(0)[1].agg(["min", "max"]).to_numpy().T
    sd = np.std(differences, axis=0)
    assert (np.abs((lower + upper) / 2 - np.mean(differences, axis=0)) < 1.5 * sd).all()
    np.testing.assert_allclose(upper - lower, 2 * 1.96 * sd, rtol=0.35)


def test_a_split_by_a_column_of_no_formula_shows_only_those_trials(fit, trials):
    figure = fit.plot("delta", split="age")
    assert titles(figure) == ["age=old", "age=young"]
    old = trials.query("age == 'old'")
    np.testing.assert_allclose(marks(figure.axes[0])[1], delta_by_hand(old, "speed"))


def test_a_delta_plot_between_people_compares_their_mean_quantiles(fit, trials):
    rows = trials.query("E == 'accuracy' and R == S")
    each = rows.groupby(["age", "subject"], observed=True)["rt"].quantile(LEVELS).unstack()
    ((_, drawn),) = marks(fit.plot("delta", along="age").axes[0])
    np.testing.assert_allclose(drawn, each.loc["young"].mean() - each.loc["old"].mean())


def test_the_slowest_trials_lend_the_predictions_no_effect_of_an_unused_column(fit):
    is_slow = ~fit._trials.is_scored & (fit._tables["data"]["rt"] > 0.5)
    coin = np.random.default_rng(0).random(len(is_slow)) < 0.3
    figure = with_columns(fit, late=is_slow | coin).plot("delta", along="late")
    for ax in figure.axes:
        predicted, observed = (line.get_ydata()[-1] for line in ax.lines[:2])
        assert abs(predicted) < 0.01 < observed


def test_all_conditions_share_one_quantile_probability_axis(fit, trials):
    (ax,) = fit.plot("qp").axes
    expected = []
    for is_error in False, True:
        for _, rows in trials.groupby("E", observed=True):
            chosen = (rows["R"] != rows["S"]) == is_error
            expected.append([[chosen.mean()] * 5, rows["rt"][chosen].quantile(LEVELS)])
    np.testing.assert_allclose(marks(ax), expected)


def test_a_measure_of_each_trial_is_binned(measured):
    rows = measured._tables["data"]
    bins = rows.assign(bin=pd.qcut(rows["theta"], 8)).query("E == 'speed'")
    accuracy, times, _ = measured.plot("psychometric", along="theta").axes
    means = bins.groupby("bin", observed=True)[["theta", "acc"]].mean()
    np.testing.assert_allclose(marks(accuracy)[2], means.T.to_numpy(dtype=float))
    medians = bins.query("acc").groupby("bin", observed=True)["rt"].median()
    np.testing.assert_allclose(marks(times)[2][1], medians)


def test_a_signed_stimulus_is_plotted_against_the_choice(fit):
    rows = fit._tables["data"]
    signed = np.where(rows["S"] == "right", 1, -1) * (1 + np.arange(len(rows)) // 6 % 2)
    ax, _ = with_columns(fit, signed=signed).plot("psychometric", along="signed").axes
    shares = (rows["R"] == "right").groupby([rows["E"], signed], observed=True).mean()
    np.testing.assert_allclose(marks(ax)[0], [[-2, -1, 1, 2], shares["accuracy"]])


def test_gaps_and_rounding_errors_in_a_split(measured):
    assert titles(measured.plot("qp", split="Dose")) == ["dose=0.3", "dose=0.5", "dose=missing"]
    assert len(measured.plot("qp", split="theta").axes) == 3


def test_estimates_are_split_by_a_trait(fit):
    figure = fit.plot("estimates", split="age")
    ax = next(ax for ax in figure.axes if ax.get_title("left").startswith("ndt"))
    old = set(fit.trials().query("age == 'old'")["subject"])
    ndt = fit.cells().query("parameter == 'ndt'")
    np.testing.assert_allclose(marks(ax)[0][1], ndt["estimate"][ndt["subject"].isin(old)])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("cdf", {"split": "agee"}, "Did you mean 'age'"),
        ("cdf", {"split": 3}, "must be a column's name"),
        ("cdf", {"split": "rt"}, "would seem to misfit"),
        ("cdf", {"split": "acc"}, "would seem to misfit"),
        ("cdf", {"along": "E"}, "takes no `along`"),
        ("delta", {"split": "E"}, "Name a column with `along`"),
        ("delta", {"split": "E", "along": "E"}, "cannot be both"),
        ("delta", {"along": "age", "group": "nobody"}, "No fitted group"),
        ("psychometric", {}, "needs a numeric column"),
        ("psychometric", {"along": "age"}, "holds labels"),
        ("estimates", {"split": "theta"}, "Add the column to a formula"),
    ],
)
def test_what_has_no_meaning_is_refused(measured, kind, options, message):
    with pytest.raises(jb.ModelError, match=message):
        measured.plot(kind, **options)


def test_text_is_rounded_and_wrapped_but_never_cut():
    assert tidied("dose=0.30000000000000004, x=0.0000123456, 1234.56789, s1.10") == (
        "dose=0.3, x=0.00001235, 1234.5679, s1.10"
    )
    label = "a_very_long_name_of_a_column=some label, " + "x" * 50
    lines = wrapped(label, 1.0, 9).splitlines()
    assert len(lines) > 5 and "".join(lines).replace(" ", "") == label.replace(" ", "")


def test_the_measure_of_text_finds_a_collision(fit):
    figure = fit.plot("qp", split="age")
    assert not faults(figure)
    figure.axes[0].set_title("long " * 60, loc="left")
    assert {fault.split("' ")[1].split()[0] for fault in faults(figure)} >= {"leaves", "overlaps"}


def test_the_command_draws_from_a_saved_fit(fit, tmp_path, capsys):
    fit.save(tmp_path / "fit.nc")
    out = tmp_path / "delta.svg"
    assert main(["plot", str(tmp_path), "delta", "--split", "age,S", "--out", str(out)]) == 0
    assert "age=young, S=left" in out.read_text(encoding="utf-8")
    assert main(["plot", str(tmp_path / "fit.nc")]) == 0
    assert "- qp: Quantile-probability" in capsys.readouterr().out
    assert main(["plot", str(tmp_path), "psychometric"]) == 2
    assert "Name one with --along" in capsys.readouterr().err
    assert main(["plot", str(tmp_path), "qp", "--out", str(tmp_path / "fit.nc")]) == 2
    assert "--out must end in" in capsys.readouterr().err


@pytest.mark.slow
def test_a_long_run_shows_each_session_s_mean_answer():
    generator = np.random.default_rng(0)
    trials = pd.DataFrame(
        {"day": np.repeat(np.arange(80) + 101, 25), "trial": [*range(1, 26)] * 80}
    )
    trials["correct"] = 1 * (generator.random(2000) < np.linspace(0.5, 0.9, 2000))
    trials["side"] = generator.choice(["left", "right"], 2000)
    trials = trials.drop(index=[30, 31]).sample(frac=1, random_state=0)
    fit = jb.fit(jb.Learning(0.5, trial=["day", "trial"]), trials, method="em")
    figure = fit.plot()
    ((_, means),) = marks(figure.axes[0])
    np.testing.assert_allclose(means, trials.groupby("day")["correct"].mean())
    assert {"day", "101"} <= {text for text, _ in drawn_texts(figure)} and not faults(figure)
    ((_, means),) = marks(fit.plot(split="side").axes[0])
    left = trials.query("side == 'left'")
    np.testing.assert_allclose(means, left.groupby("day")["correct"].mean())


def test_the_levels_of_a_delta_plot_are_written_as_elsewhere(fit):
    dose = np.resize([0.0, 1 / 3], fit.overview()["n"].sum())
    figure = with_columns(fit, dose=dose).plot("delta", along="dose")
    assert figure.legends[0].get_texts()[0].get_text() == "dose: 0.3333 − 0"


def test_a_binned_rate_lies_at_the_mean_of_its_own_trials(maximised):
    """The 240 trials make four bins of ten rows, in which odd rows have most of the noise."""
    levels = {"row": range(40), "signal": [False, True], "category": [0, 1]}
    answers = pd.MultiIndex.from_product([*levels.values()], names=[*levels]).to_frame(index=False)
    answers["count"] = np.where(~answers["signal"] & (answers["row"] % 2 == 1), 3, 1)
    fit = with_columns(maximised._with(answers=answers), lag=np.arange(40))
    hits, false_alarms = fit.plot("psychometric", along="lag").axes
    np.testing.assert_allclose(marks(hits)[0][0], [4.5, 14.5, 24.5, 34.5])
    np.testing.assert_allclose(marks(false_alarms)[0][0], [4.75, 14.75, 24.75, 34.75])


def test_a_detection_fit_shows_the_rates_of_each_part(maximised):
    rows = maximised._tables["data"]
    fit = with_columns(maximised, age=20 + np.arange(len(rows)) % 4, cohort=rows.index % 5 < 2)
    sums = fit._tables["data"].groupby(["cohort", "age"]).sum(numeric_only=True).loc[True]
    *_, hits, false_alarms = fit.plot("psychometric", along="age", split="cohort").axes
    np.testing.assert_allclose(marks(hits)[0], [sums.index, sums["hits"] / sums["n_signal"]])
    np.testing.assert_allclose(marks(false_alarms)[0][1], sums["false_alarms"] / sums["n_noise"])
    some = fit._tables["data"].query("cohort")
    (line,) = fit.plot("check", split="cohort").axes[-1].lines
    np.testing.assert_allclose(line.get_ydata(), np.sort(some["hits"] / some["n_signal"]))
