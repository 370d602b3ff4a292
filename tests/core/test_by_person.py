"""What is compared varies by person, by one rule for every model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from jaxbeh.core.preparation import one_problem
from jaxbeh.core.request import Request
from jaxbeh.workflow.migration import migrated

DETECTION = {"stimulus": "old", "response": "ok"}


@pytest.fixture(scope="module")
def rows():
    generator = np.random.default_rng(0)
    person = np.arange(6).repeat(80)
    return pd.DataFrame(
        {
            "id": person,
            "group": np.where(person % 2, "x", "y"),
            "cue": np.resize(["a", "a", "b", "b"], 480),
            "old": np.resize([0, 1], 480),
            "ok": (generator.random(480) < 0.8) * 1,
            "rt": 0.3 + generator.gamma(3, 0.1, 480),
        }
    )


def effects(model, rows, parameter):
    people = one_problem(model, Request(rows)).structure.factors[0]
    return [effect.name for effect in people.effects if effect.parameter == parameter]


@pytest.mark.parametrize(
    ("kind", "options", "parameter", "is_personal"),
    [
        (jb.SDT, DETECTION, "d", True),
        (jb.SDT, DETECTION, "sigma_s", False),
        (jb.Wiener, {"correct": "ok"}, "sv", False),
        (jb.RDM, {"correct": "ok"}, "contaminant", False),
        (jb.Mixture, {}, "mean[2]", True),
        (jb.Mixture, {}, "sd[1]", False),
    ],
)
def test_a_predictor_brings_effects_unless_the_formula_says_what_varies(
    rows, kind, options, parameter, is_personal
):
    def count(terms, subject="id"):
        model = kind(f"{parameter} ~ {terms}", subject=subject, **options)
        return len(effects(model, rows, parameter))

    assert count("1") == is_personal
    assert count("group") == 1
    assert count("group * cue") == 2
    assert count("cue + (1 | id)") == 1
    assert count("cue + (0 | id)") == 0
    assert count("cue + (1 | group)", ["group", "id"]) == 2


def test_no_effect_must_name_the_people_and_leave_something(rows):
    with pytest.raises(jb.ModelError, match=r"Write \(0 \| id\)"):
        jb.RDM("k ~ cue + (0 | di)", subject="id")
    with pytest.raises(jb.ModelError, match="nothing vary by person"):
        jb.fit(jb.SDT("d ~ (0 | id)", "c ~ (0 | id)", subject="id", **DETECTION), rows)


@pytest.mark.parametrize(
    ("model", "method", "by", "then", "now"),
    [
        ("SDT", "mle", [], ["d ~ cue"], ["d ~ cue + (1 | id)"]),
        ("SDT", "mle", [], ["c ~ (0 + cue | id)"], ["c ~ (0 + cue | id)"]),
        ("SDT", "mle", [], ["c ~ (0 + rt | id)"], ["c ~ 1 + (1 | id) + (0 + rt | id)"]),
        ("SDT", "nuts", [], ["sigma_s ~ group"], ["sigma_s ~ group + (0 | id)"]),
        ("SDT", "nuts", ["group"], [], ["sigma_s ~ 1 + (0 | id)"]),
        ("Wiener", "nuts", [], ["a ~ cue", "sv ~ cue"], ["a ~ cue", "sv ~ cue + (0 | id)"]),
        ("Mixture", "nuts", [], ["sd[1] ~ cue"], ["sd[1] ~ cue + (0 | id)"]),
        ("Mixture", "mle", [], ["weight ~ cue"], ["weight ~ cue"]),
        ("Mixture", "nuts", ["id"], ["weight ~ cue"], ["weight ~ cue"]),
    ],
)
def test_a_released_fit_states_the_effects_that_it_had(rows, model, method, by, then, now):
    arguments = {"formulas": then, "subject": ["id"], "fixed": {}}
    header = {"format": 1, "model": model, "method": method, "by": by, "arguments": arguments}
    tables = {"data": rows, "summary": pd.DataFrame({"parameter": ["sigma_s"]})}
    assert migrated(header, tables)["arguments"]["formulas"] == now


@pytest.mark.slow
def test_with_exact_rates_and_few_people_a_maximum_gives_the_t_test():
    generator = np.random.default_rng(0)
    d = 1.5 + generator.normal(0, 0.4, (6, 1)) + generator.normal(0, 0.3, (6, 2))
    c = generator.normal(0, 0.3, (6, 1))
    n = 20_000
    counts = pd.DataFrame({"subject": np.arange(6).repeat(2), "cue": ["a", "b"] * 6})
    counts["hits"] = (n * stats.norm.cdf(d / 2 - c)).round().ravel()
    counts["false_alarms"] = (n * stats.norm.cdf(-d / 2 - c)).round().ravel()
    model = jb.SDT("d ~ cue", variance="equal")
    fit = jb.fit(model, counts.assign(n_signal=n, n_noise=n), method="mle")
    paired = stats.ttest_rel(d[:, 1], d[:, 0]).confidence_interval()
    width = paired.high - paired.low
    profiled = fit.summary().set_index("parameter").loc["d_cue[b]", ["lower", "upper"]]
    np.testing.assert_allclose(profiled.astype(float), paired, atol=0.01 * width)
    drawn = fit.contrast("d", "cue").loc[0, ["lower", "upper"]]
    np.testing.assert_allclose(drawn.astype(float), paired, atol=0.05 * width)


@pytest.mark.slow
def test_groups_fitted_apart_are_not_compared_on_what_each_takes_to_be_common(rows):
    fit = jb.fit(jb.Wiener(correct="ok", subject="id"), rows, by="group", method="laplace")
    assert len(fit.contrast("a", "group")) == 1
    with pytest.raises(jb.ModelError, match=r"Fit again with 'sv ~ \(1 \| id\)'"):
        fit.contrast("sv", "group")
