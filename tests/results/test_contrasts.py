import numpy as np
import pytest
from scipy import stats

import jaxbeh as jb
from benchmarks import study


def test_the_average_difference_has_a_paired_t_interval(fit):
    k = fit.cells().query("parameter == 'k'").pivot(index="subject", columns="E", values="estimate")
    row = fit.contrast("k", "E", average=True).set_index("contrast").loc["speed - accuracy"]
    expected = stats.ttest_rel(k["speed"], k["accuracy"]).confidence_interval()
    assert [row["lower"], row["upper"]] == pytest.approx(expected)


def test_sets_of_people_are_compared_by_welch(fit):
    v = fit.cells().query("parameter == 'v'")["estimate"].to_numpy().reshape(4, 2)
    for accumulator, values in (None, v), (True, v[:, 1:]), ("average", v.mean(1, keepdims=True)):
        table = fit.contrast("v", "age", accumulator=accumulator)
        assert set(table["contrast"]) == {"young - old"}
        expected = stats.ttest_ind(values[:2], values[2:], equal_var=False).confidence_interval()
        np.testing.assert_allclose(table[["lower", "upper"]].T, expected)


def test_each_accumulator_has_its_own_contrast(fit):
    each = fit.contrast("v", "age")
    assert each["match"].tolist() == [False, True]
    assert each.equals(fit.contrast("v", "age", within="match"))
    with pytest.raises(jb.ModelError, match="No accumulator has match 'left'"):
        fit.contrast("v", "age", accumulator="left")
    with pytest.raises(jb.ModelError, match="the same for every accumulator"):
        fit.contrast("k", "E", accumulator=True)
    model = jb.RDM("v ~ match * cue", correct="correct")
    with pytest.raises(jb.ModelError, match="accumulator='average'"):
        jb.power(model, {}, effect=("v", "cue"), trials=100)


def test_two_fits_are_compared_by_their_own_limits(fit):
    first, second = (row for _, row in fit.cells().query("parameter == 'ndt'")[:2].iterrows())
    row = fit.contrast("ndt", "subject").iloc[0]
    assert (row["contrast"], row["estimate"]) == ("1 - 0", second["estimate"] - first["estimate"])
    room = np.hypot(second["estimate"] - second["lower"], first["upper"] - first["estimate"])
    assert row["estimate"] - row["lower"] == pytest.approx(room)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("kk", "E"), "Did you mean 'k'"), (("v", "E"), "neither in"), (("k", "E", "E"), "both")],
)
def test_a_contrast_that_makes_no_sense_is_refused(fit, arguments, message):
    with pytest.raises(jb.ModelError, match=message):
        fit.contrast(*arguments)


@pytest.mark.slow
def test_nobody_is_counted_twice(trials):
    data = trials.assign(day=trials.index % 780 // 390)
    fit = jb.fit(study.model(fixed={"A": 0.5}), data, by=["subject", "day"])
    for arguments in ({"between": "E", "average": True}, {"between": "age"}):
        with pytest.raises(jb.ModelError, match="more than once"):
            fit.contrast("k", **arguments)
    assert set(fit.contrast("k", "e", within="day", average=True)["n"]) == {4}
    ndt = fit.cells().query("parameter == 'ndt'")["estimate"].to_numpy().reshape(4, 2)
    row = fit.contrast("ndt", "day", within="subject", average=True).iloc[0]
    expected = stats.ttest_rel(ndt[:, 1], ndt[:, 0]).confidence_interval()
    assert [row["lower"], row["upper"]] == pytest.approx(expected)
