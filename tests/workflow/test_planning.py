import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from jaxbeh.cli import main as cli
from jaxbeh.workflow import repeating
from jaxbeh.workflow.fitting import fit_simulated

GROUPS = pd.DataFrame({"g": ["a", "b"]})


@pytest.mark.slow
def test_recovery_has_the_bias_error_and_coverage_that_theory_gives(normal):
    true = {"mu": {"b": dist.Uniform(-2, 2), "a": 1.0}, "sigma": 0.5}
    result = jb.recover(jb.Custom(normal, "mu ~ g"), true, pd.concat([GROUPS] * 10), repeats=250)
    a, b, sigma = (row for _, row in result.summary().iterrows())
    assert (a["g"], a["true"], b["g"], sigma["n"]) == ("a", 1, "b", 250)
    assert [a["rmse"], b["rmse"]] == pytest.approx([0.5 / np.sqrt(10)] * 2, rel=0.12)
    assert b["correlation"] == pytest.approx(np.sqrt(1 / (1 + 0.025 / (4 / 3))), abs=0.004)
    assert sigma["bias"] == pytest.approx(0.5 * (stats.chi(18).mean() / np.sqrt(20) - 1), abs=0.015)
    exact = stats.f(1, 18).cdf(18 * np.expm1(stats.chi2.ppf(0.95, 1) / 20))
    assert a["coverage_lower"] < exact < a["coverage_upper"]
    assert len(result.plot().axes) == 3


@pytest.mark.slow
@pytest.mark.parametrize("effect", ["mu_g[b]", ("mu", "g")])
def test_power_is_that_of_the_likelihood_ratio_test(normal, effect):
    model, true = jb.Custom(normal, "mu ~ g"), {"mu": [0, 0.6], "sigma": 1}
    result = jb.power(model, true, GROUPS, effect=effect, trials=[20, 120], repeats=250)
    for _, row in result.summary().iterrows():
        n = row["trials"]
        critical = (n - 2) * np.expm1(stats.chi2.ppf(0.95, 1) / n)
        exact = stats.ncf(1, n - 2, 0.36 * n / 4).sf(critical)
        assert row["power"] == pytest.approx(exact, abs=3 * np.sqrt(exact * (1 - exact) / 250))
    assert "were 120" in result.notes[1]


def test_a_batch_that_is_killed_goes_on_with_nothing_done_twice(normal, tmp_path, monkeypatch):
    monkeypatch.setitem(repeating._BATCHED, "mle", 5)
    call = jb.Custom(normal, "mu ~ g"), {"mu": [0, 1], "sigma": 1}, pd.concat([GROUPS] * 10)
    whole, fitted = jb.recover(*call, repeats=15).repeats(), []

    def fit(model, data, *options):
        if len(fitted) == 2 and not fitted.append("killed"):
            raise KeyboardInterrupt
        fitted.append(data["repeat"].min())
        return fit_simulated(model, data, *options)

    monkeypatch.setattr(repeating, "fit_simulated", fit)
    with pytest.raises(KeyboardInterrupt):
        jb.recover(*call, repeats=15, checkpoint=tmp_path)
    pd.testing.assert_frame_equal(
        jb.recover(*call, repeats=15, checkpoint=tmp_path).repeats(), whole
    )
    assert fitted == [0, 5, "killed", 10]
    block = next(tmp_path.iterdir())
    block.write_bytes(block.read_bytes()[:3000])
    for _ in range(2):
        pd.testing.assert_frame_equal(
            jb.recover(*call, repeats=15, checkpoint=tmp_path).repeats(), whole
        )
        assert len(fitted) == 5
    assert not jb.recover(*call, repeats=15, checkpoint=tmp_path, seed=1).repeats().equals(whole)


def test_the_commands_plan_each_kind_of_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    true = "--true d=1.5 --true c=0 --true sigma_s=2 --true sigma_d=0.8 --true sigma_c=0.4"
    flags = [*true.split(), "--method", "moments", "--repeats", "4"]
    assert (
        cli.main(
            ["power", "sdt", "--trials", "400", "--people", "200", "--effect", "sigma_s", *flags]
        )
        == 0
    )
    assert pd.read_csv("results/power.csv")[["people", "trials", "power"]].to_numpy().tolist() == [
        [200, 400, 1]
    ]
    pd.DataFrame({"subject": range(200), "n_signal": 200, "n_noise": 200}).to_csv("design.csv")
    assert cli.main(["recover", "sdt", "design.csv", *flags]) == 0
    table = pd.read_csv("results/recovery.csv")
    assert table["true"].tolist() == [1.5, 0, 2, 0.8, 0.4]
    assert (table["bias"].abs() < 0.25).all()
    assert cli.main(["recover", "sdt", *flags]) == 2
    assert "--trials" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (jb.Learning(0.5), {"effect": "q"}, "always above 0"),
        (jb.RDM(correct="ok"), {"effect": "ndt"}, "always above 0"),
        (jb.SDT(), {"effect": "sigma_d", "people": 20}, "always above 0"),
        (jb.SDT("d ~ g"), {"effect": ("d", "g"), "people": 20}, "needs the column 'subject'"),
    ],
)
def test_power_that_would_mislead_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        jb.power(model, {}, GROUPS, trials=100, **options)


def test_only_the_ratio_of_sds_itself_is_tested_against_one(monkeypatch):
    rows = pd.DataFrame({"repeat": [0], "converged": True, "found": 0.0})
    monkeypatch.setattr(repeating.Experiment, "repeat", lambda *_: rows)
    model, design = jb.SDT("sigma_s ~ g"), GROUPS.assign(subject=[1, 2])
    each = (jb.power(model, {}, design, effect=x, trials=100) for x in ("sigma_s", "sigma_s_g[b]"))
    assert [result.null for result in each] == [1, 0]
